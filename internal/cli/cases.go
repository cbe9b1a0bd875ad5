package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// shortDigest is how much of a definition's digest people see and type.
const shortDigest = 16

// gatherCases waits for the servers, and returns their cases along with those
// that only a running gateway has seen.
func (c *cli) gatherCases(ctx context.Context, a *app.App) ([]*guard.Report, error) {
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		return nil, err
	}
	cases, trouble := a.Cases(ctx)
	if trouble != nil {
		c.say("warning: %v", trouble)
	}
	running := map[string]bool{}
	for _, s := range a.Hub.Status() {
		running[s.Name] = true
	}
	type key struct{ server, kind, digest string }
	known := map[key]bool{}
	for _, own := range cases {
		known[key{own.Server, own.Kind, own.Digest}] = true
	}
	cfg := a.Hub.Config()
	answers, err := askInstances(ctx, cfg.Home, control.UnapprovedReports, cfg.Path, statusPatience)
	for _, answer := range answers {
		if answer.err != nil {
			c.say("warning: the Talaria with pid %d did not say what it holds: %v", answer.pid, answer.err)
			continue
		}
		for _, other := range *answer.out {
			if k := (key{other.Server, other.Kind, other.Digest}); running[other.Server] && !known[k] && len(other.Digest) > shortDigest {
				cases, known[k] = append(cases, other), true
			}
		}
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
	standing = append(standing, "digest "+c.Digest[:shortDigest])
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
