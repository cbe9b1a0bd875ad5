package app

import (
	"context"
	"log/slog"
	"net"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/console"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// openConsole returns the console of an endpoint that is being served. It must be closed.
func (a *App) openConsole(e *Endpoint, view registry.View) *console.Console {
	// The link signs its reader in as an admin. A JSON log usually goes to a collector that
	// many can read, so it gets the link only if there is no token to sign in with.
	announces := a.log != nil && (e.noAuth || !a.options.LogJSON)
	origin := e.consoleOrigin(a.Hub.Config())
	return a.newConsole(e.gate, view, func(link string) {
		if announces { // a.Logger is not used, because it would also write the link to the log files.
			slog.New(a.options.logHandler(a.log)).Info("open the console with this link, which works once", "link", origin+link)
		}
	})
}

// newConsole returns a console for the app's hub, which must be closed. announce may be nil.
func (a *App) newConsole(gate *auth.Gate, view registry.View, announce func(link string)) *console.Console {
	return console.New(console.Options{
		Hub: a.Hub, Gate: gate, Store: a.Store, Guard: a.Guard, Trend: &a.trend, Redactor: a.Redactor, Logger: a.Logger,
		Status: a.consoleStatus, Reports: a.Reports, Reload: a.Reload, Announce: announce, View: view, PagesURL: a.pagesURL,
		CachedListing: func(server *config.Server) *registry.Listing { return CachedListing(a.Hub.Config(), server) },
	})
}

// pagesURL returns the address below which people reach the gateway's pages, with a final slash. It returns ""
// if the app does not serve HTTP.
func (a *App) pagesURL() string {
	i := a.instance.Load()
	if i == nil || i.endpoint == nil {
		return ""
	}
	cfg := a.Hub.Config()
	if public := cfg.HTTP.PublicURL; public != nil {
		return config.PagesURL(public) + "/"
	}
	return i.endpoint.consoleOrigin(cfg) + "/"
}

// accountLink implements [hub.Options.AccountLink]. The local user has no token to sign in to the page with.
func (a *App) accountLink(principal string, server *config.Server) string {
	base := a.pagesURL()
	if base == "" || principal == registry.LocalUser().Principal {
		return ""
	}
	return base + console.AccountPage(principal, server)
}

// consoleOrigin returns the origin at which a browser reaches this process, and not another
// replica. With TLS it prefers a host name that the certificate is valid for.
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
	// The public name is of no use if it may lead to another replica, or if --no-auth refuses remote requests.
	if public := cfg.HTTP.PublicURL; public != nil && !cfg.Database.Shared() && !e.noAuth {
		names = append(names, public.Hostname())
	}
	if i := slices.IndexFunc(names, e.tls.covers); i >= 0 {
		host = names[i]
	}
	return "https://" + net.JoinHostPort(host, port)
}

// consoleStatus returns the instance's status in the form that the console shows.
func (a *App) consoleStatus(context.Context) console.Status {
	status := a.instance.Load().statusFor([]*App{a})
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
	cfg := a.Hub.Config()
	for _, p := range cfg.Problems {
		server := cfg.Server(p.Server)
		if p.Severity == config.Warning && (server == nil || a.Hub.Selects(server)) {
			shown.Warnings = append(shown.Warnings, p.String())
		}
	}
	for _, s := range status.Servers {
		shown.Servers = append(shown.Servers, s.ServerStatus)
	}
	return shown
}
