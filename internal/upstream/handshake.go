package upstream

import (
	"context"
	"encoding/json"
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

// dial starts the transport, without a word of the protocol.
func (s *Server) dial(ctx context.Context, settings config.Connection) (*conn, error) {
	c := s.newConn(settings)
	var err error
	if settings.Transport == config.Stdio {
		c.transport, err = s.startChild(c)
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
	o, err := newHTTPClient(c.settings, c.server.Redactor)
	if err != nil {
		return nil, err
	}
	if o.signIn = c.server.signIn.Load(); c.kind != config.SSE {
		return &streamableTransport{httpClient: o, conn: c, session: http.Header{}}, nil
	}
	t, err := openSSE(ctx, c, o)
	if err != nil {
		o.client.CloseIdleConnections()
	}
	return t, err
}

// A strategy is one way to open a connection.
type strategy struct {
	transport config.Transport
	stateless bool
}

// strategies returns the ways to try, in order. The one that worked last comes first.
func strategies(settings config.Connection, worked strategy) []strategy {
	ways := []strategy{{settings.Transport, false}}
	switch {
	case settings.Transport == config.SSE || settings.Protocol == config.ProtocolLegacy:
	case settings.Protocol == config.ProtocolStateless:
		ways = slices.Insert(ways, 0, strategy{settings.Transport, true})
	default:
		ways = append(ways, strategy{settings.Transport, true})
	}
	if settings.Transport == config.HTTPStream {
		ways = append(ways, strategy{config.SSE, false})
	}
	if i := slices.Index(ways, worked); i > 0 {
		ways = slices.Insert(slices.Delete(ways, i, i+1), 0, worked)
	}
	return ways
}

// open connects and finds the server's era. When no way works, the first one's
// error is the one to show.
func (s *Server) open(ctx context.Context, settings *config.Server) (*conn, error) {
	var c *conn
	var firstErr error
	ways := strategies(settings.Connection, s.worked)
	for i, way := range ways {
		var err error
		if c != nil && (c.ctx.Err() != nil || c.kind != way.transport) {
			c.close()
			c = nil
		}
		if c == nil {
			connection := settings.Connection
			connection.Transport = way.transport
			c, err = s.dial(ctx, connection)
		}
		if err == nil {
			mayHedge := i+1 < len(ways) && ways[i+1].transport == way.transport && way != s.worked
			if c, err = s.greet(ctx, c, way.stateless, mayHedge, settings.ConnectTimeout); err == nil {
				s.worked = strategy{c.kind, c.stateless}
				return c, nil
			}
		}
		if firstErr == nil || errors.Is(err, errForeignEndpoint) || isRefusedCredentials(err) {
			firstErr = err
		}
		if ctx.Err() != nil || !anotherWayMayWork(c, err) {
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

func anotherWayMayWork(c *conn, err error) bool {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status < 500 && !refusal.refusesCredentials() && refusal.status != http.StatusTooManyRequests
	}
	if c != nil && c.kind == config.Stdio {
		return !is[incompatibleError](err)
	}
	hungUp := errors.Is(err, io.EOF) && !is[notRunError](err)
	return hungUp || is[*wire.Error](err) || is[unreadableError](err)
}

// greet opens one era on c. A silent server may be ignoring the method or just
// starting slowly, so with hedge the other era is tried beside the first, and
// the first answer decides. It returns the connection that is now current.
func (s *Server) greet(ctx context.Context, c *conn, stateless, hedge bool, limit time.Duration) (*conn, error) {
	type attempt struct {
		stateless bool
		hello     registry.Listing
		err       error
	}
	racing, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, running := make(chan attempt, 2), 0
	try := func(stateless bool) {
		running++
		go func() {
			hello, err := c.handshake(racing, stateless)
			attempts <- attempt{stateless, hello, err}
		}()
	}
	try(stateless)
	var patience <-chan time.Time
	if hedge && stateless {
		patience = time.After(min(2*time.Second, limit/2))
	} else if hedge { // nearly every server knows initialize, and some exit on anything else
		patience = time.After(limit / 2)
	}
	var first attempt
	select {
	case first = <-attempts:
	case <-patience:
		try(!stateless)
		if first = <-attempts; first.err != nil {
			first = <-attempts
		}
	}
	switch {
	case first.err != nil:
		return c, first.err
	case running == 2 && first.stateless:
		// The initialize that it also got may have put it in the other era.
		c.close()
		fresh, err := s.dial(ctx, c.settings)
		if err != nil {
			return nil, err
		}
		return s.greet(ctx, fresh, true, false, limit)
	}
	if !first.stateless && c.settings.Protocol == config.ProtocolAuto && c.lacksSession(first.hello) {
		probe, cancel := context.WithTimeout(ctx, min(2*time.Second, limit/4))
		defer cancel()
		if hello, err := c.handshake(probe, true); err == nil {
			first = attempt{stateless: true, hello: hello}
		}
	}
	if c.stateless, c.declared = first.stateless, first.hello; !c.stateless {
		c.transport.established(ctx, c.declared.Version)
	}
	return c, nil
}

// lacksSession reports whether an up-to-date HTTP server answered initialize
// without a session. The SDKs' stateless servers do so as a courtesy, and can
// then neither ask nor notify, so their own era is worth one more request.
func (c *conn) lacksSession(hello registry.Listing) bool {
	t, ok := c.transport.(*streamableTransport)
	return ok && hello.Version == wire.VersionHandshake && t.sessionHeaders().Get(wire.HeaderSession) == ""
}

// An incompatibleError is a server that answered, and that no other greeting would make usable.
type incompatibleError struct{ error }

// handshake makes the first request of an era, and returns what the server says of itself.
func (c *conn) handshake(ctx context.Context, stateless bool) (registry.Listing, error) {
	r := &request{method: wire.Discover, stateless: true}
	if !stateless {
		r = &request{method: wire.Initialize, params: wire.Object{}.WithText("protocolVersion", wire.VersionHandshake).
			With("capabilities", c.allowedCapabilities().JSON()).With("clientInfo", c.server.identity)}
	}
	raw, err := c.roundTrip(ctx, r)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		if version, ok := fallbackVersion(refusal, stateless); ok {
			again := &request{method: r.method, params: r.params, stateless: stateless}
			if !stateless {
				again.params = r.params.WithText("protocolVersion", version)
			}
			raw, err = c.roundTrip(ctx, again)
		}
	}
	if is[*wire.Error](err) {
		err = fmt.Errorf("it refused %s: %w", r.method, err)
	}
	if err != nil {
		return registry.Listing{}, err
	}
	result := wire.Fields(raw)
	if instance := result.Meta().Text(wire.MetaInstance); instance != "" && instance == c.server.Instance {
		return registry.Listing{}, incompatibleError{errors.New("it is this same Talaria, so it is skipped")}
	}
	hello := registry.Listing{Capabilities: result.Object("capabilities"), Instructions: result.Text("instructions")}
	if stateless {
		hello.Version, hello.Info = wire.VersionStateless, result.Meta().Get(wire.MetaServerInfo)
		if !slices.Contains(wire.Texts(result.Get("supportedVersions")), wire.VersionStateless) {
			return hello, unreadableError{fmt.Errorf("it does not speak protocol %s", wire.VersionStateless)}
		}
		return hello, nil
	}
	hello.Version, hello.Info = result.Text("protocolVersion"), result.Get("serverInfo")
	switch {
	case hello.Version == "" || hello.Version == "2024-10-07": // early servers, which speak as 2024-11-05 does
		hello.Version = "2024-11-05"
	case hello.Version == wire.VersionStateless:
		return hello, unreadableError{errors.New("it answered initialize with a version that has none")}
	case !wire.IsHandshakeVersion(hello.Version):
		return hello, incompatibleError{fmt.Errorf("it speaks protocol %.40q, and Talaria speaks %v", hello.Version, wire.Versions())}
	}
	return hello, nil
}

// fallbackVersion picks, from those that a refusal lists, the newest version of an era.
func fallbackVersion(refusal *wire.Error, stateless bool) (string, bool) {
	supported := wire.Texts(wire.Fields(refusal.Data).Get("supported"))
	for _, version := range wire.Versions() {
		if slices.Contains(supported, version) && wire.IsHandshakeVersion(version) != stateless {
			return version, true
		}
	}
	return "", false
}

// allowedCapabilities is what the config lets this server ask of a client.
func (c *conn) allowedCapabilities() wire.Object {
	var offer wire.Object
	if c.settings.Sampling && c.settings.SamplingTools {
		offer = offer.With("sampling", json.RawMessage(`{"tools":{}}`))
	} else if c.settings.Sampling {
		offer = offer.With("sampling", wire.Empty())
	}
	if c.settings.Elicitation {
		offer = offer.With("elicitation", json.RawMessage(`{"form":{},"url":{}}`))
	}
	if c.settings.Roots {
		offer = offer.With("roots", json.RawMessage(`{"listChanged":true}`))
	}
	return offer
}

// capabilitiesFor is what a stateless request declares: what its caller can do,
// as far as the config allows, and the tasks that we wait for ourselves.
func (c *conn) capabilitiesFor(r *request) wire.Object {
	offer := c.allowedCapabilities()
	if r.call == nil {
		if c.settings.Roots {
			offer = offer.With("roots", wire.Empty())
		}
		return offer
	}
	declared := r.call.capabilities.Declared.Without("tasks")
	for _, name := range []string{"sampling", "elicitation", "roots"} {
		if offer.Get(name) == nil {
			declared = declared.Without(name)
		}
	}
	if c.hasOwnModel(wire.Sample) && (c.settings.SamplingTools || declared.Get("sampling") == nil) {
		declared = declared.With("sampling", offer.Get("sampling"))
	}
	if c.declared.Capabilities.Object("extensions").Get(wire.ExtensionTasks) != nil && !r.call.capabilities.Tasks() {
		declared = declared.With("extensions", declared.Object("extensions").With(wire.ExtensionTasks, wire.Empty()).JSON())
	}
	return declared
}
