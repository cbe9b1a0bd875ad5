package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

const (
	// maxReportBytes limits the output of tools list that [launcher.listServers] reads.
	maxReportBytes = 64 << 20
	// bytesPerToken is the usual rule of thumb for estimating a text's tokens.
	bytesPerToken = 4
)

// A toolCost says how much of a model's context the definitions of some tools take.
type toolCost struct {
	Tools  int `json:"tools"`
	Tokens int `json:"tokens"` // an estimate
}

func costOf(tools []*registry.Item) toolCost {
	bytes := 0
	for _, tool := range tools {
		bytes += len(tool.Raw)
	}
	return toolCost{len(tools), (bytes + bytesPerToken - 1) / bytesPerToken}
}

func (t toolCost) String() string {
	return fmt.Sprintf("%s, about %s", pluralize(t.Tools, "tool"), pluralize(t.Tokens, "token"))
}

// warnAtToolLimit warns if a client would not give its model that many tools.
func (c *cli) warnAtToolLimit(client clientconfig.Client, tools int) {
	if limit := client.Traits().ToolLimit; limit > 0 && tools > limit {
		c.eprintf("warning: %s takes at most %d tools, and is offered %d; turn some off with talaria mcp configure, or connect with --replace --tool-search",
			client.Title(), limit, tools)
	}
}

// verify starts the entry as a desktop would, and returns the cost of the tools that it offers.
func (c *cli) verify(ctx context.Context, cfg *config.Config, l *launcher) (toolCost, error) {
	c.eprintf("Starting the entry as a desktop launcher would...")
	if !l.remote && len(cfg.Servers) > 0 {
		// This also waits for servers that are downloaded on first use, which a client's first tools/list would not.
		report, err := l.listServers(ctx)
		if err != nil {
			return toolCost{}, err
		}
		for _, s := range report.Servers {
			if s.failed() {
				c.eprintf("warning: server %q does not start there: %s", s.Name, s.Reason)
				l.missing[s.Name] = "Talaria's server does not start"
			}
			l.renamed[s.Name] = map[string]string{}
		}
		if names := l.lostNetworkVariables(c.environ); names != nil && slices.ContainsFunc(report.Servers, serverState.failed) {
			c.eprintf("note: a desktop launcher won't have this shell's %s; if a server needs that to download or connect, add it to that server's env in %s",
				strings.Join(names, ", "), cfg.Path)
		}
		for _, tool := range report.Tools {
			if names := l.renamed[tool.Server]; names != nil {
				names[tool.OriginalName] = tool.Name
			}
		}
	}
	tools, err := l.listTools(ctx)
	if err != nil || !l.remote {
		return costOf(tools), err
	}
	if slices.ContainsFunc(tools, func(tool *registry.Item) bool { return len(tool.Name) > l.maxName }) {
		c.eprintf("warning: some tools' names leave no room for the client's prefix; start the gateway with --max-name %d", l.maxName)
	}
	for _, server := range cfg.Servers {
		if !slices.ContainsFunc(tools, func(tool *registry.Item) bool { return registry.CouldOwn(server, tool.Name, l.maxName) }) {
			l.missing[server.Name] = "the gateway offers none of its tools"
		}
	}
	return costOf(tools), nil
}

// lostNetworkVariables returns the names of the shell's settings for proxies and certificates that the entry lacks.
// They are not copied to it, because they may hold only in the present network.
func (l *launcher) lostNetworkVariables(shell []string) (names []string) {
	for _, pair := range shell {
		name, value, _ := strings.Cut(pair, "=")
		if (proc.IsProxyVariable(name) || proc.IsCertificateVariable(name)) && value != proc.Getenv(l.environ, name) {
			names = append(names, name)
		}
	}
	return names
}

// failed reports whether the server should run and does not.
func (s serverState) failed() bool {
	return !slices.Contains([]string{string(upstream.Ready), string(upstream.Idle), string(config.OffDisabled), string(config.OffSelf)}, s.State)
}

// listServers runs talaria tools list in the entry's environment, which starts the entry's servers.
func (l *launcher) listServers(ctx context.Context) (report toolsReport, err error) {
	args := append([]string{"tools", "list", "--json"}, l.files...)
	for _, toolset := range l.toolsets {
		// The flag's value is read as CSV, and a server's name may have a comma or a quote.
		args = append(args, "--toolsets", `"`+strings.ReplaceAll(toolset, `"`, `""`)+`"`)
	}
	if l.maxName != 0 {
		args = append(args, "--max-name", strconv.Itoa(l.maxName))
	}
	var stderr strings.Builder
	tree, err := proc.Start(proc.Spec{Command: l.trial.Command, Args: args, Env: proc.SafeEnv(l.environ, l.trial.Env), Dir: l.dir, Stderr: &stderr})
	if err != nil {
		return report, err
	}
	stop := context.AfterFunc(ctx, tree.Stop)
	defer stop()
	err = json.NewDecoder(io.LimitReader(tree.Stdout, maxReportBytes)).Decode(&report)
	tree.Stop()
	if ctx.Err() != nil {
		return report, ctx.Err()
	} else if err != nil {
		return report, errors.New(redact.OneLine(stderr.String(), 2000))
	}
	return report, nil
}

// listTools starts the entry, connects to it as an MCP client, and returns its tools.
// The client is an app in a temporary home, whose only server is the entry.
func (l *launcher) listTools(ctx context.Context) ([]*registry.Item, error) {
	dir, err := os.MkdirTemp("", "talaria-connect")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	empty, err := config.Load(config.Home{Dir: dir}, "", nil)
	if err != nil {
		return nil, err
	}
	cfg, err := empty.Draft("mcp_servers: {talaria: {command: talaria-entry, protocol: legacy}}", "")
	if err != nil {
		return nil, err
	}
	server := cfg.Servers[0]
	server.ConnectTimeout = 2 * time.Minute
	conn := &server.Connection
	conn.Command, conn.Args, conn.Env, conn.Dir = l.trial.Command, l.trial.Args, l.trial.Env, l.dir

	a := app.Open(cfg, app.Options{Environ: l.environ, Eager: true})
	defer a.Close()
	a.Hub.Settled(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if status := a.Hub.Status()[0]; status.State != upstream.Ready {
		return nil, fmt.Errorf("%s; --no-verify writes it all the same", strings.Join(append([]string{status.LastError}, status.Stderr...), "\n  "))
	}
	return a.Hub.Listing(server.Name).Items[registry.Tool], nil
}
