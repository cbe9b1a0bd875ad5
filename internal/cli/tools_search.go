package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
)

// A searchHit is one tool in the JSON of tools search.
type searchHit struct {
	toolReport
	Signature string `json:"signature"`
}

func (c *cli) toolsSearchCommand() *cobra.Command {
	var flags toolsetFlags
	var limit int
	cmd := &cobra.Command{
		Use:     "search QUERY",
		Short:   "Find tools by what they do, as a model's tool_search does",
		Example: "  talaria tools search open a pull request\n  talaria tools search 'read file' --limit 10 --json",
		Args:    minimumArgs("QUERY"),
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.searchTools(ctx, strings.Join(args, " "), limit, flags)
		}),
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", registry.DefaultSearchHits, "show at most this `number` of tools")
	c.addToolsetFlags(cmd, &flags)
	return c.withJSONFlag(cmd)
}

func (c *cli) searchTools(ctx context.Context, query string, limit int, flags toolsetFlags) error {
	if strings.TrimSpace(query) == "" {
		return usageErrorf("QUERY is empty; say in a few words what the tool should do")
	} else if limit < 1 {
		return usageErrorf("--limit must be at least 1")
	}
	a, _, err := c.openToolsets(ctx, flags)
	if err != nil {
		return err
	}
	defer a.Close()

	hits := []searchHit{}
	for _, e := range a.Hub.Search(ctx, registry.LocalUser().Scope, query, limit) {
		hits = append(hits, searchHit{describeTool(e), search.Signature(e)})
	}
	if c.json {
		return c.printJSON(map[string][]searchHit{"tools": hits})
	}
	for _, hit := range hits {
		c.printf("%s", hit.Signature)
	}
	if len(hits) == 0 {
		c.eprintf("No tool matches those words. Try others, or: talaria tools list")
	}
	return nil
}
