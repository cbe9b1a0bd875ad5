package cli

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// A serversReport is the JSON of mcp list.
type serversReport struct {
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
}

func (c *cli) describeServer(server *config.Server) serverReport {
	report := serverReport{
		Name: server.Name, Toolset: server.Toolset(), Status: "enabled",
		Transport: server.Connection.Transport, Target: c.targetOf(server.Connection),
	}
	if server.Off != nil {
		report.Status, report.Reason = string(server.Off.Kind), c.redactor.String(server.Off.Reason)
	}
	if server.Tools.HasInclude {
		report.Include = patternTexts(server.Tools.Include)
	} else {
		report.Exclude = patternTexts(server.Tools.Exclude)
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

// filter summarizes the server's tool filter for the table.
func (r serverReport) filter() string {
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
	report := serversReport{Servers: []serverReport{}}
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
	if len(cfg.Servers) > 0 {
		c.printTable(rows)
	}
	return nil
}
