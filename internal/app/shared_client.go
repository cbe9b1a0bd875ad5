package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// optionsFor is like [ViewSettings.Resolve], and adds what serving a client with that environment takes.
func (v ViewSettings) optionsFor(cfg *config.Config, environ []string) (Options, registry.View, error) {
	options, view, err := v.Resolve(cfg)
	options.Environ, options.Serving, options.Browser = environ, true, oauth.FindBrowser(environ, cfg.Getenv)
	return options, view, err
}

// join returns an app for one client of the background gateway. It shares the gateway's store, guard and
// logs, and has a hub of its own. It must be passed to leave.
func (g *sharedGateway) join(h hello) (*App, registry.View, error) {
	g.joining.Lock()
	defer g.joining.Unlock()
	own := g.Hub.Config()
	cfg, err := config.LoadFor(h.Folder, own.Home, own.Path, h.Environ)
	if err != nil {
		return nil, registry.View{}, err
	}
	g.Redactor.Add(cfg.Secrets...)
	options, view, err := h.View.optionsFor(cfg, h.Environ)
	if err == nil {
		err = g.checkFits(h, cfg, options)
	}
	if err != nil {
		return nil, view, err
	}
	client := &App{
		Logger: g.Logger, Redactor: g.Redactor, Store: g.Store, Guard: g.Guard, homeLog: g.homeLog, process: g.process,
		options: options, opened: make(chan struct{}),
	}
	client.instance.Store(g.instance.Load())
	client.bridge = client.newBridge()
	client.logProblems(cfg)
	hubOptions := client.hubOptions(cfg)
	hubOptions.Inherited = func(server *config.Server) string { return inheritedBy(server, cfg, hubOptions) }

	g.joined++
	name := fmt.Sprintf("client %d (pid %d)", g.joined, h.ParentPID)
	if h.Console {
		name = fmt.Sprintf("client %d (the console)", g.joined)
	}
	client.Hub, err = g.Hub.Join(name, cfg, hubOptions)
	if err != nil {
		client.bridge.Close()
		return nil, view, err
	}
	close(client.opened)
	client.openBuiltins()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.clients = append(g.clients, client)
	return client, view, nil
}

// leave undoes join.
func (g *sharedGateway) leave(client *App) {
	g.mu.Lock()
	g.clients = slices.DeleteFunc(g.clients, func(other *App) bool { return other == client })
	g.mu.Unlock()
	client.Hub.Close(context.Background())
	client.bridge.Close()
}

// checkFits returns an error if a client differs from the gateway in a setting that holds for a whole
// process, or if the gateway has too many clients.
func (g *sharedGateway) checkFits(h hello, cfg *config.Config, options Options) error {
	started := g.instance.Load().initialConfig
	differs := func(what string) error {
		return fmt.Errorf("the gateway that is running was started with another %s; talaria stop ends it", what)
	}
	switch {
	case len(g.clientApps()) >= cfg.Limits.Sessions:
		return errors.New("the gateway has as many clients as talaria.limits.sessions allows")
	case h.ManagedDir != started.Home.ManagedDir:
		return differs("HERMES_MANAGED_DIR")
	case cfg.Database != started.Database:
		return differs("database")
	case !reflect.DeepEqual(cfg.Traces, started.Traces):
		return differs("destination for traces")
	}
	// Go reads these from the process's own environment, for every connection to a remote server.
	isRemote := func(server *config.Server) bool {
		return server.Off == nil && server.Connection.Transport != config.Stdio && options.Selects(server)
	}
	if slices.ContainsFunc(cfg.Servers, isRemote) {
		for name := range strings.FieldsSeq("HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR") {
			if proc.Getenv(h.Environ, name) != os.Getenv(name) {
				return differs(name)
			}
		}
	}
	return nil
}

// inheritedBy implements [hub.Options.Inherited] for a client with that config and those options.
func inheritedBy(server *config.Server, cfg *config.Config, options hub.Options) string {
	environ := options.Upstream.Environ
	var inherited []string
	switch {
	case server.Sampling.Configured, server.Connection.Uses(config.FromCommand):
		// The model that answers it, or the command that gives its secret, may read any variable.
		inherited = slices.Clone(environ)
	case server.Connection.Transport == config.Stdio:
		inherited = slices.DeleteFunc(append(proc.SafeEnv(environ, nil), options.Upstream.ChildEnv...), describesSession)
	case server.Connection.OAuth.On:
		inherited = []string{cfg.Getenv("BROWSER") + " " + cfg.Getenv("DISPLAY") + " " + cfg.Getenv("WAYLAND_DISPLAY")}
	}
	slices.Sort(inherited)
	return strings.Join(inherited, "\x00")
}

// describesSession reports whether an environment entry only describes the terminal or the desktop
// session. Editors pass on different ones of these, which must not keep them from sharing a server.
func describesSession(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	isDesktops := strings.HasPrefix(name, "XDG_") && !strings.HasSuffix(name, "_HOME")
	return isDesktops || slices.Contains([]string{"TERM", "SHELL", "USER", "LANG", "LC_ALL", "TMPDIR"}, name)
}

// loadClients reads the config again for each client.
func (g *sharedGateway) loadClients() (map[*hub.Hub]*config.Config, error) {
	configs := map[*hub.Hub]*config.Config{}
	for _, client := range g.clientApps() {
		cfg, err := client.loadConfig()
		if err != nil {
			return nil, err
		}
		g.Redactor.Add(cfg.Secrets...)
		configs[client.Hub] = cfg
	}
	return configs, nil
}
