package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A probeReport is the result of mcp test, and its JSON.
type probeReport struct {
	Server       string           `json:"server"`
	Connected    bool             `json:"connected"`
	Transport    config.Transport `json:"transport,omitempty"`
	Target       string           `json:"target,omitempty"`
	Headers      []string         `json:"header_names,omitempty"`
	OAuth        *oauth.Status    `json:"oauth,omitempty"`
	NeedsSignIn  bool             `json:"needs_sign_in,omitempty"`
	Milliseconds int64            `json:"duration_ms"`
	Error        string           `json:"error,omitempty"`
	Stderr       []string         `json:"stderr,omitempty"`
	Protocol     string           `json:"protocol,omitempty"`
	Info         json.RawMessage  `json:"server_info,omitempty"`
	Tools        []toolReport     `json:"tools"`
	Prompts      int              `json:"prompts"`
	Resources    int              `json:"resources"`
}

func (c *cli) mcpTestCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:               "test SERVER",
		Short:             "Connect to one server, and show all its tools",
		Args:              exactArgs("SERVER"),
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.testServer(ctx, args[0]) }),
	})
}

func (c *cli) testServer(ctx context.Context, name string) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	server, err := cfg.ResolveServer(name)
	c.printProblems(cfg, func(other *config.Server) bool { return other == server })
	if err != nil {
		return err
	}
	report, err := c.probe(ctx, cfg, server)
	if err != nil {
		return err
	}
	if c.json {
		err = c.printJSON(report)
	} else {
		c.printProbe(report)
	}
	if err == nil && !report.Connected {
		return errReported
	}
	return err
}

// probe connects to a server once. If the server fails, the report says so and the error is
// nil.
func (c *cli) probe(ctx context.Context, cfg *config.Config, server *config.Server) (probeReport, error) {
	report := probeReport{
		Server: server.Name, Transport: server.Connection.Transport, Target: c.targetOf(server.Connection),
		Headers: slices.Sorted(maps.Keys(server.Connection.Headers)), Tools: []toolReport{},
	}
	if server.Off != nil {
		report.Error = "it is off: " + c.redactor.String(server.Off.Reason) + enableAdvice(server)
		return report, nil
	}
	started := time.Now()
	a := c.openApp(cfg, app.Options{Eager: true, Selects: func(other *config.Server) bool { return other == server }})
	defer a.Close()
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		return report, err
	}
	report.Milliseconds = time.Since(started).Milliseconds()
	status := a.Hub.Status()[0]
	report.OAuth = c.signInStatus(ctx, cfg, server)
	report.NeedsSignIn = status.State == upstream.NeedsSignIn
	report.Connected = status.State == upstream.Ready
	if !report.Connected {
		report.Error, report.Stderr = status.LastError, status.Stderr
		return report, nil
	}
	c.printNotices(a.Hub)
	listing := a.Hub.Listing(server.Name)
	report.Transport, report.Protocol, report.Info = status.Transport, listing.Version, listing.Info
	report.Prompts, report.Resources = len(listing.Items[registry.Prompt]), len(listing.Items[registry.Resource])
	for _, e := range a.Hub.Snapshot().All(registry.Tool) {
		if e.Server == server.Name && !e.Wrapper {
			report.Tools = append(report.Tools, describeTool(e))
		}
	}
	return report, nil
}

func describeSignIn(s *oauth.Status) string {
	text := "OAuth"
	if s.Issuer != "" {
		text += " at " + s.Issuer
	}
	if s.Scope != "" {
		text += ", for " + s.Scope
	}
	if s.Renews {
		return text + "; renews itself"
	} else if !s.Expires.IsZero() {
		return text + "; ends in " + formatDuration(time.Until(s.Expires))
	}
	return text
}

func (c *cli) printProbe(r probeReport) {
	if !r.Connected {
		status := upstream.Status{LastError: r.Error, Stderr: r.Stderr}
		if r.NeedsSignIn {
			status.State = upstream.NeedsSignIn
		}
		c.eprintf("talaria: %s", describeFailure(hub.ServerStatus{Name: r.Server, Status: status}))
		return
	}
	c.printf("Connected to %q in %d ms.", r.Server, r.Milliseconds)
	c.printf("  Transport: %s, %s", r.Transport, redact.OneLine(r.Target, 0))
	if len(r.Headers) > 0 {
		c.printf("  Headers:   %s (values not shown)", strings.Join(r.Headers, ", "))
	}
	if r.OAuth != nil {
		c.printf("  Sign-in:   %s", redact.OneLine(describeSignIn(r.OAuth), 300))
	}
	info := wire.Fields(r.Info)
	c.printf("  Server:    %s", redact.OneLine(fmt.Sprintf("%.80s %.40s (MCP %s)", info.Text("name"), info.Text("version"), r.Protocol), 0))
	c.printf("  It has:    %s, %s, %s", pluralize(len(r.Tools), "tool"), pluralize(r.Prompts, "prompt"), pluralize(r.Resources, "resource"))
	if len(r.Tools) == 0 {
		return
	}
	rows := [][]string{{"TOOL", "OFFERED", "DESCRIPTION"}}
	for _, tool := range r.Tools {
		if tool.Hidden == "" {
			rows = append(rows, []string{tool.OriginalName, "yes", tool.Description})
		} else {
			rows = append(rows, []string{tool.OriginalName, "no", "[" + tool.Hidden + "]"})
		}
	}
	c.printf("")
	c.printTable(rows)
}
