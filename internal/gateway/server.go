package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Path is where the MCP endpoint is.
const Path = "/mcp"

// ServeListener serves HTTP until ctx ends, and then lets calls finish for
// talaria.limits.drain_seconds.
func (g *Gateway) ServeListener(ctx context.Context, listener net.Listener, routes http.Handler) error {
	server := &http.Server{
		Handler:           routes,
		BaseContext:       func(net.Listener) context.Context { return g.ctx },
		ReadHeaderTimeout: min(10*time.Second, g.hub.Config().Limits.Request),
		ReadTimeout:       g.hub.Config().Limits.Request,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    256 << 10,
		ErrorLog:          slog.NewLogLogger(g.logger.Handler(), slog.LevelWarn),
	}
	g.workers.Go(func() { g.expireSessions(g.draining) })
	failed := make(chan error, 1)
	g.workers.Go(func() { failed <- server.Serve(listener) })
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	g.drain()
	if !shutDown(server, g.hub.Config().Limits.Drain) {
		if g.abort(); !shutDown(server, flushTimeout) {
			err = errors.Join(err, server.Close())
		}
	}
	return err
}

func shutDown(server *http.Server, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return server.Shutdown(ctx) == nil
}
