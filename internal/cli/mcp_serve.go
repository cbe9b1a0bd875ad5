package cli

import (
	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/messaging"
)

// mcpServeCommand returns mcp serve, which is serve with the messaging tools as its default
// toolset.
func (c *cli) mcpServeCommand() *cobra.Command {
	cmd := c.newServeCommand([]string{messaging.Toolset})
	cmd.Short = "Offer your chat conversations to MCP clients"
	cmd.Example = `  talaria mcp serve
  talaria mcp serve --listen
  talaria mcp serve --listen --http 8080 --no-auth
  talaria mcp serve --toolsets messaging,all`
	cmd.Flag("toolsets").DefValue = "[" + messaging.Toolset + "]"
	return cmd
}
