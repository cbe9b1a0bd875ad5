package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (c *cli) mcpPickerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "picker",
		Short: "Install, enable, disable or remove a server of the catalog",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.runPicker(ctx) }),
	}
}

// runPicker prints the catalog and asks for a server. It installs that server, or offers to enable,
// disable or remove it if it is installed.
func (c *cli) runPicker(ctx context.Context) error {
	if !c.interactive() {
		return usageErrorf("the picker needs a terminal; use talaria mcp catalog, mcp install, mcp remove and tools enable|disable")
	}
	if err := c.listCatalog(); err != nil {
		return err
	}
	name, err := c.ask(ctx, "Which server? (Enter leaves) ")
	if err != nil || name == "" {
		return ctx.Err()
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	server := cfg.Server(name)
	if server == nil {
		return c.install(ctx, name, installFlags{})
	}
	for {
		answer, err := c.ask(ctx, fmt.Sprintf("%s is installed. [enable/disable/remove] ", name))
		answer = strings.ToLower(answer)
		switch {
		case err != nil || answer == "":
			return cmp.Or(ctx.Err(), errUnchanged)
		case strings.HasPrefix("enable", answer), strings.HasPrefix("disable", answer):
			return c.switchTools(ctx, []string{server.Name}, answer[0] == 'e')
		case strings.HasPrefix("remove", answer):
			return c.removeServer(ctx, name, false)
		}
	}
}
