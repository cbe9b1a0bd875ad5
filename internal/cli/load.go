package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

func (c *cli) findHome() (config.Home, error) { return config.FindHome(c.home, c.profile, c.environ) }

// loadConfig reads the user's files, and from then on redacts their secrets from messages. A missing
// config is an error only if --config named it.
func (c *cli) loadConfig() (*config.Config, error) { return c.loadConfigFor(cmp.Or(c.project, ".")) }

// loadConfigFor is like [cli.loadConfig], for the project in folder, or for none if that is "".
func (c *cli) loadConfigFor(folder string) (*config.Config, error) {
	return c.loadWith(config.LoadFor, folder)
}

// loadWithProjects is like [cli.loadConfigFor], and also returns the config as each project sees it.
func (c *cli) loadWithProjects(folder string) (cfg *config.Config, projects []*config.Config, err error) {
	cfg, err = c.loadWith(func(folder string, home config.Home, path string, environ []string) (cfg *config.Config, err error) {
		cfg, projects, err = config.LoadWithProjects(folder, home, path, environ)
		return cfg, err
	}, folder)
	for _, project := range projects {
		c.redactor.Add(project.Secrets...)
	}
	return cfg, projects, err
}

func (c *cli) loadWith(load func(folder string, home config.Home, path string, environ []string) (*config.Config, error), folder string) (*config.Config, error) {
	folder, err := c.absoluteFolder(folder)
	if err != nil {
		return nil, err
	}
	home, err := c.findHome()
	if err != nil {
		return nil, err
	}
	cfg, err := load(folder, home, c.configFile, c.environ)
	if err != nil {
		return nil, err
	}
	c.redactor = redact.New(cfg.Secrets)
	if !cfg.Found && c.configFile != "" {
		return nil, fmt.Errorf("the config file %s does not exist; check the path given to --config", cfg.Path)
	}
	return cfg, nil
}

// openApp starts the app for one command, which must close it. A command that does not serve
// prints its own messages, so its log is shown only with --verbose.
func (c *cli) openApp(cfg *config.Config, options app.Options) *app.App {
	options.Environ = c.environ
	if c.verbose {
		options.Log, options.LogLevel = c.stderr, slog.LevelDebug
	}
	if !options.Serving && c.mayOpenBrowser(cfg) {
		options.Browser = oauth.FindBrowser(c.environ, cfg.Getenv)
	}
	a := app.Open(cfg, options)
	c.redactor = a.Redactor
	return a
}

func anyServer(*config.Server) bool { return true }

// printProblems prints the config's errors and warnings, apart from those about servers that the
// command does not concern.
func (c *cli) printProblems(cfg *config.Config, concerns func(*config.Server) bool) {
	c.printProblemsFor(cfg, app.Options{Selects: concerns})
}

// printProblemsFor is like [cli.printProblems], for a command that takes --toolsets.
func (c *cli) printProblemsFor(cfg *config.Config, options app.Options) {
	for _, p := range cfg.Problems {
		if server := cfg.Server(p.Server); p.Severity != config.Note && (server == nil || options.Selects(server)) {
			c.eprintf("%s: %s", p.Severity, p)
		}
	}
	if cfg.SafeMode {
		c.eprintf("note: HERMES_SAFE_MODE is set, so every server is off")
	}
	c.noteAmbiguousToolsets(cfg, options.Toolsets)
	if !includesBuiltin(options.Toolsets) {
		c.printHintIfNoServers(cfg)
	}
}

// includesBuiltin reports whether one of the toolset names is that of a built-in toolset, which
// needs no server.
func includesBuiltin(toolsets []string) bool {
	return slices.ContainsFunc(toolsets, func(name string) bool { return slices.Contains(app.BuiltinToolsets(), strings.TrimSpace(name)) })
}

// printHintIfNoServers explains how to add servers if the config has none.
func (c *cli) printHintIfNoServers(cfg *config.Config) {
	const ways = `
  talaria mcp import     take them from Claude, Cursor, VS Code and other clients
  talaria mcp catalog    see well-known ones, for talaria mcp install
  talaria mcp add NAME   give a command or a URL
`
	switch {
	case len(cfg.Servers) > 0:
	case len(cfg.Projects) > 0:
		c.eprintf("%s names no general servers, and none for this folder. To act for one of its projects, pass --project.", cfg.Path)
	case !cfg.Found:
		c.eprintf("There is no config yet. To put servers in %s:\n%s", cfg.Path, ways)
	default:
		c.eprintf("%s names no servers. To add some:\n%s", cfg.Path, ways)
	}
}

// noteAmbiguousToolsets says how each toolset name that has two possible meanings is read.
func (c *cli) noteAmbiguousToolsets(cfg *config.Config, names []string) {
	for _, name := range names {
		if note := cfg.ToolsetAmbiguity(strings.TrimSpace(name)); note != "" {
			c.eprintf("note: %s", note)
		}
	}
}

// getenv returns a variable of the process's environment. Unlike [config.Config.Getenv], it
// ignores .env.
func (c *cli) getenv(name string) string { return proc.Getenv(c.environ, name) }

// noteAmbiguousRules says how each SERVER:GLOB is read whose SERVER is also another server's toolset.
func (c *cli) noteAmbiguousRules(cfg *config.Config, rules []string) {
	for _, rule := range rules {
		for _, other := range cfg.Servers {
			if strings.HasPrefix(rule, other.Toolset()+":") && cfg.Server(other.Toolset()) != nil {
				c.eprintf("note: %q names tools of the server %q; for the server %q, write %[3]s before the colon", rule, other.Toolset(), other.Name)
			}
		}
	}
}
