package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// withSummary makes "talaria tools" without a subcommand behave as in Hermes: it shows the
// checklist on a terminal, or each server's filter with --summary.
func (c *cli) withSummary(cmd *cobra.Command) *cobra.Command {
	summary := cmd.Flags().Bool("summary", false, "show each server's filter, as mcp list does")
	cmd.RunE = runE(func(ctx context.Context, _ []string) error {
		switch {
		case *summary || c.json:
			return c.listServers(ctx)
		case c.interactive() && isTerminal(c.stdout):
			return c.configure(ctx, nil, false)
		}
		return cmd.Help()
	})
	return c.withJSONFlag(cmd)
}

// withPlatform adds Hermes's --platform flag, but accepts only its default. Any other value
// would suggest a setting for that platform alone, and Talaria's settings apply to all.
func withPlatform(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Func("platform", "Hermes's `platform`; only cli", func(platform string) error {
		if platform != "cli" {
			return errors.New("a server's settings hold for every platform; leave the flag out")
		}
		return nil
	})
	return cmd
}
