package cli

import (
	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// completeServers completes the names of the config's servers for the shell.
func (c *cli) completeServers(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cfg, err := c.loadConfig(); err == nil {
		for _, server := range cfg.Servers {
			names = append(names, redact.OneLine(server.Name, 0))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeTool completes a tool's name from the cached listings, so that pressing Tab starts
// no server.
func (c *cli) completeTool(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cfg, err := c.loadConfig(); err == nil && len(args) == 0 {
		for e := range app.ReviewedCachedSnapshot(cmd.Context(), cfg).Visible(registry.Tool, registry.LocalUser().Scope) {
			names = append(names, e.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
