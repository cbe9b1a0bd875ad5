package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A toolsReport is the JSON of tools list.
type toolsReport struct {
	Tools   []toolReport  `json:"tools"`
	Servers []serverState `json:"servers"`
}

// A toolReport describes one tool, in the JSON of several commands.
type toolReport struct {
	Name         string `json:"name"`
	Toolset      string `json:"toolset"`
	Server       string `json:"server,omitempty"`
	OriginalName string `json:"original_name"`
	Description  string `json:"description"`
	Hidden       string `json:"hidden,omitempty"` // why the tool is hidden, if it is
}

// A serverState is one server in a [toolsReport].
type serverState struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
	Tools  int    `json:"tools"`
	Hidden int    `json:"hidden"`
}

func describeTool(e *registry.Entry) toolReport {
	return toolReport{e.Name, e.Toolset, e.Server, e.Item.Name, e.Description(), e.Hidden}
}

func (c *cli) toolsListCommand() *cobra.Command {
	var flags toolsetFlags
	var all bool
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"},
		Short: "List the tools that clients are offered",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.listTools(ctx, flags, all) }),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "add the hidden tools, and why they are")
	c.addToolsetFlags(cmd, &flags)
	return withPlatform(c.withJSONFlag(cmd))
}

func (c *cli) listTools(ctx context.Context, flags toolsetFlags, all bool) error {
	a, options, err := c.openToolsets(ctx, flags)
	if err != nil {
		return err
	}
	defer a.Close()

	report := toolsReport{Tools: []toolReport{}, Servers: serverStates(a.Hub, options.Selects)}
	hidden := 0
	for _, e := range a.Hub.Snapshot().All(registry.Tool) {
		if e.Hidden != "" {
			hidden++
		}
		if all || e.Hidden == "" {
			report.Tools = append(report.Tools, describeTool(e))
		}
	}
	if c.json {
		return c.printJSON(report)
	}
	c.printTools(report.Tools)
	toolsetsAreEmpty := len(flags.toolsets) > 0 && len(report.Tools) == 0
	for _, server := range a.Hub.Config().Servers {
		if (all || toolsetsAreEmpty) && server.Off != nil && options.Selects(server) {
			c.eprintf("Server %q is off: %s", server.Name, server.Off.Reason)
		}
	}
	switch {
	case len(a.Hub.Config().Servers) == 0: // There is nothing to count.
	case all:
		c.eprintf("%s offered, %d hidden.", pluralize(len(report.Tools)-hidden, "tool"), hidden)
	case hidden > 0:
		c.eprintf("%s offered, %d hidden (--all shows why).", pluralize(len(report.Tools), "tool"), hidden)
	default:
		c.eprintf("%s offered.", pluralize(len(report.Tools), "tool"))
	}
	return nil
}

func (c *cli) printTools(tools []toolReport) {
	if len(tools) == 0 {
		return
	}
	rows := [][]string{{"TOOL", "TOOLSET", "DESCRIPTION"}}
	for _, tool := range tools {
		if tool.Hidden != "" {
			tool.Description = "[hidden: " + tool.Hidden + "]"
		}
		rows = append(rows, []string{tool.Name, tool.Toolset, tool.Description})
	}
	c.printTable(rows)
}

// serverStates returns the running servers and the selected ones that are off, in the config's
// order.
func serverStates(h *hub.Hub, selects func(*config.Server) bool) []serverState {
	running := map[string]hub.ServerStatus{}
	for _, s := range h.Status() {
		running[s.Name] = s
	}
	states := []serverState{}
	for _, server := range h.Config().Servers {
		if s, ok := running[server.Name]; ok {
			states = append(states, serverState{s.Name, string(s.State), s.LastError, s.Tools, s.Hidden})
		} else if server.Off != nil && selects(server) {
			states = append(states, serverState{Name: server.Name, State: string(server.Off.Kind), Reason: server.Off.Reason})
		}
	}
	return states
}
