package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// subscriberTable are the resources that clients follow. They outlive connections.
type subscriberTable struct {
	mu    sync.Mutex // guards byURI
	byURI map[string][]*subscriber
}

type subscriber struct{ updated func(params wire.Object) }

func (t *subscriberTable) add(uri string, f *subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byURI[uri] = append(t.byURI[uri], f)
}

func (t *subscriberTable) remove(uri string, f *subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byURI[uri] = slices.DeleteFunc(t.byURI[uri], func(other *subscriber) bool { return other == f }); len(t.byURI[uri]) == 0 {
		delete(t.byURI, uri)
	}
}

func (t *subscriberTable) has(uri string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byURI[uri] != nil
}

func (t *subscriberTable) uris() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byURI))
}

// notify tells those who follow the updated resource, or one that it is part of.
func (t *subscriberTable) notify(params wire.Object) {
	updated := params.Text("uri")
	var followers []*subscriber
	t.mu.Lock()
	for uri, theirs := range t.byURI {
		if rest, ok := strings.CutPrefix(updated, uri); ok && (rest == "" || strings.HasSuffix(uri, "/") || strings.ContainsAny(rest[:1], "/?#")) {
			followers = append(followers, theirs...)
		}
	}
	t.mu.Unlock()
	for _, f := range followers {
		f.updated(params)
	}
}

// Subscribe follows a resource until stop is called, across reconnections. The
// server gets one subscription however many follow it. updated must not block.
func (s *Server) Subscribe(ctx context.Context, uri string, updated func(params wire.Object)) (stop func(), err error) {
	c, err := s.acquire(ctx)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	defer s.release(c)
	f := &subscriber{updated}
	s.topics.add(uri, f)
	if err := c.reconcile(ctx, uri); err != nil {
		s.topics.remove(uri, f)
		return nil, s.explain(ctx, err)
	}
	return sync.OnceFunc(func() {
		s.topics.remove(uri, f)
		if c := s.current(); c != nil {
			c.spawn(func() { _ = c.reconcile(c.ctx, uri) }) // at worst, updates come that nobody hears
		}
	}), nil
}

// resubscribe gives a new connection the subscriptions of the last.
func (c *conn) resubscribe() {
	for _, uri := range c.server.topics.uris() {
		if err := c.reconcile(c.inService, uri); err != nil && c.inService.Err() == nil {
			c.server.Logger.Warn("a subscription could not be renewed", "uri", uri, "error", err)
		}
	}
}

// reconcile subscribes or unsubscribes, by whether anyone follows uri.
func (c *conn) reconcile(ctx context.Context, uri string) error {
	limit := c.server.config().Timeout
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timeoutError(limit))
	defer cancel()
	select {
	case c.subscribing <- struct{}{}:
		defer func() { <-c.subscribing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	switch end, wanted := c.subscribed[uri], c.server.topics.has(uri); {
	case wanted && end == nil:
		end, err := c.subscribe(ctx, uri)
		if err == nil {
			c.subscribed[uri] = end
		}
		return err
	case !wanted && end != nil:
		delete(c.subscribed, uri)
		end()
	}
	return nil
}

func (c *conn) subscribe(ctx context.Context, uri string) (end func(), err error) {
	unsupported := wire.Errorf(wire.CodeMethodNotFound, "MCP server '%s' offers no subscription to this resource", c.server.name)
	about := wire.Object{}.WithText("uri", uri)
	if !c.declared.Capabilities.Object("resources").IsTrue("subscribe") {
		return nil, unsupported
	}
	if !c.stateless {
		_, err := c.ownRequest(ctx, wire.Subscribe, about)
		return func() {
			ctx, cancel := context.WithTimeout(c.ctx, auxiliaryTimeout)
			defer cancel()
			_, _ = c.ownRequest(ctx, wire.Unsubscribe, about)
		}, err
	}
	lifetime, end := context.WithCancel(c.inService)
	filter := wire.Object{}.With("resourceSubscriptions", wire.Array(wire.Quote(uri)))
	agreed, err := c.listen(ctx, lifetime, filter, func() { c.server.topics.notify(about) })
	if err == nil && !slices.Contains(wire.Texts(agreed.Get("resourceSubscriptions")), uri) {
		err = unsupported
	}
	if err != nil {
		end()
	}
	return end, err
}

// listen keeps a subscriptions/listen open for lifetime, and returns the filter
// that the server first agreed to. afterGap is called when it takes effect
// later than that, since notices may have been missed.
func (c *conn) listen(ctx, lifetime context.Context, filter wire.Object, afterGap func()) (wire.Object, error) {
	agreed, failed := make(chan wire.Object, 1), make(chan error, 1)
	var late atomic.Bool
	defer late.Store(true)
	acknowledged := func(filter wire.Object) {
		if late.Swap(true) {
			afterGap()
		} else {
			agreed <- filter
		}
	}
	c.spawn(func() {
		for delays := (backoff{}); ; {
			heard := c.heard.Load()
			_, err := c.roundTrip(lifetime, &request{
				method: wire.Listen, params: wire.Object{}.With("notifications", filter.JSON()), stateless: true, acknowledged: acknowledged,
			})
			if !late.Swap(true) {
				failed <- errors.Join(err, errors.New("the subscription ended before it began"))
			}
			if c.heard.Load() > heard+1 {
				delays = backoff{}
			}
			if is[*wire.Error](err) || !sleep(lifetime, delays.next()) {
				return
			}
			c.suspect.raise()
		}
	})
	select {
	case filter := <-agreed:
		return filter, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
