package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/setup/lookup"
)

// An outdatedReport is the JSON of mcp outdated.
type outdatedReport struct {
	Servers []lookup.VersionStatus `json:"servers"`
}

func (c *cli) mcpOutdatedCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "outdated",
		Short: "List the npx and uvx servers that have a newer version, or are not pinned",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.listOutdated(ctx) }),
	})
}

// listOutdated prints the servers that are not known to be current. It fails if a look-up did.
func (c *cli) listOutdated(ctx context.Context) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	c.printProblems(cfg, anyServer)
	statuses, lookupErr := lookup.Versions(ctx, cfg)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	checked := len(statuses)
	statuses = slices.DeleteFunc(statuses, func(s lookup.VersionStatus) bool { return s.State == lookup.Current })
	rows := [][]string{{"SERVER", "PACKAGE", "VERSION", "LATEST", "STATUS"}}
	for i, s := range statuses {
		statuses[i].Reason = c.redactor.String(s.Reason)
		rows = append(rows, []string{s.Server, cmp.Or(s.Name, "-"), cmp.Or(s.Version, "-"), cmp.Or(s.Latest, "-"), string(s.State)})
		if s.Reason != "" {
			c.eprintf("warning: server %q: %s", s.Server, s.Reason)
		}
	}
	switch {
	case c.json:
		err = c.printJSON(outdatedReport{statuses})
	case len(statuses) > 0:
		c.printTable(rows)
		c.eprintf("Move one to its latest version with: talaria mcp update SERVER")
	default:
		c.eprintf("Nothing is outdated among %s of npx or uvx.", pluralize(checked, "server"))
	}
	if lookupErr != nil {
		return errors.Join(err, errReported)
	}
	return err
}
