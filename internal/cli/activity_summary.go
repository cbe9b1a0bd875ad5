package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// A summaryReport is the JSON of activity --summary.
type summaryReport struct {
	*activity.Summary
	Unused       []unusedTool `json:"unused"` // the most costly first
	UnusedTokens int          `json:"unused_tokens"`
}

// An unusedTool is an offered tool of which the summary has no call.
type unusedTool struct {
	Name   string `json:"name"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Tokens int    `json:"tokens"`
}

// printSummary implements activity --summary. It takes the offered tools from the servers' last listings,
// and so starts no server.
func (c *cli) printSummary(ctx context.Context, summary *activity.Summary) error {
	report := summaryReport{Summary: summary, Unused: []unusedTool{}}
	if cfg, err := c.loadConfig(); err != nil {
		c.eprintf("warning: the unused tools are not known, because the config can't be read: %v", err)
	} else {
		snapshot := app.ReviewedCachedSnapshot(ctx, cfg)
		for e := range snapshot.Visible(registry.Tool, registry.LocalUser().Scope) {
			if summary.IsUnused(e) {
				tool := unusedTool{e.Name, e.Server, e.Item.Name, setup.ContextTokens(e)}
				report.Unused = append(report.Unused, tool)
				report.UnusedTokens += tool.Tokens
			}
		}
		for _, server := range cfg.Servers {
			if server.Off == nil && !snapshot.HasListed(server.ID()) {
				c.eprintf("note: the tools of %q are not known, because it has not run with its present settings; talaria tools list starts it", server.Name)
			}
		}
	}
	slices.SortStableFunc(report.Unused, func(a, b unusedTool) int { return b.Tokens - a.Tokens })
	if summary.Dropped > 0 {
		c.warnAboutDropped(summary.Dropped)
	}
	if c.json {
		return c.printJSON(report)
	}
	c.printTotals(summary)
	c.printUnused(report)
	return nil
}

func (c *cli) printTotals(summary *activity.Summary) {
	if len(summary.Tools) == 0 {
		c.eprintf("No such call is on record.")
		return
	}
	c.printf("Calls since %s:", summary.From.Local().Format(time.DateTime))
	rows := [][]string{{"CALLS", "ERRORS", "DENIED", "MEDIAN TIME", "LONGEST", "MEDIAN RESULT", "LARGEST", "TOOL"}}
	for _, t := range summary.Tools {
		rows = append(rows, []string{
			strconv.Itoa(t.Calls), strconv.Itoa(t.Errors), strconv.Itoa(t.Denied),
			fmt.Sprintf("%.1f ms", t.MedianMilliseconds), fmt.Sprintf("%.1f ms", t.MaxMilliseconds),
			fmt.Sprintf("%d B", t.MedianResultBytes), fmt.Sprintf("%d B", t.MaxResultBytes), strings.TrimPrefix(t.Server+":"+t.Tool, ":"),
		})
	}
	c.printTable(rows)
}

func (c *cli) printUnused(report summaryReport) {
	if len(report.Unused) == 0 {
		return
	}
	c.printf("\nOffered but not used: %s, which cost about %s on each turn.", pluralize(len(report.Unused), "tool"), pluralize(report.UnusedTokens, "token"))
	rows := [][]string{{"TOKENS", "TOOL"}}
	for _, t := range report.Unused {
		rows = append(rows, []string{strconv.Itoa(t.Tokens), t.Server + ":" + t.Tool})
	}
	c.printTable(rows)
	c.eprintf("To stop offering one, run: talaria tools disable SERVER:TOOL")
}
