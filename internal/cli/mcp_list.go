package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// A serversReport is the JSON of mcp list.
type serversReport struct {
	Project string         `json:"project,omitempty"` // the project that the command runs in
	Servers []serverReport `json:"servers"`
}

// A serverReport describes one server of the config, in the JSON of several commands.
type serverReport struct {
	Name      string           `json:"name"`
	Toolset   string           `json:"toolset"`
	Transport config.Transport `json:"transport,omitempty"`
	Target    string           `json:"target,omitempty"` // the command or URL, redacted, so it is only for display
	Status    string           `json:"status"`
	Reason    string           `json:"reason,omitempty"`
	OAuth     *oauth.Status    `json:"oauth,omitempty"`
	Include   []string         `json:"include,omitzero"` // nil if there is no include list; an empty one hides every tool
	Exclude   []string         `json:"exclude,omitempty"`
	// Project is the folder of the project whose own server it is.
	Project string `json:"project,omitempty"`
	// Narrowed is the filter that the current project's entry adds to a general server.
	Narrowed *filterReport `json:"narrowed,omitempty"`
	// Sandbox is set by check and mcp sandbox, for a server that is on and confined.
	Sandbox *sandbox.Report `json:"sandbox,omitempty"`
}

// A filterReport is the list of a tools block that is in force.
type filterReport struct {
	Include []string `json:"include,omitzero"`
	Exclude []string `json:"exclude,omitempty"`
}

func describeFilter(tools config.Tools) filterReport {
	if tools.HasInclude {
		return filterReport{Include: patternTexts(tools.Include)}
	}
	return filterReport{Exclude: patternTexts(tools.Exclude)}
}

func (c *cli) describeServer(server *config.Server) serverReport {
	filter := describeFilter(server.Tools)
	report := serverReport{
		Include: filter.Include, Exclude: filter.Exclude, Project: server.Project,
		Name: server.Name, Toolset: server.Toolset(), Status: "enabled",
		Transport: server.Connection.Transport, Target: c.targetOf(server.Connection),
	}
	if server.Off != nil {
		report.Status, report.Reason = string(server.Off.Kind), c.redactor.String(server.Off.Reason)
	}
	if server.Narrowing != nil {
		report.Narrowed = new(describeFilter(server.Narrowing.Tools))
	}
	return report
}

// describeWithSignIn is like [cli.describeServer], but also looks up the server's OAuth
// status.
func (c *cli) describeWithSignIn(ctx context.Context, cfg *config.Config, server *config.Server) serverReport {
	report := c.describeServer(server)
	report.OAuth = c.signInStatus(ctx, cfg, server)
	if report.OAuth != nil && server.Off == nil && report.OAuth.Needed {
		report.Status, report.Reason = string(upstream.NeedsSignIn), report.OAuth.Reason
	}
	return report
}

// targetOf returns a server's command line or URL for display, without credentials.
func (c *cli) targetOf(connection config.Connection) string {
	if connection.URL == "" {
		return c.redactor.String(strings.Join(append([]string{connection.Command}, connection.Args...), " "))
	}
	// The user info, query and fragment are dropped, since they may hold a credential that is not a known secret.
	u, err := url.Parse(connection.URL)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return c.redactor.String(u.String())
}

func patternTexts(patterns []config.Pattern) []string {
	texts := []string{}
	for _, pattern := range patterns {
		texts = append(texts, pattern.Text)
	}
	return texts
}

// filter summarizes the server's tool filters for the table.
func (r serverReport) filter() string {
	summary := filterReport{r.Include, r.Exclude}.summary()
	if r.Narrowed != nil && r.Narrowed.summary() != "all" {
		summary += ", here " + r.Narrowed.summary()
	}
	return summary
}

// origin says for the table whether the server is the project's own.
func (r serverReport) origin() string {
	switch {
	case r.Project != "":
		return "project"
	case r.Narrowed != nil:
		return "general, narrowed"
	}
	return "general"
}

func (r filterReport) summary() string {
	switch {
	case r.Include != nil && len(r.Include) == 0:
		return "none"
	case r.Include != nil:
		return fmt.Sprintf("%d selected", len(r.Include))
	case len(r.Exclude) > 0:
		return fmt.Sprintf("%d excluded", len(r.Exclude))
	}
	return "all"
}

func (c *cli) mcpListCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use: "list", Aliases: []string{"ls"},
		Short: "List the servers in the config",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.listServers(ctx) }),
	})
}

func (c *cli) listServers(ctx context.Context) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	c.printProblems(cfg, anyServer)
	for _, p := range c.emptyIncludeNotes(ctx, cfg) {
		c.eprintf("%s: %s", p.Severity, p)
	}
	report := serversReport{Project: cfg.Project, Servers: []serverReport{}}
	rows := [][]string{{"SERVER", "STATUS", "TOOLS", "TRANSPORT", "TARGET"}}
	for _, server := range cfg.Servers {
		s := c.describeWithSignIn(ctx, cfg, server)
		if s.Status == string(upstream.NeedsSignIn) {
			c.eprintf("note: server %q needs signing in: run `%s` (%s)", s.Name, oauth.Command("login", s.Name), s.Reason)
		}
		report.Servers = append(report.Servers, s)
		rows = append(rows, []string{s.Name, s.Status, s.filter(), string(s.Transport), s.Target})
	}
	if c.json {
		return c.printJSON(report)
	}
	if cfg.Project != "" {
		c.eprintf("In the project %s:", cfg.Project)
		rows[0] = slices.Insert(rows[0], 1, "FROM")
		for i, s := range report.Servers {
			rows[i+1] = slices.Insert(rows[i+1], 1, s.origin())
		}
	}
	if len(cfg.Servers) > 0 {
		c.printTable(rows)
	}
	return nil
}
