package app

import (
	"context"
	"fmt"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
)

// serveHealth serves /healthz, which succeeds for as long as the process serves. Like /readyz it
// needs no token, so it names no server.
func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// readinessHandler returns the handler of /readyz, which a load balancer uses to decide whether to send
// calls here. A server that is down does not make it fail, because that server would be down
// for every replica.
func (a *App) readinessHandler(serving context.Context, gate *auth.Gate) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := gate.Unavailable()
		switch {
		case serving.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !a.Hub.IsReady():
			http.Error(w, "servers are starting", http.StatusServiceUnavailable)
		case refusal != nil:
			refusal.Write(w)
		default:
			serveHealth(w, r)
		}
	}
}
