package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// gatherCases waits for the servers, and returns their cases along with those
// that only a running gateway has seen.
func (c *cli) gatherCases(ctx context.Context, a *app.App) ([]*guard.Report, error) {
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		return nil, err
	}
	cases, warnings, err := a.ReportsOfAllInstances(ctx)
	for _, warning := range warnings {
		c.say("warning: %v", warning)
	}
	return cases, err
}

// describeCase shows a case's standing, findings and diff.
func describeCase(c *guard.Report) string {
	var standing []string
	if c.Kind != c.Name {
		standing = append(standing, c.Kind)
	}
	if c.Change != "" {
		standing = append(standing, string(c.Change))
	}
	switch {
	case c.Approved:
		standing = append(standing, "approved")
	case c.Filtered:
		standing = append(standing, "hidden by your filter")
	case c.Held != "":
		standing = append(standing, "HELD")
	}
	standing = append(standing, "digest "+c.Digest[:guard.ShortDigestLength])
	lines := []string{fmt.Sprintf("%s (%s)", redact.OneLine(c.Target(), 0), strings.Join(standing, ", "))}
	lines = append(lines, describeFindings(c.Findings)...)
	for _, line := range c.Diff {
		lines = append(lines, "  "+line)
	}
	return strings.Join(lines, "\n")
}

func describeFindings(findings []scan.Finding) []string {
	var lines []string
	for _, f := range findings {
		lines = append(lines,
			fmt.Sprintf("  %s: %s, in %s. %s", f.Severity, f.Rule, redact.OneLine(f.Place, 120), f.Reason),
			"    > "+redact.OneLine(f.Excerpt, 0))
	}
	return lines
}
