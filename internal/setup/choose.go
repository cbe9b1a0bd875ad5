package setup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A Choice turns some of one server's tools and switches on or off. Anything that it does not name
// stays as the file has it, so another person's concurrent change is not undone.
type Choice struct {
	Server   string
	Tools    map[string]bool // by the server's own names
	Switches map[string]bool // "resources" and "prompts"
	NewTools NewToolPolicy
}

// NewToolPolicy says whether tools that the server adds later should be allowed.
type NewToolPolicy int

const (
	// NewToolsAsBefore allows no new tool that the old filter would have excluded.
	NewToolsAsBefore NewToolPolicy = iota
	// NewToolsOff allows no new tool, by listing the chosen tools in include.
	NewToolsOff
	// NewToolsOn removes the exclude globs that match a chosen tool, so new tools that match them
	// are allowed.
	NewToolsOn
)

// An Outcome is what a change did to one server.
type Outcome struct {
	Server  string   `json:"server"`
	Changed bool     `json:"changed"`         // whether the config file changed
	On      []string `json:"turned_on"`       // the tools, switches or toolset that were turned on
	Off     []string `json:"turned_off"`      // those that were turned off
	Notes   []string `json:"notes,omitempty"` // side effects that the user should know about
}

func newOutcome(server string) Outcome {
	return Outcome{Server: server, On: []string{}, Off: []string{}}
}

func (o *Outcome) recordChange(name string, on bool) {
	if on {
		o.On = append(o.On, name)
	} else {
		o.Off = append(o.Off, name)
	}
}

func (o *Outcome) note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// choose is [Editor.Choose] for the editor's own entry.
func (e *Editor) choose(choice Choice, listing *registry.Listing) (Outcome, error) {
	outcome := newOutcome(choice.Server)
	before := e.doc.String()
	server, err := e.resolvedServer(choice.Server)
	if err != nil {
		return outcome, err
	}
	if server.Off != nil && server.Off.Kind == config.OffInvalid {
		return outcome, fmt.Errorf("server %q is off, and its entry must be fixed first: %s", server.Name, server.Off.Reason)
	}
	if err := e.checkNotWidened(choice, server, listing); err != nil {
		return outcome, err
	}
	f := &filterEdit{Editor: e, outcome: &outcome, server: server, listing: listing, want: AllowedTools(server, listing)}
	for _, item := range listing.Items[registry.Tool] {
		if on, chosen := choice.Tools[item.Name]; chosen && on != f.want[item.Name] {
			f.want[item.Name] = on
			outcome.recordChange(item.Name, on)
		}
	}
	if err := f.write(choice.NewTools); err != nil {
		return outcome, err
	}
	now := map[string]bool{"resources": server.Tools.Resources, "prompts": server.Tools.Prompts}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if on, chosen := choice.Switches[name]; chosen && on != now[name] {
			if err := e.set(server.Name, []string{"tools", name}, on); err != nil {
				return outcome, err
			}
			outcome.recordChange(name, on)
		}
	}
	outcome.Changed = e.doc.String() != before
	if server.Off != nil {
		outcome.note("the whole server is off (%s); its filters apply once it is on", server.Off.Reason)
	}
	return outcome, nil
}

// checkNotWidened fails if a project's editor is to turn on what the general entry turns off.
func (e *Editor) checkNotWidened(choice Choice, server *config.Server, listing *registry.Listing) error {
	if server.Project == e.project.Folder {
		return nil
	}
	general, err := e.general().resolvedServer(server.Name)
	if err != nil {
		return err
	}
	switches := map[string]bool{"resources": general.Tools.Resources, "prompts": general.Tools.Prompts}
	for _, states := range []struct{ chosen, allowed map[string]bool }{{choice.Tools, AllowedTools(general, listing)}, {choice.Switches, switches}} {
		for _, name := range slices.Sorted(maps.Keys(states.chosen)) {
			if allowed, known := states.allowed[name]; states.chosen[name] && known && !allowed {
				return fmt.Errorf("%s:%s is off in the general entry, which a project can only narrow, so nothing was written", server.Name, name)
			}
		}
	}
	return nil
}

// resolvedServer returns a server's settings as they are with the edits so far. For a general server
// in a project's editor, its Tools are only those of the project's entry, which the editor changes.
func (e *Editor) resolvedServer(name string) (*config.Server, error) {
	cfg, err := e.Config()
	if err != nil {
		return nil, err
	}
	server := cfg.Server(name)
	switch {
	case server == nil:
		return nil, fmt.Errorf("server %q is no longer in %s", name, cfg.Path)
	case server.Narrowing != nil:
		server.Tools, server.Narrowing = server.Narrowing.Tools, nil
	case server.Project != e.project.Folder:
		server.Tools = config.Tools{Resources: true, Prompts: true}
	}
	return server, nil
}
