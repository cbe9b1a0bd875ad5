package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/lookup"
	"github.com/talaria-mcp/talaria/internal/setup/serverjson"
)

// A serverSearchReport is the JSON of mcp search.
type serverSearchReport struct {
	Servers []foundServer `json:"servers"`
	More    bool          `json:"more"`            // the registry may have further matches
	Error   string        `json:"error,omitempty"` // why the registry's part is missing or incomplete
}

// A foundServer is a server that mcp install takes by its name.
type foundServer struct {
	Name        string            `json:"name"`
	From        string            `json:"from"` // catalog or registry
	Description string            `json:"description"`
	Version     string            `json:"version,omitempty"`
	Publisher   string            `json:"publisher,omitempty"`
	Kinds       []serverjson.Kind `json:"kinds,omitempty"`
	Deprecated  bool              `json:"deprecated,omitempty"`
}

func (c *cli) mcpSearchCommand() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:     "search WORDS...",
		Short:   "Find servers in the catalog and the MCP registry",
		Example: "  talaria mcp search postgres",
		Args:    minimumArgs("WORDS"),
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.searchServers(ctx, strings.Fields(strings.Join(args, " ")), limit)
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 30, "show at most this `number` of the registry's servers")
	return c.withJSONFlag(cmd)
}

// searchServers prints the matches. If the registry fails, it prints the others and then fails.
func (c *cli) searchServers(ctx context.Context, words []string, limit int) error {
	if len(words) == 0 {
		return usageErrorf("WORDS is empty")
	} else if limit < 1 {
		return usageErrorf("--limit must be above 0")
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	report := serverSearchReport{Servers: []foundServer{}}
	manifests := c.loadCatalogAndWarn(cfg)
	for _, m := range manifests {
		if catalog.HasWords(words, m.Name, m.Description) {
			report.Servers = append(report.Servers, foundServer{Name: m.Name, From: "catalog", Description: m.Description, Version: m.Transport.Version})
		}
	}
	var entries []serverjson.Entry
	var searchErr error
	if off := cfg.Services.Registry.Off; off != "" {
		c.eprintf("note: only the catalog was searched: %s", off)
	} else {
		entries, report.More, searchErr = lookup.Search(ctx, cfg.Services, words, limit)
	}
	if searchErr != nil {
		report.Error = c.redactor.String(searchErr.Error())
	}
	for _, entry := range entries {
		s := entry.Server
		report.Servers = append(report.Servers, foundServer{
			Name: s.Name, From: "registry", Description: redact.OneLine(s.Description, serverjson.MaxDescription), Version: redact.OneLine(s.Version, 40),
			Publisher: s.Publisher(), Kinds: s.Kinds(), Deprecated: entry.Status() == serverjson.Deprecated,
		})
	}
	if c.json {
		return cmp.Or(c.printJSON(report), searchErr)
	}
	c.printFoundServers(report)
	return searchErr
}

func (c *cli) printFoundServers(report serverSearchReport) {
	rows := [][]string{{"NAME", "VERSION", "FROM", "DESCRIPTION"}}
	for _, s := range report.Servers {
		var notes []string
		for _, kind := range s.Kinds {
			notes = append(notes, string(kind))
		}
		if s.Deprecated {
			notes = append(notes, "deprecated")
		}
		if notes != nil {
			s.From += " (" + strings.Join(notes, ", ") + ")"
		}
		rows = append(rows, []string{s.Name, s.Version, s.From, s.Description})
	}
	if len(report.Servers) > 0 {
		c.printTable(rows)
		c.eprintf("Set one up with: talaria mcp install NAME. Anyone can publish in the registry, and nobody reviews it.")
	} else if report.Error == "" {
		c.eprintf("No server has all these words. Try fewer; the registry needs one of them in a server's name.")
	}
	if report.More {
		c.eprintf("note: the registry may have more; add a word, or raise --limit")
	}
}
