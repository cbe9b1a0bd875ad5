package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// share implements serve --shared. It reads the config itself, so that mistakes in the files or the flags
// are reported on the stderr that the client shows.
func (c *cli) share(ctx context.Context, flags serveFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	view, err := flags.settings(cfg)
	if err != nil {
		return err
	}
	selected, _, err := view.Resolve(cfg)
	if err != nil {
		return err
	}
	c.printProblemsFor(cfg, selected)
	if isTerminal(c.stdin) {
		c.eprintf("Waiting for an MCP client on stdin; Ctrl-C ends it. Your editor should run this command.")
	}
	options := app.Options{Environ: c.environ, Log: c.stderr, LogLevel: slog.LevelInfo, LogJSON: flags.logJSON}
	if c.verbose {
		options.LogLevel = slog.LevelDebug
	}
	in, restoreIn := wire.Polled(c.stdin, c.stderr)
	defer restoreIn()
	out, restoreOut := wire.Polled(c.stdout, c.stderr)
	defer restoreOut()
	// An editor may run dozens of these processes, which only copy lines.
	runtime.GOMAXPROCS(1)
	debug.FreeOSMemory()
	return app.Share(ctx, cfg, view, in, out, options)
}

// backgroundGatewayCommand returns the hidden command with which a client starts the background gateway.
func (c *cli) backgroundGatewayCommand() *cobra.Command {
	var detach bool
	cmd := &cobra.Command{Use: app.GatewayCommand, Hidden: true, Args: exactArgs()}
	cmd.Flags().BoolVar(&detach, "detach", false, "start the gateway as another process, and return")
	cmd.RunE = runE(func(ctx context.Context, _ []string) error {
		if detach {
			return app.DetachGateway([]string{app.GatewayCommand, "--home", c.home, "--config", c.configFile}, c.stdout)
		}
		home, err := c.findHome()
		if err != nil {
			return err
		}
		// The config need not exist yet, so it is not read with loadConfig.
		cfg, err := config.Load(home, c.configFile, c.environ)
		if err != nil {
			return err
		}
		sighups := make(chan os.Signal, 1)
		signal.Notify(sighups, syscall.SIGHUP)
		defer c.paceCollector()()
		return app.ServeShared(ctx, cfg, app.Options{Environ: c.environ, Reloads: sighups}, c.stdout)
	})
	return cmd
}

// A consoleReport is the JSON of talaria console.
type consoleReport struct {
	URL string `json:"url"`
}

func (c *cli) consoleCommand() *cobra.Command {
	var noBrowser bool
	cmd := c.withJSONFlag(&cobra.Command{
		Use:   "console",
		Short: "Open the background gateway's console in a browser",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.console(ctx, noBrowser) }),
	})
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	return cmd
}

func (c *cli) console(ctx context.Context, noBrowser bool) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	link, err := app.ConsoleLink(ctx, cfg, c.environ)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(consoleReport{link})
	}
	// The link is written directly, because redaction would hide its code.
	fmt.Fprintln(c.stdout, link)
	browser := oauth.FindBrowser(c.environ, cfg.Getenv)
	if noBrowser || browser == nil || !c.mayOpenBrowser(cfg) {
		c.eprintf("Open this link in a browser on this machine. It works once.")
	} else if err := browser(ctx, link); err != nil {
		c.eprintf("The browser did not open (%v), so open the link yourself. It works once.", err)
	}
	return nil
}

// A stopReport is the JSON of talaria stop.
type stopReport struct {
	Stopped []int `json:"stopped"` // the process ids
}

func (c *cli) stopCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "stop",
		Short: "End the background gateway and its servers",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.stop(ctx) }),
	})
}

// stopTimeout is how long talaria stop waits for a gateway's calls and servers to end.
const stopTimeout = time.Minute

// stop ends the home's background gateways, or those of the file that --config names. There is one for
// each config file and version of Talaria. stop does not read the config, which may be broken.
func (c *cli) stop(ctx context.Context) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	path := c.configFile
	if path != "" {
		path, err = filepath.Abs(path)
		if err != nil {
			return err
		}
	}
	instances, err := control.Instances(home)
	if err != nil {
		return err
	}
	report := stopReport{Stopped: []int{}}
	var failures []error
	for _, instance := range instances {
		stopped, err := stopGateway(ctx, instance, path)
		if err != nil {
			failures = append(failures, fmt.Errorf("the Talaria with pid %d was not stopped: %w", instance.PID, err))
		} else if stopped {
			report.Stopped = append(report.Stopped, instance.PID)
		}
	}
	switch {
	case c.json:
		failures = append(failures, c.printJSON(report))
	case len(report.Stopped) > 0:
		c.eprintf("The background gateway has ended. A client that is still open starts another with its next request.")
	case len(failures) == 0:
		c.eprintf("No background gateway is running for %s.", cmp.Or(path, home.Dir))
	}
	return errors.Join(failures...)
}

// stopGateway ends an instance if it is a background gateway that [control.StopShared] selects by path,
// and reports whether it was.
func stopGateway(ctx context.Context, instance control.Instance, path string) (bool, error) {
	query, cancel := context.WithTimeout(ctx, control.QueryTimeout)
	defer cancel()
	// An earlier release would answer the request to stop with an error, so the status is asked for first.
	status, err := control.GetStatus.Call(query, instance, struct{}{})
	stops := false
	if err == nil && status.Shared {
		stops, err = control.StopShared.Call(query, instance, path)
	}
	if errors.Is(err, control.ErrGone) {
		return status.Shared, nil
	} else if err != nil || !stops {
		return false, err
	}
	ctx, cancel = context.WithTimeoutCause(ctx, stopTimeout, errors.New("it is still waiting for its calls and servers"))
	defer cancel()
	return true, instance.AwaitEnd(ctx)
}
