package cli

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// A catalogEntry is one server in the JSON of mcp catalog.
type catalogEntry struct {
	Name        string `json:"name"`
	Status      string `json:"status"`
	Description string `json:"description"`
	Transport   string `json:"transport"`
	Version     string `json:"version,omitempty"`
	Auth        string `json:"auth"`
	Source      string `json:"source,omitempty"`
	Manifest    string `json:"manifest,omitempty"` // the manifest's path, if the user supplied it
}

func (c *cli) mcpCatalogCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "catalog",
		Short: "List the well-known servers that mcp install can set up",
		Args:  exactArgs(),
		RunE:  runE(func(context.Context, []string) error { return c.listCatalog() }),
	})
}

// loadCatalog returns the built-in manifests and the user's own, and an error for each that
// can't be read.
func loadCatalog(cfg *config.Config) ([]*catalog.Manifest, []error) {
	return catalog.Load(cmp.Or(cfg.Getenv("HERMES_OPTIONAL_MCPS"), filepath.Join(cfg.Home.Dir, "optional-mcps")))
}

// loadCatalogAndWarn is like [loadCatalog], but prints a warning for each manifest that can't be used.
func (c *cli) loadCatalogAndWarn(cfg *config.Config) []*catalog.Manifest {
	manifests, problems := loadCatalog(cfg)
	for _, problem := range problems {
		c.eprintf("warning: %v", problem)
	}
	return manifests
}

func (c *cli) listCatalog() error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	manifests := c.loadCatalogAndWarn(cfg)
	var entries []catalogEntry
	rows := [][]string{{"NAME", "STATUS", "DESCRIPTION"}}
	for _, m := range manifests {
		status, label := "available", ""
		if server := cfg.Server(m.Name); server != nil && server.Off == nil {
			status = "enabled"
		} else if server != nil {
			status = string(server.Off.Kind)
			label = "installed (" + status + ")"
		}
		entries = append(entries, catalogEntry{
			m.Name, status, m.Description, m.Transport.Type, m.Transport.Version, cmp.Or(m.Auth.Type, "none"), m.Source, m.File,
		})
		rows = append(rows, []string{m.Name, cmp.Or(label, status), m.Description})
	}
	if c.json {
		return c.printJSON(map[string][]catalogEntry{"servers": entries})
	}
	c.printTable(rows)
	c.eprintf("Set one up with: talaria mcp install NAME")
	return nil
}
