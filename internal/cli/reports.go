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

// collectReports waits for the servers to start, and returns the guard's reports on them,
// including those that only a running instance has seen.
func (c *cli) collectReports(ctx context.Context, a *app.App) ([]*guard.Report, error) {
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		return nil, err
	}
	reports, warnings, err := a.ReportsOfAllInstances(ctx)
	for _, warning := range warnings {
		c.eprintf("warning: %v", warning)
	}
	return reports, err
}

// describeReport formats a report for people: its status, its findings, and its diff from the
// pin.
func describeReport(c *guard.Report) string {
	var status []string
	if c.Kind != c.Name {
		status = append(status, c.Kind)
	}
	if c.Change != "" {
		status = append(status, string(c.Change))
	}
	switch {
	case c.Approved:
		status = append(status, "approved")
	case c.Filtered:
		status = append(status, "hidden by your filter")
	case c.Held != "":
		status = append(status, "HELD")
	}
	status = append(status, "digest "+c.Digest[:guard.ShortDigestLength])
	lines := []string{fmt.Sprintf("%s (%s)", redact.OneLine(c.Target(), 0), strings.Join(status, ", "))}
	lines = append(lines, describeFindings(c.Findings)...)
	for _, line := range c.Diff {
		lines = append(lines, "  "+line)
	}
	if note := c.DiffNote(); note != "" {
		lines = append(lines, "  "+note)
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
