package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A connector opens connections to one server. It finds out which transport and era the server
// speaks, and remembers that for the next connection. Only one goroutine may use it.
type connector struct {
	lifetime context.Context // every connection fails when it ends
	server   *serverConfig
	shared   *sharedState
	// startChild is replaced in tests, because their fake time can't wait for a real process.
	startChild func(*conn) (transport, error)
	lastWorked strategy // zero until a connection has been opened
}

// dial starts a transport, and sends no message yet.
func (k *connector) dial(ctx context.Context, settings config.Connection) (*conn, error) {
	c := newConn(k.lifetime, k.server, k.shared, settings)
	var err error
	if settings.Transport == config.Stdio {
		c.transport, err = k.startChild(c)
	} else {
		c.transport, err = dialHTTP(ctx, c)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func dialHTTP(ctx context.Context, c *conn) (transport, error) {
	h, err := newHTTPClient(c.settings, c.server.Redactor)
	if err != nil {
		return nil, err
	}
	h.signIn = c.shared.signIn.Load()
	if c.settings.Transport != config.SSE {
		return &streamableTransport{httpClient: h, conn: c, session: http.Header{}}, nil
	}
	t, err := openSSE(ctx, c, h)
	if err != nil {
		h.client.CloseIdleConnections()
	}
	return t, err
}

// A strategy is a transport and an era with which to try to open a connection.
type strategy struct {
	transport config.Transport
	stateless bool
}

// strategies returns the strategies to try, in order. The one that worked last comes first.
func strategies(settings config.Connection, lastWorked strategy) []strategy {
	order := []strategy{{settings.Transport, false}}
	switch {
	case settings.Transport == config.SSE || settings.Protocol == config.ProtocolLegacy:
	case settings.Protocol == config.ProtocolStateless:
		order = slices.Insert(order, 0, strategy{settings.Transport, true})
	default:
		order = append(order, strategy{settings.Transport, true})
	}
	if settings.Transport == config.HTTPStream {
		order = append(order, strategy{config.SSE, false})
	}
	if i := slices.Index(order, lastWorked); i > 0 {
		order = slices.Insert(slices.Delete(order, i, i+1), 0, lastWorked)
	}
	return order
}

// open tries each strategy until a handshake succeeds. If none does, it returns the first error,
// unless a later one is about credentials or a foreign endpoint, which tells the user more.
func (k *connector) open(ctx context.Context, settings *config.Server) (*conn, error) {
	var c *conn
	var firstErr error
	order := strategies(settings.Connection, k.lastWorked)
	for i, next := range order {
		var err error
		// The previous strategy's connection is reused if it is alive and has the right transport.
		if c != nil && (c.ctx.Err() != nil || c.settings.Transport != next.transport) {
			c.close()
			c = nil
		}
		if c == nil {
			connection := settings.Connection
			connection.Transport = next.transport
			c, err = k.dial(ctx, connection)
		}
		if err == nil {
			mayHedge := i+1 < len(order) && order[i+1].transport == next.transport && next != k.lastWorked
			if c, err = k.negotiate(ctx, c, next.stateless, mayHedge, settings.ConnectTimeout); err == nil {
				k.lastWorked = strategy{c.settings.Transport, c.stateless}
				return c, nil
			}
		}
		if firstErr == nil || errors.Is(err, errForeignEndpoint) || isRefusedCredentials(err) {
			firstErr = err
		}
		if ctx.Err() != nil || !anotherStrategyMayWork(c, err) {
			break
		}
	}
	if c != nil {
		c.close()
	}
	if refusal, ok := errors.AsType[*statusError](firstErr); ok && (refusal.status == http.StatusNotFound || refusal.status == http.StatusMethodNotAllowed) {
		firstErr = fmt.Errorf("%w; is url the server's MCP endpoint? It often ends in /mcp or /sse", firstErr)
	}
	return nil, firstErr
}

func isRefusedCredentials(err error) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && refusal.refusesCredentials() || is[*oauth.NeededError](err)
}

// anotherStrategyMayWork reports whether err could come from using the wrong era or transport. c
// is nil if dialing failed.
func anotherStrategyMayWork(c *conn, err error) bool {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status < 500 && !refusal.refusesCredentials() && refusal.status != http.StatusTooManyRequests
	}
	if c != nil && c.settings.Transport == config.Stdio {
		return !is[incompatibleError](err)
	}
	hungUp := errors.Is(err, io.EOF) && !is[notRunError](err)
	return hungUp || is[*wire.Error](err) || is[unreadableError](err)
}

// negotiate makes the handshake of one era on c, and sets c's era. A server that does not answer
// may be ignoring the method or just starting slowly. So with hedge, the other era's handshake
// is also sent after a while, and the first success decides. limit is the connect timeout.
//
// It returns the connection that the caller now owns, even with an error. That may be a new one,
// or nil, because negotiate may close c and dial again.
func (k *connector) negotiate(ctx context.Context, c *conn, stateless, hedge bool, limit time.Duration) (*conn, error) {
	type attempt struct {
		stateless bool
		declared  registry.Listing
		err       error
	}
	racing, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, running := make(chan attempt, 2), 0
	try := func(stateless bool) {
		running++
		go func() {
			declared, err := c.handshake(racing, stateless)
			attempts <- attempt{stateless, declared, err}
		}()
	}
	try(stateless)
	var hedgeTimer <-chan time.Time
	if hedge && stateless {
		hedgeTimer = time.After(min(2*time.Second, limit/2))
	} else if hedge {
		// Nearly every server knows initialize, and some exit on anything else, so wait longer.
		hedgeTimer = time.After(limit / 2)
	}
	var first attempt
	select {
	case first = <-attempts:
	case <-hedgeTimer:
		try(!stateless)
		first = <-attempts
		if first.err != nil {
			first = <-attempts
		}
	}
	switch {
	case first.err != nil:
		return c, first.err
	case running == 2 && first.stateless:
		// The server was also sent initialize, which may have put it in the handshake era.
		c.close()
		fresh, err := k.dial(ctx, c.settings)
		if err != nil {
			return nil, err
		}
		return k.negotiate(ctx, fresh, true, false, limit)
	}
	if !first.stateless && c.settings.Protocol == config.ProtocolAuto && c.lacksSession(first.declared) {
		probe, cancel := context.WithTimeout(ctx, min(2*time.Second, limit/4))
		defer cancel()
		if declared, err := c.handshake(probe, true); err == nil {
			first = attempt{stateless: true, declared: declared}
		}
	}
	c.stateless, c.declared = first.stateless, first.declared
	if !c.stateless {
		c.transport.established(ctx, c.declared.Version)
	}
	return c, nil
}

// A lostListingError means that the connection ended after it had listed its tools, while the
// other lists were being fetched.
type lostListingError struct{ error }

// openAndList connects and fetches the lists. If a server dies twice while it is asked for its
// prompts and resources, only its tools are used. before is the previous listing, or nil.
func (k *connector) openAndList(ctx context.Context, settings *config.Server, before *registry.Listing) (*conn, *registry.Listing, error) {
	for deaths := 0; ; deaths++ {
		c, err := k.open(ctx, settings)
		if err != nil {
			return nil, nil, err
		}
		c.toolsOnly = deaths == 2
		listing, err := c.firstListing(ctx, before)
		if err == nil {
			if c.toolsOnly {
				k.server.Logger.Warn("it dies when asked to list its prompts or resources, so they are left out of the lists")
			}
			return c, listing, nil
		}
		c.close()
		if c.toolsOnly || !is[lostListingError](err) || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}
