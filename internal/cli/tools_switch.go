package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// A switchRequest is what the arguments of tools enable or tools disable name of one server.
type switchRequest struct {
	server  *config.Server
	toolset bool              // whether the whole toolset is named
	tools   []string          // the original names of single tools, or "resources" or "prompts"
	listing *registry.Listing // what those names are checked against; nil if there are none
}

func (c *cli) toolsEnableCommand() *cobra.Command {
	return c.switchCommand("enable", "Offer a toolset or a tool again", true)
}

func (c *cli) toolsDisableCommand() *cobra.Command {
	return c.switchCommand("disable", "Stop offering a toolset or a tool", false)
}

// switchCommand builds tools enable or tools disable.
func (c *cli) switchCommand(verb, short string, on bool) *cobra.Command {
	var scope configScope
	cmd := &cobra.Command{
		Use:               verb + " NAME...",
		Short:             short,
		Example:           fmt.Sprintf("  talaria tools %s mcp-github\n  talaria tools %[1]s github:create_issue github:resources", verb),
		Args:              minimumArgs("NAME"),
		ValidArgsFunction: c.completeSwitch,
		RunE:              runE(func(ctx context.Context, names []string) error { return c.switchToolsIn(ctx, scope, names, on) }),
	}
	addConfigScopeFlag(cmd, &scope, "edit only the general entry, or only this project's: `general|project` (default the one that defines the server)")
	return withPlatform(c.withJSONFlag(cmd))
}

// switchTools enables or disables the named toolsets and tools. It makes either all the
// changes or none.
func (c *cli) switchTools(ctx context.Context, names []string, on bool) error {
	return c.switchToolsIn(ctx, "", names, on)
}

// switchToolsIn is like [cli.switchTools], but edits only the entries in scope, unless that is "".
func (c *cli) switchToolsIn(ctx context.Context, scope configScope, names []string, on bool) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	project, err := scope.project(cfg)
	if err != nil {
		return err
	}
	if scope == scopeGeneral {
		e, err := setup.Preview(cfg)
		if err != nil {
			return err
		}
		cfg, err = e.Config()
		if err != nil {
			return err
		}
	}
	requests, err := switchRequests(cfg, names)
	if err != nil {
		return err
	}
	if err := c.findListings(ctx, cfg, requests); err != nil {
		return err
	}
	listings := map[string]*registry.Listing{}
	for _, r := range requests {
		listings[r.server.Name] = r.listing
		// The guard's verdicts are needed to note that an enabled tool is still held.
		if on && r.listing != nil {
			app.ReviewListings(ctx, cfg, registry.Source{Config: r.server, Listing: r.listing})
		}
	}
	var outcomes []setup.Outcome
	var unchanged []string
	var handovers []registry.Handover
	err = setup.Edit(ctx, cfg, func(e *setup.Editor) (err error) {
		if scope != "" {
			e = e.InProject(project)
		}
		for _, r := range requests {
			done, already, err := r.apply(e, on)
			if err != nil {
				return err
			}
			outcomes = append(outcomes, done...)
			unchanged = append(unchanged, already...)
		}
		handovers, err = e.Handovers(knownListings(cfg, listings))
		return err
	})
	if err != nil {
		return err
	}
	defer c.warnOfHandovers(handovers) // The warnings come last, after either form of output.
	if c.json {
		return c.printJSON(struct {
			Changes   []setup.Outcome     `json:"changes"`
			Handovers []registry.Handover `json:"handovers,omitempty"`
		}{outcomes, handovers})
	}
	for _, outcome := range outcomes {
		c.printOutcome(outcome)
	}
	state := "disabled"
	if on {
		state = "enabled"
	}
	isGeneral := func(r *switchRequest) bool { return r.server.Project == "" }
	if !on && scope == "" && cfg.Project != "" && slices.ContainsFunc(requests, isGeneral) {
		c.eprintf("note: to restrict a general server in this project alone, pass --scope project")
	}
	for _, name := range unchanged {
		c.eprintf("%s is already %s.", name, state)
	}
	return nil
}

// apply makes the request's changes in the editor. It also returns the names that were already
// in the wanted state.
func (r *switchRequest) apply(e *setup.Editor, on bool) (outcomes []setup.Outcome, already []string, err error) {
	if r.toolset {
		change := e.DisableToolset
		if on {
			change = e.EnableToolset
		}
		outcome, err := change(r.server.Name)
		if err != nil {
			return nil, nil, err
		}
		outcomes = append(outcomes, outcome)
		if !outcome.Changed {
			already = append(already, r.server.Toolset())
		}
	}
	if r.tools == nil {
		return outcomes, already, nil
	}
	choice, err := setup.ChoiceOf(r.server.Name, r.listing, r.tools, on)
	if _, unknown := errors.AsType[*setup.UnknownToolError](err); unknown {
		return nil, nil, exitError{err, exitUnknown}
	} else if err != nil {
		return nil, nil, err
	}
	outcome, err := e.Choose(choice, r.listing)
	outcome.Notes = append(outcome.Notes, setup.HeldNotes(choice, r.listing)...)
	turned := slices.Concat(outcome.On, outcome.Off)
	for _, name := range r.tools {
		if slices.Contains(turned, name) {
			continue
		}
		if _, isTool := choice.Tools[name]; !isTool && slices.Contains(turned, registry.SwitchOf(name)) {
			outcome.Notes = append(outcome.Notes, fmt.Sprintf("%s goes with tools.%s, which switches all the server's %[2]s", name, registry.SwitchOf(name)))
		} else {
			already = append(already, r.server.Name+":"+name)
		}
	}
	return append(outcomes, outcome), already, err
}

// switchRequests groups the arguments by server.
func switchRequests(cfg *config.Config, names []string) (requests []*switchRequest, err error) {
	for _, name := range names {
		server, tool, err := switchTarget(cfg, name)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(requests, func(r *switchRequest) bool { return r.server == server })
		if i < 0 {
			i = len(requests)
			requests = append(requests, &switchRequest{server: server})
		}
		r := requests[i]
		if tool == "" {
			r.toolset = true
		} else if !slices.Contains(r.tools, tool) {
			r.tools = append(r.tools, tool)
		}
	}
	return requests, nil
}

// switchTarget reads the name of a server or of its toolset, SERVER:TOOL, or the name that a tool was
// last offered under. The tool is "" if the whole toolset is meant.
func switchTarget(cfg *config.Config, name string) (server *config.Server, tool string, err error) {
	if server, err := cfg.ResolveServer(name); err == nil {
		return server, "", nil
	}
	refs, err := cfg.ParseToolRef(name)
	for _, ref := range refs {
		switch {
		case ref.Toolset.Server == nil:
			err = cfg.UnknownServer(ref.Toolset.Name)
		case ref.Tool == "":
			return nil, "", usageErrorf("%q names no tool; write SERVER:TOOL, or SERVER alone for all its tools", name)
		default:
			return ref.Toolset.Server, ref.Tool, nil
		}
	}
	remembered := app.CachedSnapshot(cfg)
	if e := remembered.LookUpTool(cfg, name); e != nil && e.Server != "" {
		return cfg.Server(e.Server), e.Item.Name, nil
	}
	for _, e := range remembered.All(registry.Tool) {
		if e.Item.Name == name {
			return nil, "", unknownErrorf("there is no toolset %q%s", name, didYouMean(e.Server+":"+name))
		}
	}
	if !strings.Contains(name, ":") {
		err = fmt.Errorf("%w (for one tool, write SERVER:TOOL)", err)
	}
	return nil, "", err
}

// findListings sets the listing of each request that names tools. It uses the cached listing,
// and starts a server only if that lacks one of the names.
func (c *cli) findListings(ctx context.Context, cfg *config.Config, requests []*switchRequest) error {
	var stale []*config.Server
	for _, r := range requests {
		if r.tools == nil {
			continue
		}
		r.listing = app.CachedListing(cfg, r.server)
		if r.listing != nil {
			if _, err := setup.ChoiceOf(r.server.Name, r.listing, r.tools, true); err == nil || r.server.Off != nil {
				continue
			}
		}
		if r.server.Off != nil {
			return serverOffError(r.server)
		}
		stale = append(stale, r.server)
	}
	listings, failures, err := c.fetchListings(ctx, cfg, stale)
	if failures != nil {
		return fmt.Errorf("tools' names can't be checked, so nothing was written: %w", errors.Join(failures...))
	}
	for _, r := range requests {
		if listing := listings[r.server.Name]; listing != nil {
			r.listing = listing
		}
	}
	return err
}

// completeSwitch completes a server's name or, after a colon, one of its cached tools.
func (c *cli) completeSwitch(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	cfg, err := c.loadConfig()
	if err != nil || !strings.Contains(typed, ":") {
		return c.completeServers(cmd, args, typed)
	}
	var names []string
	for _, e := range app.CachedSnapshot(cfg).All(registry.Tool) {
		if name := e.Server + ":" + e.Item.Name; strings.HasPrefix(name, typed) {
			names = append(names, redact.OneLine(name, 0))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
