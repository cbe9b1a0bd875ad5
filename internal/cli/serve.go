package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

type serveFlags struct {
	viewFlags
	address string
	noAuth  bool
	shared  bool
	attach  string
	listen  bool
	logJSON bool
}

func (c *cli) serveCommand() *cobra.Command { return c.newServeCommand(nil) }

// newServeCommand builds the serve command. The default toolsets apply without --toolsets, and
// nil means every server.
func (c *cli) newServeCommand(defaultToolsets []string) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer the tools to MCP clients, on stdio or over HTTP",
		Example: `  talaria serve
  talaria serve --toolsets github,files
  talaria serve --tool-search
  talaria serve --scripts
  talaria serve --shared --server github
  talaria serve --http 8080 --no-auth
  TALARIA_TOKEN=... talaria serve --http 0.0.0.0:8080
  talaria serve --attach http://127.0.0.1:8080/mcp`,
		Args: exactArgs(),
	}
	cmd.RunE = runE(func(ctx context.Context, _ []string) error {
		// SIGHUP asks for a reload, and must not end even a process that has nothing to reload.
		sighups := make(chan os.Signal, 1)
		signal.Notify(sighups, syscall.SIGHUP)
		if !cmd.Flags().Changed("toolsets") {
			flags.toolsets = defaultToolsets
		}
		// connect writes this variable for Cursor, which does not fill it in for all of its sessions.
		if c.project == clientconfig.WorkspaceVariable {
			c.eprintf("warning: the client did not fill in %s, so the project is the working folder", c.project)
			c.project = ""
		}
		// An empty --http, as from an unset shell variable, must not fall back to stdio.
		if cmd.Flags().Changed("http") && !isAddress(flags.address) {
			return usageErrorf("--http takes PORT or HOST:PORT, such as 127.0.0.1:8080, and %q is neither", flags.address)
		}
		if flags.shared {
			if err := checkExclusiveFlags(cmd, "shared", "attach", "http", "no-auth", "listen"); err != nil {
				return err
			}
			return c.share(ctx, flags)
		}
		if !cmd.Flags().Changed("attach") {
			return c.serve(ctx, flags, sighups)
		}
		if err := checkExclusiveFlags(cmd, "attach", append(viewFlagNames(), "http", "no-auth", "listen", "log-format")...); err != nil {
			return usageErrorf("%w; give it to the gateway itself", err)
		}
		return c.attach(ctx, flags.attach)
	})
	cmd.Flags().BoolVar(&flags.shared, "shared", false, "relay stdio to the background gateway, which is started if none runs")
	cmd.Flags().StringVar(&flags.attach, "attach", "", "start no servers, and relay stdio to the gateway at this `URL`")
	cmd.Flags().StringVar(&flags.address, "http", "", "serve HTTP at /mcp on this `address`: HOST:PORT, or a port of 127.0.0.1")
	cmd.Flags().BoolVar(&flags.noAuth, "no-auth", false, "with --http: ask for no token, and serve only this machine")
	cmd.Flags().BoolVar(&flags.listen, "listen", false, "receive and store messages from the chat platforms that are set up")
	cmd.Flags().Func("log-format", "write the log on stderr as `text|json`", func(format string) error {
		if format != "json" && format != "text" {
			return errors.New("it must be text or json")
		}
		flags.logJSON = format == "json"
		return nil
	})
	c.addViewFlags(cmd, &flags.viewFlags)
	return cmd
}

// isAddress reports whether address has the form PORT or HOST:PORT.
func isAddress(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		port = address
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

// serve runs the gateway on stdio or HTTP until ctx is done, or until the stdio client leaves.
func (c *cli) serve(ctx context.Context, flags serveFlags, reloads <-chan os.Signal) error {
	if flags.noAuth && flags.address == "" {
		return usageErrorf("--no-auth needs --http")
	}
	folder := c.project
	if flags.address == "" { // The clients of an HTTP gateway do not work in its folder.
		folder = cmp.Or(folder, ".")
	}
	cfg, err := c.loadConfigFor(folder)
	if err != nil {
		return err
	}
	if !includesBuiltin(flags.toolsets) && !flags.logJSON {
		c.printHintIfNoServers(cfg)
	}
	c.noteAmbiguousToolsets(cfg, flags.toolsets)
	settings, err := flags.settings(cfg)
	if err != nil {
		return err
	}
	options, view, err := settings.Resolve(cfg)
	if err != nil {
		return err
	}
	options.Serving, options.Listen = true, flags.listen
	options.Log, options.LogLevel, options.LogJSON = c.stderr, slog.LevelInfo, flags.logJSON
	options.Reloads = reloads

	defer c.paceCollector()()
	if flags.address == "" {
		if isTerminal(c.stdin) {
			c.eprintf("Waiting for an MCP client on stdin; Ctrl-C ends it. Your editor should run this command. To look around, try: talaria tools list")
		}
		options.Browser = oauth.FindBrowser(c.environ, cfg.Getenv)
		a := c.openApp(cfg, options)
		defer a.Close()
		in, restoreIn := wire.Polled(c.stdin, c.stderr)
		defer restoreIn()
		out, restoreOut := wire.Polled(c.stdout, c.stderr)
		defer restoreOut()
		return a.ServeStdio(ctx, in, out, view)
	}
	options.ManyClients = true
	endpoint, err := app.Listen(cfg, flags.address, flags.noAuth)
	if errors.Is(err, app.ErrNoCredentials) {
		return exitError{err, exitUsage}
	} else if err != nil {
		return err
	}
	a := c.openApp(cfg, options)
	defer a.Close()
	return a.ServeEndpoint(ctx, endpoint, view)
}
