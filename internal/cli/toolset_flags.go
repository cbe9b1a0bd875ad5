package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// toolsetFlags holds --toolsets and --max-name, which decide which tools are offered and under
// which names.
type toolsetFlags struct {
	toolsets []string
	maxName  int
	cmd      *cobra.Command // the command that has the flags
}

// addToolsetFlags adds the flags to a command, and binds them to s.
func (c *cli) addToolsetFlags(cmd *cobra.Command, s *toolsetFlags) {
	s.cmd = cmd
	cmd.Flags().StringSliceVarP(&s.toolsets, "toolsets", "t", nil, "use only these `toolsets`, such as mcp-github or github")
	cmd.Flags().IntVar(&s.maxName, "max-name", registry.DefaultMaxName, "shorten tool names to this `length`")
	_ = cmd.RegisterFlagCompletionFunc("toolsets", func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		servers, directive := c.completeServers(cmd, args, typed)
		return append(servers, app.BuiltinToolsets()...), directive
	})
}

// openToolsets starts the selected servers, waits until each has started or failed, and
// prints any warnings. The caller must close the app.
func (c *cli) openToolsets(ctx context.Context, flags toolsetFlags) (*app.App, app.Options, error) {
	return c.openToolsetsWith(ctx, flags, func(*app.Options) {})
}

// openToolsetsWith is like [cli.openToolsets], and lets adjust change the app's options first.
func (c *cli) openToolsetsWith(ctx context.Context, flags toolsetFlags, adjust func(*app.Options)) (*app.App, app.Options, error) {
	cfg, err := c.loadConfig()
	if err != nil {
		return nil, app.Options{}, err
	}
	options, err := flags.options(cfg)
	if err != nil {
		return nil, options, err
	}
	adjust(&options)
	c.printProblemsFor(cfg, options)
	a := c.openApp(cfg, options)
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		a.Close()
		return nil, options, err
	}
	c.printStartupWarnings(a.Hub)
	return a, options, nil
}

// options checks the flags, and returns the app's options for them.
func (s toolsetFlags) options(cfg *config.Config) (app.Options, error) {
	if s.maxName < registry.MinMaxName {
		return app.Options{}, usageErrorf("--max-name must be at least %d", registry.MinMaxName)
	}
	// An empty --toolsets, as from an unset shell variable, must not select every toolset.
	if len(s.toolsets) == 0 && s.cmd.Flags().Changed("toolsets") {
		return app.Options{}, usageErrorf("--toolsets names no toolset")
	}
	selects, err := app.SelectToolsets(cfg, s.toolsets)
	if err != nil {
		return app.Options{}, exitError{err, exitUnknown}
	}
	return app.Options{Selects: selects, Toolsets: s.toolsets, MaxName: s.maxName}, nil
}
