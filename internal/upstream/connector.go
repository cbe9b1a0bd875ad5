package upstream

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A connector opens connections to one server. It finds out which transport and era the server
// speaks, and remembers that for the next connection. Only one goroutine at a time may use it.
type connector struct {
	lifetime context.Context // every connection fails when it ends
	server   *serverConfig
	shared   *sharedState
	// startChild is replaced in tests, because their fake time can't wait for a real process.
	startChild func(context.Context, *conn) (transport, error)
	lastWorked strategy // zero until a connection has been opened
	// omitExtensions is set if a process that was offered extensions stayed silent for a whole first start.
	omitExtensions bool
	// newest is the connection that was dialed last. Any goroutine may read it.
	newest atomic.Pointer[conn]
}

// dial starts a transport, and sends no message yet.
func (k *connector) dial(ctx context.Context, settings config.Connection) (*conn, error) {
	c := newConn(k.lifetime, k.server, k.shared, settings)
	var err error
	if settings.Transport == config.Stdio {
		k.newest.Store(c) // The time for which a sandbox fetches its package counts as that of a silent process.
		c.transport, err = k.startChild(ctx, c)
	} else {
		c.transport, err = dialHTTP(ctx, c)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	k.newest.Store(c)
	return c, nil
}

func dialHTTP(ctx context.Context, c *conn) (transport, error) {
	h, err := newHTTPClient(c.settings, c.limits.MessageBytes, c.server.Redactor)
	if err != nil {
		return nil, err
	}
	header := c.settings.CallerHeader
	if header.Name != "" {
		h.headers.Set(header.Name, c.server.Identity.headerValue(header))
	}
	h.signIn = c.shared.signIn.Load()
	context.AfterFunc(c.inService, h.retire)
	if c.settings.Transport != config.SSE {
		return &streamableTransport{httpClient: h, conn: c, session: http.Header{}}, nil
	}
	t, err := openSSE(ctx, c, h)
	if err != nil {
		h.client.CloseIdleConnections()
	}
	return t, err
}

// negotiate makes the handshake of one era on c, and sets c's era. A server that does not answer
// may be ignoring the method or just starting slowly. So with hedge, the other era's handshake
// is also sent after a while, and the first success decides. limit is the connect timeout.
//
// It returns the connection that the caller now owns, even with an error. That may be a new one,
// or nil, because negotiate may close c and dial again.
func (k *connector) negotiate(ctx context.Context, c *conn, stateless bool, proposed offer, hedge bool, limit time.Duration) (*conn, error) {
	type attempt struct {
		stateless bool
		declared  declaration
		err       error
	}
	racing, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, running := make(chan attempt, 3), 0
	try := func(stateless bool, proposed offer) {
		running++
		go func() {
			declared, err := c.handshake(racing, stateless, proposed)
			attempts <- attempt{stateless, declared, err}
		}()
	}
	try(stateless, proposed)
	hedgeDelay := forever
	if hedge && stateless {
		hedgeDelay = min(2*time.Second, limit/2)
	} else if hedge {
		// Nearly every server knows initialize, and some exit on anything else, so wait longer.
		hedgeDelay = limit / 2
	}
	hedgeDue, hedgeTimer := awake.After(hedgeDelay)
	defer hedgeTimer.Stop()
	var first attempt
	select {
	case first = <-attempts:
	case <-hedgeDue:
		try(!stateless, proposed)
		first = <-attempts
		switch {
		case first.err == nil:
		case first.stateless && !stateless && proposed.hasExtensions():
			// The server is running, since it refused server/discover, so it may have dropped initialize.
			expired, timer := awake.After(limit / 8)
			defer timer.Stop()
			select {
			case first = <-attempts:
			case <-expired:
				k.server.Logger.Info("it has not answered initialize, so that is sent again without extensions")
				try(false, proposed.withoutExtensions())
				first = <-attempts
				if first.err != nil {
					first = <-attempts
				}
			}
		case first.stateless || stateless || !anotherOfferMayWork(first.err):
			// A server that refuses initialize may ignore server/discover, so that is not waited for.
			first = <-attempts
		}
	}
	switch {
	case first.err != nil:
		return c, first.err
	case running > 1 && first.stateless:
		// The server was also sent initialize, which may have put it in the handshake era.
		c.close()
		fresh, err := k.dial(ctx, c.settings)
		if err != nil {
			return nil, err
		}
		return k.negotiate(ctx, fresh, true, proposed, false, limit)
	}
	if !first.stateless && c.settings.Protocol == config.ProtocolAuto && c.lacksSession(first.declared.Listing) {
		probe, cancel := awake.WithTimeout(ctx, min(2*time.Second, limit/4))
		defer cancel()
		if declared, err := c.handshake(probe, true, proposed); err == nil {
			first = attempt{stateless: true, declared: declared}
		}
	}
	c.stateless, c.declared = first.stateless, first.declared.Listing
	if !c.stateless {
		c.pending.notePost()
		c.transport.established(ctx, first.declared.versionHeader)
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
				k.server.Logger.Warn("it dies when asked for more than its tools, so its prompts and resources are left out of the lists")
			}
			return c, listing, nil
		}
		c.close()
		if c.toolsOnly || !is[lostListingError](err) || ctx.Err() != nil {
			return nil, nil, err
		}
	}
}
