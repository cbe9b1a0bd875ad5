package app

import (
	"context"
	"fmt"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
)

// alive answers for as long as the process serves. Like ready, it is public, so it names no server.
func alive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// ready tells a balancer whether to send us calls. A server that is down is no
// reason not to: it would be down for every replica.
func (a *App) ready(serving context.Context, gate *auth.Gate) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch trouble := gate.Unavailable(); {
		case serving.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !a.Hub.IsReady():
			http.Error(w, "servers are starting", http.StatusServiceUnavailable)
		case trouble != nil:
			trouble.Write(w)
		default:
			alive(w, r)
		}
	}
}
