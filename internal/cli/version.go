package cli

import (
	"context"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A versionReport is the JSON of talaria version.
type versionReport struct {
	Version   string   `json:"version"`
	Go        string   `json:"go"`
	Platform  string   `json:"platform"`
	Protocols []string `json:"protocols"`
}

func (c *cli) versionCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "version",
		Short: "Show the version, and the MCP revisions that it speaks",
		Args:  exactArgs(),
		RunE: runE(func(context.Context, []string) error {
			report := versionReport{wire.ProductVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, wire.Versions()}
			if c.json {
				return c.printJSON(report)
			}
			c.printf("talaria %s (%s, %s)\nMCP %s", report.Version, report.Go, report.Platform, strings.Join(report.Protocols, ", "))
			return nil
		}),
	})
}
