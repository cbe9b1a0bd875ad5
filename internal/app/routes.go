package app

import (
	"context"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/console"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/gateway/authserver"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// routes returns the handler of all that serve --http answers. The Host and Origin headers are
// checked for every route, but each route checks credentials itself, through the gate.
func (a *App) routes(serving context.Context, e *Endpoint, g *gateway.Gateway, view registry.View, gate *auth.Gate, pages *console.Console) http.Handler {
	mux := http.NewServeMux()
	mcp := g.Endpoint(gate.Authenticate, view)
	mux.Handle(gateway.Path+"/{$}", mcp)
	mux.HandleFunc("GET "+auth.MetadataPath, gate.ServeMetadata)
	mux.HandleFunc("GET "+auth.MetadataPath+"/", gate.ServeMetadata)
	mux.HandleFunc("GET /healthz", serveHealth)
	mux.HandleFunc("GET /readyz", a.readinessHandler(serving, gate))
	mux.Handle("GET /metrics", gate.ProtectMetrics(a.metrics))
	pages.Mount(mux)
	authorizationServer := authserver.New(authserver.Options{Config: a.Hub.Config, Gate: gate, Store: a.Store, Logger: a.Logger})
	authorizationServer.Mount(mux)
	pages.MountOAuth(mux, authorizationServer)
	mux.HandleFunc("/", gateway.NotFound)
	return gateway.CheckSite(a.Hub.Config, e.host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == gateway.Path { // Nearly every request is for this path, so it skips the mux.
			mcp.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
}
