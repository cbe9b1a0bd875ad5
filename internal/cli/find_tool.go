package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// withTool starts only the servers that could own a tool, and calls use with the tool's entry,
// which may be hidden. The name is the offered one, or SERVER:TOOL.
func (c *cli) withTool(ctx context.Context, name string, flags toolsetFlags, use func(*app.App, *registry.Entry) error) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	options, err := flags.options(cfg)
	if err != nil {
		return err
	}
	inToolsets := options.Selects
	options.Eager, options.ReloadsAfterApproval = true, true
	options.Selects = func(server *config.Server) bool {
		return inToolsets(server) && registry.CouldHaveTool(cfg, server, name, flags.maxName)
	}
	c.printProblemsFor(cfg, options)
	a := c.openApp(cfg, options)
	defer a.Close()

	// Stop waiting for slower servers once the tool is offered by a server that has finished starting.
	err = c.awaitServers(ctx, a.Hub, func() bool {
		e := a.Hub.Snapshot().LookUpTool(cfg, name)
		return e != nil && e.Hidden == "" && !slices.ContainsFunc(a.Hub.Status(), func(s hub.ServerStatus) bool {
			return s.Name == e.Server && s.State == upstream.Starting
		})
	})
	if err != nil {
		return err
	}
	// A server's state changes before its new list is published, so the snapshot may still have the cached one.
	if _, err := a.Hub.Apply(nil); err != nil {
		return err
	}
	if e := a.Hub.Snapshot().LookUpTool(cfg, name); e != nil {
		return use(a, e)
	}
	if !includesBuiltin(flags.toolsets) && messaging.HasTool(strings.TrimPrefix(name, messaging.Toolset+":")) {
		return unknownErrorf("the tool %q is offered only with --toolsets %s", name, messaging.Toolset)
	}
	return toolNotFoundError(a.Hub, name, options.Selects)
}

// toolNotFoundError returns the most helpful error for a tool that was not found: a server that
// failed, a server that is off, or a similar name. The function concerned reports whether a
// server could have the tool.
func toolNotFoundError(h *hub.Hub, name string, concerned func(*config.Server) bool) error {
	var failures []error
	for _, s := range h.Status() {
		if s.State != upstream.Ready {
			failures = append(failures, errors.New(describeFailure(s)))
		}
	}
	if failures != nil {
		return fmt.Errorf("can't look for the tool %q: %w", name, errors.Join(failures...))
	}
	for _, server := range h.Config().Servers {
		if server.Off != nil && concerned(server) {
			return unknownErrorf("there is no tool %q; server %q is off: %s", name, server.Name, server.Off.Reason)
		}
	}
	var names []string
	for _, snapshot := range []*registry.Snapshot{h.Snapshot(), app.CachedSnapshot(h.Config())} {
		for e := range snapshot.Visible(registry.Tool, registry.LocalUser().Scope) {
			if e.Item.Name == name {
				return unknownErrorf("there is no tool %q%s", name, didYouMean(e.Name))
			}
			names = append(names, e.Name, cmp.Or(e.Server, e.Toolset)+":"+e.Item.Name)
		}
	}
	if meant := config.Suggest(name, names); meant != "" && meant != name {
		return unknownErrorf("there is no tool %q%s", name, didYouMean(meant))
	}
	return unknownErrorf("there is no tool %q; talaria tools list shows them", name)
}
