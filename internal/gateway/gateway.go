// Package gateway serves a hub to MCP clients of both eras, on stdio and on
// Streamable HTTP. It owns sessions, parked calls, task handles and the context
// of each call, which can outlive the HTTP request that began it.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Gateway is the MCP server in front of a hub.
type Gateway struct {
	hub          *hub.Hub
	logger       *slog.Logger
	identity     json.RawMessage
	resultFields wire.Object // what finish adds to most results
	handles      *sealer
	lists        listCache
	parked       parkedCalls
	subscribers  subscribers
	sessions     sessionTable
	deployment   deployment
	unwatch      func()

	ctx      context.Context // of every call
	cancel   context.CancelCauseFunc
	draining context.Context // ends standing streams, while calls may still finish
	drain    context.CancelFunc
	workers  sync.WaitGroup
}

// errCancelled ends a call whose client wants no answer.
var errCancelled = errors.New("the client cancelled the request")

// New returns a gateway, which must be closed before its hub.
func New(h *hub.Hub, logger *slog.Logger) *Gateway {
	g := &Gateway{
		hub: h, logger: logger, identity: wire.Identity(), handles: newSealer(h.Instance()),
		parked:      parkedCalls{calls: map[string]*parkedCall{}},
		subscribers: subscribers{all: map[*subscriber]struct{}{}},
		sessions:    sessionTable{byID: map[string]*session{}},
	}
	g.resultFields = wire.Object{}.WithText("resultType", wire.ResultComplete).WithMeta(wire.MetaServerInfo, g.identity)
	g.deployment = standalone{g}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	g.draining, g.drain = context.WithCancel(g.ctx)
	g.unwatch = h.Watch(&g.subscribers)
	return g
}

// abort ends the calls that are still running, each with an answer.
func (g *Gateway) abort() {
	g.cancel(&registry.Failure{Text: "Talaria shut down before the call was answered. The outcome is unknown: the call may have run, so check its effect before repeating it."})
}

// Close ends every call and session that is left.
func (g *Gateway) Close() {
	g.unwatch()
	g.abort()
	g.sessions.closeAll()
	g.parked.clear()
	g.workers.Wait()
}
