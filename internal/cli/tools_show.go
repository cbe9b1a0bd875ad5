package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// toolDetails is the JSON of tools show.
type toolDetails struct {
	toolReport
	Repairs    []string               `json:"repairs,omitempty"`
	Policy     registry.PolicySummary `json:"policy"`
	Definition json.RawMessage        `json:"definition"`
}

func (c *cli) toolsShowCommand() *cobra.Command {
	var flags toolsetFlags
	cmd := &cobra.Command{
		Use:               "show TOOL",
		Short:             "Show a tool's description and arguments",
		Example:           "  talaria tools show mcp_github_create_issue\n  talaria tools show github:create_issue --json",
		Args:              exactArgs("TOOL"),
		ValidArgsFunction: c.completeTool,
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.withTool(ctx, args[0], flags, func(_ *app.App, e *registry.Entry) error { return c.showTool(e) })
		}),
	}
	c.addToolsetFlags(cmd, &flags)
	return c.withJSONFlag(cmd)
}

func (c *cli) showTool(e *registry.Entry) error {
	definition, policy := e.Definition(true), e.SummarizePolicy(c.redactor)
	if c.json {
		return c.printJSON(toolDetails{describeTool(e), e.Item.Repairs, policy, definition.JSON()})
	}
	c.printf("%s\n  Toolset:  %s", e.Name, e.Toolset)
	if e.Server != "" {
		c.printf("  Original: %s", redact.OneLine(e.Server+":"+e.Item.Name, 0))
	}
	if hints := toolHints(definition.Object("annotations")); hints != "" {
		c.printf("  Hints:    %s", hints)
	}
	if e.Hidden != "" {
		c.printf("  Hidden:   %s", e.Hidden)
	}
	for _, sentence := range policy.Sentences() {
		c.printf("  Policy:   %s", redact.OneLine(sentence, 0))
	}
	for _, repair := range e.Item.Repairs {
		c.printf("  Repaired: %s", redact.OneLine(repair, 0))
	}
	c.printf("\n%s\n", indent(definition.Text("description"), "  "))

	fields := form.Fields(definition.Object("inputSchema"))
	if len(fields) == 0 {
		c.printf("It names no arguments.")
		return nil
	}
	c.printf("Arguments:")
	for _, f := range fields {
		c.printf("  %s (%s)", redact.OneLine(f.Name, 0), redact.OneLine(f.Summary(), 0))
		if f.Description != "" {
			c.printf("%s", indent(f.Description, "      "))
		}
	}
	return nil
}

// toolHints lists the hints that a tool's annotations set. They are only the server's claims.
func toolHints(annotations wire.Object) string {
	var hints []string
	for _, hint := range []struct{ member, label string }{
		{"readOnlyHint", "read-only"}, {"destructiveHint", "destructive"}, {"idempotentHint", "idempotent"}, {"openWorldHint", "open world"},
	} {
		if annotations.IsTrue(hint.member) {
			hints = append(hints, hint.label)
		}
	}
	return strings.Join(hints, ", ")
}
