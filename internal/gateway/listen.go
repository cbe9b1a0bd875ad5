package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A listenStream is one subscriptions/listen. Nothing may come before its acknowledgement.
type listenStream struct {
	*exchange
	cancel context.CancelFunc

	sendMu       sync.Mutex // guards what follows
	acknowledged bool
	early        []*wire.Message
}

func (s *listenStream) notify(method string, params wire.Object) {
	m := notification(method, params.WithMeta(wire.MetaSubscription, s.id))
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	switch {
	case method == wire.Acknowledged:
		s.acknowledged = true
		for _, m := range slices.Insert(s.early, 0, m) {
			s.post(m)
		}
	case !s.acknowledged && len(s.early) < maxSubscriptions:
		s.early = append(s.early, m)
	case !s.acknowledged || !s.post(m):
		s.cancel() // ending it tells the client that it has missed something
	}
}

func (x *exchange) listen(ctx context.Context) (wire.Object, error) {
	x.Queued()
	filter, ok := wire.Split(x.call.Params.Get("notifications"))
	uris, _ := wire.Elements(filter.Get("resourceSubscriptions"))
	switch {
	case !ok:
		return nil, wire.Errorf(wire.CodeInvalidParams, "subscriptions/listen needs a notifications filter")
	case len(uris) > maxSubscriptions:
		return nil, wire.Errorf(wire.CodeInvalidParams, "a subscription may follow at most %d resources", maxSubscriptions)
	case filter.Get("taskIds") != nil && !x.capabilities.Tasks():
		return nil, needsTasks()
	}
	g := x.gateway
	ctx, release := x.call.Caller.BindStream(ctx)
	defer release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.draining, cancel)()
	if x.session != nil {
		defer context.AfterFunc(x.session.reachable, cancel)()
	}
	s := &listenStream{exchange: x, cancel: cancel}

	var agreed wire.Object
	wanted := map[string]bool{}
	for _, kind := range registry.Kinds() {
		if key := kind.Capability() + "ListChanged"; filter.IsTrue(key) {
			agreed, wanted[kind.Notification()] = agreed.With(key, filter.Get(key)), true
		}
	}
	l := &subscriber{scope: x.call.Caller.Scope, view: x.call.View, changed: func(method string) {
		if wanted[method] {
			s.notify(method, nil)
		}
	}}
	g.subscribers.add(l)
	defer g.subscribers.remove(l)

	var followed []json.RawMessage
	for _, uri := range uris {
		call := &registry.Call{Method: wire.Subscribe, Params: wire.Object{}.With("uri", uri), Caller: x.call.Caller, Peer: x}
		if stop, err := g.hub.Subscribe(ctx, call, func(params wire.Object) { s.notify(wire.ResourceUpdated, params) }); err == nil {
			defer stop()
			followed = append(followed, uri)
		}
	}
	if followed != nil {
		agreed = agreed.With("resourceSubscriptions", wire.Array(followed...))
	}
	s.notify(wire.Acknowledged, wire.Object{}.With("notifications", agreed.JSON()))
	if x.header == nil {
		<-ctx.Done()
	} else {
		keepAlive(ctx, x.post)
	}
	return wire.Object{}.WithMeta(wire.MetaSubscription, x.id), nil
}
