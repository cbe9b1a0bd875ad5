package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// An importReport is the JSON of mcp import.
type importReport struct {
	Written bool              `json:"written"`
	Servers []*setup.Imported `json:"servers"`
	Errors  []string          `json:"errors"` // about files that can't be read
}

// formatPairs formats a map as sorted NAME=VALUE words.
func formatPairs(pairs map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		words = append(words, name+"="+pairs[name])
	}
	return setup.CommandLine(words...)
}

// printImports prints the preview of what would be written for each server.
func (c *cli) printImports(rows []*setup.Imported) {
	for _, row := range rows {
		c.printf("%s: %s", strings.ReplaceAll(row.Name, "\n", `\n`), strings.TrimSuffix(string(row.Action)+", because "+row.Reason, ", because "))
		c.printField("project", row.Project)
		for _, from := range row.Sources {
			text := from.Path
			if from.Name != row.Name {
				text += fmt.Sprintf(", as %q", from.Name)
			}
			if title := from.Client.Title(); title != "" {
				text += " (" + title + ")"
			}
			c.printField("from", text)
		}
		if row.Action == setup.Unchanged {
			continue
		}
		c.printField("target", row.Target)
		c.printField("cwd", row.Dir)
		c.printField("env", formatPairs(row.Env))
		c.printField("headers", formatPairs(row.Headers))
		c.printField("auth", row.Auth)
		c.printField("isolate", string(row.Isolate))
		c.printField("off", row.Off)
		if row.Include != nil {
			c.printField("include", cmp.Or(strings.Join(row.Include, ", "), "no tools"))
		}
		c.printField("exclude", strings.Join(row.Exclude, ", "))
		c.printField("approve", strings.Join(row.Approve, ", "))
		c.printField("trust", row.Trust)
		c.printField("sandbox", row.Sandbox.String())
		c.printField("to .env", strings.Join(row.Secrets, ", "))
		for _, v := range row.Variables {
			if !slices.Contains(row.Secrets, v.Name) {
				c.printField("reads", "${"+v.Name+"} ("+v.From+")")
			}
		}
		for _, note := range row.Notes {
			c.printField("note", note)
		}
	}
}

// printImportCaveats warns if a source client stores its on/off switches outside the imported files,
// and if the Hermes agent reads the same config and so will see the new servers.
func (c *cli) printImportCaveats(cfg *config.Config, servers []*clientconfig.Server) {
	for _, client := range clientconfig.All() {
		if client.HasHiddenToggles() && slices.ContainsFunc(servers, func(s *clientconfig.Server) bool { return s.Place.Client == client }) {
			c.eprintf("note: what you switched off in %s's own window is not in these files; switch it off again with talaria mcp configure", client.Title())
		}
	}
	if cfg.UsedByHermes() {
		c.eprintf("note: Hermes uses this config, and will see these servers too")
	}
}
