package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/gateway/replica"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// cluster is a gateway's part among others on one store, and its [replica.Handler].
type cluster struct {
	gateway *Gateway
	member  *replica.Member
	store   *store.Store
	leaseOf func(principal string) context.Context

	adopting sync.Mutex // held while a session is made from its handle

	mu sync.Mutex // guards what follows
	// proxies stand in for sessions while their forwarded requests run here.
	proxies       map[*session]struct{}
	pendingWrites map[string]int // by principal
}

// Replicate makes the gateway one of several that share s. It comes before
// serving, and leave comes after. leaseOf is for callers that another replica admitted.
func (g *Gateway) Replicate(s *store.Store, leaseOf func(principal string) context.Context) (leave func(), err error) {
	key, err := s.DeriveKey("handles")
	if err != nil {
		return nil, err
	}
	member, err := replica.New(s, g.hub.Instance(), g.logger)
	if err != nil {
		return nil, err
	}
	g.handles = sealerWithKey(g.hub.Instance(), key)
	g.replicas = &cluster{gateway: g, member: member, store: s, leaseOf: leaseOf, proxies: map[*session]struct{}{}, pendingWrites: map[string]int{}}
	member.Join(g.replicas)
	// Calls that other replicas passed on get the same time to finish as any.
	deadline := make(chan *time.Timer, 1)
	context.AfterFunc(g.draining, func() { deadline <- time.AfterFunc(g.hub.Config().Limits.Drain, g.abort) })
	return func() {
		g.drain()
		member.Leave()
		(<-deadline).Stop()
	}, nil
}

// elsewhere reports whether another replica minted a handle.
func (g *Gateway) elsewhere(c claims) bool {
	return g.replicas != nil && c.Instance != g.handles.instance
}

// maxPendingWrites bounds one principal's answers and notifications that wait for the
// store, since they take nothing from its quota.
const maxPendingWrites = 64

func (r *cluster) limitWrites(principal string, tell func() error) error {
	count := func(change int) int {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pendingWrites[principal] += change; r.pendingWrites[principal] == 0 {
			delete(r.pendingWrites, principal)
		}
		return r.pendingWrites[principal]
	}
	defer count(-1)
	if count(1) > maxPendingWrites {
		return errors.New("too many of this caller's messages are on their way to other replicas")
	}
	return tell()
}

var errNotReplicated = errors.New("the other replicas could not be told, because their database is away or busy; send it again shortly")

// unshared keeps where the database is, and what it said, from the client.
func (g *Gateway) unshared(err error) error {
	if _, ours := errors.AsType[*wire.Error](err); err == nil || ours {
		return err
	}
	g.logger.Debug("a client's message did not reach the other replicas", "error", err)
	return errNotReplicated
}
