package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A limitError is a list that passed one of talaria.limits.
type limitError struct{ error }

// list follows one list to its last page.
func (c *conn) list(ctx context.Context, kind registry.Kind) ([]*registry.Item, error) {
	// A server that declares nothing at all probably has tools all the same.
	if !c.declared.Has(kind.Capability()) && (kind != registry.Tool || len(c.declared.Capabilities) > 0) || c.toolsOnly && kind != registry.Tool {
		return nil, nil
	}
	var definitions []json.RawMessage
	var params wire.Object
	seen, size := map[string]bool{}, 0
	for pages := 1; ; pages++ {
		page, err := c.ownRequest(ctx, kind.Method(), params)
		if pages == 1 && wire.HasCode(err, wire.CodeMethodNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", kind.Method(), err)
		}
		c.noteFreshness(kind, page.Get("ttlMs"), pages == 1)
		list, cursor := page.Get(kind.Field()), page.Get("nextCursor")
		elements, ok := wire.Elements(list)
		definitions, size = append(definitions, elements...), size+len(list)+len(cursor)
		switch {
		case !ok && list != nil:
			return nil, fmt.Errorf("%s: %s is not a list", kind.Method(), kind.Field())
		case len(definitions) > c.limits.ListItems:
			return nil, limitError{fmt.Errorf("it lists more than %d %ss (talaria.limits.list_items)", c.limits.ListItems, kind)}
		case size > c.limits.MessageBytes:
			return nil, limitError{fmt.Errorf("its list of %ss is larger than %d bytes (talaria.limits.message_bytes)", kind, c.limits.MessageBytes)}
		case cursor == nil || string(cursor) == `""` || seen[string(cursor)]: // some servers ignore cursors
			return c.parseItems(kind, definitions), nil
		case pages >= c.limits.ListPages:
			return nil, limitError{fmt.Errorf("its list of %ss has more than %d pages (talaria.limits.list_pages)", kind, pages)}
		}
		seen[string(cursor)], params = true, wire.Object{}.With("cursor", cursor)
	}
}

func (c *conn) parseItems(kind registry.Kind, definitions []json.RawMessage) []*registry.Item {
	return parseItems(kind, definitions, c.stateless && c.kind == config.HTTPStream)
}

func parseItems(kind registry.Kind, definitions []json.RawMessage, needsHeaders bool) []*registry.Item {
	items := registry.ParseItems(kind, definitions)
	for _, item := range items {
		if needsHeaders && item.HeaderError != nil {
			item.Withheld = item.HeaderError.Error()
		}
	}
	return items
}

// A lostListingError is a connection that ended after it had listed its tools.
type lostListingError struct{ error }

// openAndList connects and fetches the lists. A server that twice dies of being
// asked for its prompts and resources is used for its tools alone.
func (s *Server) openAndList(ctx context.Context, settings *config.Server, before *registry.Listing) (*conn, *registry.Listing, error) {
	for deaths := 0; ; deaths++ {
		c, err := s.open(ctx, settings)
		if err != nil {
			return nil, nil, err
		}
		c.toolsOnly = deaths == 2
		listing, err := c.firstListing(ctx, before)
		if err == nil {
			if c.toolsOnly {
				s.Logger.Warn("it dies when asked to list its prompts or resources, so they are left out of the lists")
			}
			return c, listing, nil
		}
		if c.close(); c.toolsOnly || !is[lostListingError](err) || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}

// otherListsTimeout is how long prompts and resources may hold up a server's tools.
const otherListsTimeout = 2 * time.Second

// firstListing fetches every list. Only the tools must succeed: another list
// that fails or is slow keeps what it had before and is left to the refresher.
func (c *conn) firstListing(ctx context.Context, before *registry.Listing) (*registry.Listing, error) {
	listing := c.declared
	c.listenForChanges(ctx)
	var err error
	if listing.Items[registry.Tool], err = c.list(ctx, registry.Tool); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, otherListsTimeout)
	defer cancel()
	var fetches sync.WaitGroup
	for _, kind := range registry.Kinds()[1:] {
		fetches.Go(func() {
			var err error
			if listing.Items[kind], err = c.list(ctx, kind); err != nil {
				if c.markStale(kind); before != nil {
					listing.Items[kind] = before.Items[kind]
				}
			}
		})
	}
	fetches.Wait()
	if err := context.Cause(c.ctx); err != nil {
		return nil, lostListingError{err}
	}
	return &listing, nil
}

// noteFreshness keeps the shortest time to live among a list's pages.
func (c *conn) noteFreshness(kind registry.Kind, ttl json.RawMessage, first bool) {
	if !c.stateless || ttl == nil || c.declared.Capabilities.Object(kind.Capability()).IsTrue("listChanged") {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if until := time.Now().Add(milliseconds(ttl)); first || until.Before(c.freshUntil[kind]) {
		c.freshUntil[kind] = until
	}
}

// Revalidate has a list fetched again if its time to live is over. It does not wait.
func (s *Server) Revalidate(kind registry.Kind) {
	c := s.current()
	if c == nil {
		return
	}
	c.mu.Lock()
	until, expires := c.freshUntil[kind]
	c.mu.Unlock()
	if expires && time.Now().After(until) {
		c.markStale(kind)
	}
}

// markStale has the given lists, or all, fetched again.
func (c *conn) markStale(kinds ...registry.Kind) {
	if len(kinds) == 0 {
		kinds = registry.Kinds()
	}
	c.mu.Lock()
	for _, kind := range kinds {
		c.dirty[kind] = true
	}
	c.mu.Unlock()
	c.stale.raise()
}

// Pauses between refreshes. They grow while notices keep coming for nothing.
const (
	shortestRefreshPause = 50 * time.Millisecond
	longestRefreshPause  = 5 * time.Second
	longestRetryPause    = time.Minute
)

// refresh fetches lists as they go stale. However many notices come during one
// fetch, one more follows it, so the last change is never lost.
func (c *conn) refresh(listing *registry.Listing) {
	pause, lastErr := shortestRefreshPause, ""
	for {
		if !await(c.inService, c.stale, time.Second) {
			pause = shortestRefreshPause
			select {
			case <-c.stale:
			case <-c.inService.Done():
				return
			}
		}
		fresh, changed, err := c.refetch(listing)
		if changed {
			listing = fresh
			c.server.publish(c, listing)
		}
		switch {
		case err != nil && c.inService.Err() == nil:
			if err.Error() != lastErr {
				c.server.Logger.Warn("a list could not be fetched, so the last one stands", "error", err)
			}
			pause, lastErr = min(max(2*pause, time.Second), longestRetryPause), err.Error()
		case changed:
			pause = min(pause, time.Second)
		default:
			pause = min(pause+pause/2, longestRefreshPause)
		}
		if !sleep(c.inService, pause) {
			return
		}
	}
}

func (c *conn) refetch(before *registry.Listing) (_ *registry.Listing, changed bool, err error) {
	c.mu.Lock()
	dirty := c.dirty
	c.dirty = map[registry.Kind]bool{}
	c.mu.Unlock()
	limit := c.server.config().ConnectTimeout
	ctx, cancel := context.WithTimeoutCause(c.inService, limit, timeoutError(limit))
	defer cancel()
	after := *before
	for _, kind := range registry.Kinds() {
		if !dirty[kind] {
			continue
		}
		switch items, listErr := c.list(ctx, kind); {
		case listErr != nil:
			if err = errors.Join(err, listErr); !is[limitError](listErr) && (kind == registry.Tool || !is[*wire.Error](listErr)) {
				c.markStale(kind)
			}
		case !registry.SameItems(items, before.Items[kind]):
			after.Items[kind], changed = items, true
		}
	}
	return &after, changed, err
}

// listenForChanges opens the stream on which a stateless server announces list changes.
func (c *conn) listenForChanges(ctx context.Context) {
	var filter wire.Object
	for _, capability := range []string{"tools", "prompts", "resources"} {
		if c.declared.Capabilities.Object(capability).IsTrue("listChanged") {
			filter = filter.With(capability+"ListChanged", json.RawMessage("true"))
		}
	}
	if !c.stateless || filter == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = c.listen(ctx, c.inService, filter, func() { c.markStale() }) // without it, the lists are only slower to follow
}
