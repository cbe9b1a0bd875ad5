package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// ServeStdio serves the local user's client until its input ends or ctx does.
func (a *App) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, view registry.View) error {
	defer a.startInstance(ctx, nil)()
	g := gateway.New(a.Hub, a.Logger)
	defer g.Close()
	return g.ServeStdio(ctx, in, out, ParentCaller(), view)
}

// An Endpoint is an open HTTP port, which [Listen] makes and [App.ServeEndpoint] serves once.
// The command opens it before any server starts, so that a wrong address or a missing token is
// reported at once.
type Endpoint struct {
	net.Listener
	host   string // as the user gave it, or 127.0.0.1
	noAuth bool
	tls    *certificate // nil for plain HTTP
	gate   *auth.Gate   // set by ServeEndpoint
}

// ErrNoCredentials is returned by [Listen] if no client could authenticate.
var ErrNoCredentials = errors.New("serving HTTP needs a token: run talaria token create NAME, or set TALARIA_TOKEN in the environment or in .env, or pass --no-auth to serve only this machine")

// Listen opens an address of the form HOST:PORT, :PORT or PORT. The default host is 127.0.0.1,
// so other machines are served only if the user asks for that.
func Listen(cfg *config.Config, address string, noAuth bool) (*Endpoint, error) {
	if cfg.HTTP.Off != "" {
		return nil, fmt.Errorf("not serving HTTP, because of a mistake under talaria.http: %s", cfg.HTTP.Off)
	}
	if d := cfg.Database; d.Off != "" {
		return nil, fmt.Errorf("not serving HTTP, because of a mistake in the database's settings: %s", d.Off)
	} else if d.URL != "" && d.Key == "" {
		return nil, fmt.Errorf("not serving HTTP on PostgreSQL: %w", store.ErrNoKey)
	}
	if !noAuth && !hasCredentials(cfg) {
		return nil, ErrNoCredentials
	}
	e := &Endpoint{noAuth: noAuth}
	if cfg.HTTP.TLSCert != "" {
		e.tls = &certificate{}
		if err := e.tls.load(cfg.HTTP); err != nil {
			return nil, err
		}
	}
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w; write HOST:PORT, such as 127.0.0.1:8080", err)
	}
	e.host = cmp.Or(host, "127.0.0.1")
	e.Listener, err = net.Listen("tcp", net.JoinHostPort(e.host, port))
	if err != nil {
		return nil, fmt.Errorf("%w; try another port or host", err)
	}
	return e, nil
}

// hasCredentials reports whether any credential exists. It assumes so if the database can't be
// reached, so that a replica can start while the database is down.
func hasCredentials(cfg *config.Config) bool {
	if auth.OwnerToken(cfg) != "" || cfg.HTTP.OIDC.Issuer != "" {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s := OpenStore(cfg)
	defer s.Close()
	tokens, err := s.AllTokens(ctx)
	return err != nil || len(tokens) > 0
}

// warnIfTokenIsIgnored warns if the environment has another TALARIA_TOKEN than .env, whose token is used. That one
// may allow more than the user intends.
func warnIfTokenIsIgnored(cfg *config.Config, logger *slog.Logger) {
	if token := strings.TrimSpace(proc.Getenv(cfg.Environ(), "TALARIA_TOKEN")); token != "" && token != auth.OwnerToken(cfg) {
		logger.Warn("the environment's TALARIA_TOKEN is ignored, because .env sets another; remove that one, or use another --home")
	}
}

// URL returns the address at which clients reach the MCP endpoint.
func (e *Endpoint) URL() string {
	if e.tls != nil {
		return "https://" + e.Addr().String() + gateway.Path
	}
	return "http://" + e.Addr().String() + gateway.Path
}

// ServeEndpoint serves HTTP until ctx ends, and closes the endpoint.
func (a *App) ServeEndpoint(ctx context.Context, e *Endpoint, view registry.View) error {
	e.gate = auth.NewGate(auth.Options{Config: a.Hub.Config, Store: a.Store, Logger: a.Logger, NoAuth: e.noAuth})
	defer e.gate.Close()
	if e.tls != nil {
		e.Listener = tls.NewListener(e.Listener, e.tls.tlsConfig(a.Hub.Config, a.Logger))
	}
	defer a.startInstance(ctx, e)()
	g := gateway.New(a.Hub, a.Logger)
	defer g.Close()
	if a.Hub.Config().Database.Shared() {
		leave, err := g.Replicate(a.Store, e.gate.LeaseOf)
		if err != nil {
			return errors.Join(err, e.Close())
		}
		defer leave()
	}
	warnIfTokenIsIgnored(a.Hub.Config(), a.Logger)
	a.Logger.Info("listening", "url", e.URL())
	pages := a.openConsole(e, view)
	defer pages.Close()
	return g.ServeListener(ctx, e, a.routes(ctx, e, g, view, e.gate, pages))
}
