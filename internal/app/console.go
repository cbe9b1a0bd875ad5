package app

import (
	"context"
	"log/slog"
	"net"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/console"
)

// openConsole returns the console of an endpoint that is being served. It must be closed.
func (a *App) openConsole(e *Endpoint) *console.Console {
	// A JSON log is collected, and whoever reads it there must not become an admin. A token is a way in too.
	announces := a.log != nil && (e.noAuth || !a.options.LogJSON)
	origin := e.consoleOrigin(a.Hub.Config())
	return console.New(console.Options{
		Hub: a.Hub, Gate: e.gate, Store: a.Store, Guard: a.Guard, Trend: &a.trend, Redactor: a.Redactor, Logger: a.Logger,
		Status: a.instance.Load().consoleStatus, Reports: a.Reports, Reload: a.Reload,
		Announce: func(link string) {
			if announces { // not a.Logger, which would keep the link in the log files
				slog.New(a.options.logHandler(a.log)).Info("open the console with this link, which works once", "link", origin+link)
			}
		},
	})
}

// consoleOrigin is where a browser finds this very process, under a name that its certificate has, if any fits.
func (e *Endpoint) consoleOrigin(cfg *config.Config) string {
	host := e.host
	_, port, _ := net.SplitHostPort(e.Addr().String())
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if e.tls == nil {
		return "http://" + net.JoinHostPort(host, port)
	}
	names := []string{host}
	if net.ParseIP(host).IsLoopback() {
		names = append(names, "localhost")
	}
	// The public name may lead to another replica, and --no-auth refuses what comes from outside.
	if public := cfg.HTTP.PublicURL; public != nil && !cfg.Database.Shared() && !e.noAuth {
		names = append(names, public.Hostname())
	}
	if i := slices.IndexFunc(names, e.tls.covers); i >= 0 {
		host = names[i]
	}
	return "https://" + net.JoinHostPort(host, port)
}

func (i *instance) consoleStatus(ctx context.Context) console.Status {
	status, _ := i.status(ctx, struct{}{}) // it never fails
	shown := console.Status{Version: status.Version, Started: status.Started}
	if status.ReloadError != "" {
		shown.Problems = append(shown.Problems, "The files have changed, but the running config is kept: "+status.ReloadError)
	}
	for _, p := range status.Problems {
		shown.Problems = append(shown.Problems, p.String())
	}
	for _, setting := range status.NeedsRestart {
		shown.Problems = append(shown.Problems, "The new "+setting+" takes full effect only after a restart.")
	}
	for _, s := range status.Servers {
		shown.Servers = append(shown.Servers, s.ServerStatus)
	}
	return shown
}
