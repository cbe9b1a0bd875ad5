package app

import (
	"context"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/console"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// routes is all that serve --http answers. Host and Origin are checked for
// every route; credentials are for each route to ask of the gate.
func (a *App) routes(serving context.Context, e *Endpoint, g *gateway.Gateway, view registry.View, gate *auth.Gate, pages *console.Console) http.Handler {
	mux := http.NewServeMux()
	mcp := g.Endpoint(gate.Authenticate, view)
	mux.Handle(gateway.Path+"/{$}", mcp)
	mux.HandleFunc("GET "+auth.MetadataPath, gate.ServeMetadata)
	mux.HandleFunc("GET "+auth.MetadataPath+"/", gate.ServeMetadata)
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", a.ready(serving, gate))
	mux.Handle("GET /metrics", gate.ProtectMetrics(a.metrics))
	pages.Mount(mux)
	mux.HandleFunc("/", gateway.NotFound)
	return g.CheckSite(e.host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == gateway.Path { // nearly every request, which need not pay for the search
			mcp.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
}
