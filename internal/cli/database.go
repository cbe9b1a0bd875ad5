package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/setup"
)

// A copyReport is the JSON of database copy.
type copyReport struct {
	From string         `json:"from"`
	Rows map[string]int `json:"rows"` // by table
}

func (c *cli) databaseCommand() *cobra.Command {
	return groupCommand("database", "Move to PostgreSQL, for replicas", c.withJSONFlag(&cobra.Command{
		Use:   "copy",
		Short: "Copy the home's SQLite database and sign-ins into an empty PostgreSQL database",
		Long:  "Copy the home's SQLite database and sign-ins into the empty PostgreSQL database that TALARIA_DATABASE or talaria.database names.",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.copyDatabase(ctx) }),
	}))
}

func (c *cli) copyDatabase(ctx context.Context) error {
	cfg, projects, err := c.loadWithProjects("")
	if err != nil {
		return err
	}
	report := copyReport{From: setup.DatabasePath(cfg.Home)}
	report.Rows, err = setup.CopyDatabase(ctx, cfg, projects...)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(report)
	}
	rows := [][]string{{"TABLE", "ROWS"}}
	for _, table := range slices.Sorted(maps.Keys(report.Rows)) {
		rows = append(rows, []string{table, strconv.Itoa(report.Rows[table])})
	}
	c.printTable(rows)
	c.eprintf("Copied from %s, which keeps its data. Restart any Talaria that still uses it.", report.From)
	return nil
}
