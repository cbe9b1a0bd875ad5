package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// A wrapping holds what connect --wrap has decided about each of a client's entries.
type wrapping struct {
	cli     *cli
	flags   connectFlags
	machine clientconfig.Machine
	client  *clientconfig.Config

	entries  []*wrappedEntry // including those that are left
	imported []*setup.Imported
}

// A wrappedEntry is one of the client's entries, with the wrapper that takes its place.
type wrappedEntry struct {
	Name      string                   `json:"name"`
	File      string                   `json:"file"`
	Scope     clientconfig.ConfigScope `json:"scope"`
	Project   string                   `json:"project,omitempty"`
	Overrides string                   `json:"overrides,omitempty"` // the tracked file that keeps the original entry
	Server    string                   `json:"server"`              // the name in Talaria's config
	Entry     clientconfig.Launch      `json:"entry"`
	Changed   bool                     `json:"changed"`
	Verified  bool                     `json:"verified"`
	toolCost
	Settings []string `json:"settings,omitempty"` // what the server gained in Talaria's config
	Notes    []string `json:"notes,omitempty"`

	wrapper  clientconfig.Wrapper
	portable bool   // whether git tracks the file that gets the wrapper
	left     string // why the entry stays as it is, or ""
	adoption setup.Adoption
	launcher *launcher
	mayTry   bool // whether the entry is started before it is written
}

func (e *wrappedEntry) edit() setup.FileEdit {
	return setup.FileEdit{Path: e.File, Apply: func(f *clientconfig.File) error { return f.Wrap(e.wrapper) }}
}

// fail records why an entry does not work through Talaria. One that is not wrapped yet is left.
func (e *wrappedEntry) fail(reason string) {
	if e.wrapper.Original.IsTalaria() {
		e.Notes = append(e.Notes, reason)
	} else {
		e.left = reason
	}
}

// remaining returns the entries that are not left.
func (w *wrapping) remaining() []*wrappedEntry {
	return slices.DeleteFunc(slices.Clone(w.entries), func(e *wrappedEntry) bool { return e.left != "" })
}

// selectEntries fills in w.entries, and decides where each wrapper goes.
func (w *wrapping) selectEntries(ctx context.Context) {
	for _, s := range w.client.Servers {
		if s.WrappedServer() == "" && s.IsTalaria() {
			w.cli.eprintf("note: %q in %s also leads to Talaria, so the client may be offered a tool twice", s.Name, s.Place.Path)
			continue
		}
		if !s.HasConnection() || w.client.OverrideOf(s) != nil {
			continue
		}
		entry := &wrappedEntry{Name: s.Name, wrapper: clientconfig.Wrapper{Original: s, Place: s.Place}, portable: s.Place.IsTracked(ctx)}
		override, hasOverride := w.client.PrivateOverride(s.Place)
		switch {
		case s.IsTalaria():
		case s.Unusable != "":
			entry.left = "it can't be imported: " + s.Unusable
		case s.Own().Off != "" && !s.IsDisabled():
			entry.left = "Talaria would keep it off"
		case s.Sandbox != nil:
			// The client would run Talaria in that sandbox, in which it can't write its own files.
			entry.left = "the client runs it in a sandbox; talaria mcp import carries that over, for use through talaria connect"
		case s.Place.Project != "" && !isFolder(s.Place.Project):
			entry.left = "its project " + s.Place.Project + " does not exist"
		case entry.portable && !w.flags.editTracked && hasOverride:
			entry.wrapper.Place, entry.Overrides, entry.portable = override, s.Place.Path, false
		case entry.portable && !w.flags.editTracked:
			entry.left = trackedReason
		}
		place := entry.wrapper.Place
		if entry.left == "" && !s.IsTalaria() && place.SpansWorktrees() && s.DependsOnFolder() {
			entry.left = "it depends on its folder, and Talaria would run it in " + place.Project + " for the repository's other worktrees too"
		}
		entry.File, entry.Scope, entry.Project = place.Path, place.ConfigScope, place.Project
		w.entries = append(w.entries, entry)
	}
	w.leaveMerged()
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// leaveMerged leaves each entry that the client combines with one that is left. The result would be
// a mixture of Talaria's command line and the server's.
func (w *wrapping) leaveMerged() {
	for _, entry := range w.remaining() {
		for _, other := range w.entries {
			original := other.wrapper.Original
			if other.left != "" && other != entry && other.Name == entry.Name && original.Place.Client.Traits().MergesEntries {
				entry.fail("the client merges it with the entry in " + original.Place.Path + ", which is not wrapped")
				break
			}
		}
	}
}

// plan gives each entry its server in the drafts of e, and builds its wrapper.
func (w *wrapping) plan(e *setup.Editor, options setup.WrapOptions) error {
	var originals []*clientconfig.Server
	for _, entry := range w.remaining() {
		if s := entry.wrapper.Original; !s.IsTalaria() {
			originals = append(originals, s)
		}
	}
	adoptions, imported, err := e.Adopt(originals, options)
	if err != nil {
		return err
	}
	w.imported = imported
	for _, entry := range w.remaining() {
		entry.Notes = nil
		if i := slices.Index(originals, entry.wrapper.Original); i >= 0 {
			entry.adoption = adoptions[i]
			err = w.planNew(entry)
		} else {
			err = w.planExisting(e, entry)
		}
		if err != nil {
			return err
		}
		if entry.left != "" {
			continue
		}
		entry.Entry = entry.wrapper.Launch
		entry.Changed, err = entry.edit().Try()
		if err != nil {
			entry.fail(err.Error())
		}
	}
	w.leaveMerged()
	return nil
}

// planNew builds the wrapper of an entry that is not wrapped yet.
func (w *wrapping) planNew(entry *wrappedEntry) error {
	server, s := entry.adoption.Server, entry.wrapper.Original
	if server == nil {
		entry.left = entry.adoption.Obstacle
		return nil
	}
	entry.Settings = entry.adoption.Changes
	if err := w.setLauncher(entry); err != nil {
		return err
	}
	launch := entry.launcher.entry
	if s.UsesWorkspace() && !slices.Contains(launch.Args, "--project") && s.Place.Client == clientconfig.VSCode {
		// The original entry already depends on the client filling in this variable.
		launch.Args = append(launch.Args, "--project", clientconfig.WorkspaceVariable)
	}
	entry.wrapper.Launch, entry.wrapper.PassEnv = launch, w.flags.passEnv
	if reason := w.client.Forbids(entry.wrapper.Place, s.Name, launch); reason != "" && s.Off == "" {
		entry.left = "the client would not run Talaria under its name: " + reason
	}
	return nil
}

// planExisting keeps the wrapper that an entry already is, apart from a path to Talaria that no
// longer exists, the folder of another project, and a timeout that has no room for an approval.
func (w *wrapping) planExisting(e *setup.Editor, entry *wrappedEntry) error {
	s := entry.wrapper.Original
	adoption, err := e.FindWrapped(s)
	if err != nil {
		return err
	}
	cfg := adoption.Config
	entry.Server, entry.wrapper.Launch = s.WrappedServer(), clientconfig.Launch{Command: s.Command, Args: s.Args}
	if i := slices.Index(s.Args, "--home"); i >= 0 && i+1 < len(s.Args) && s.Args[i+1] != cfg.Home.Dir {
		entry.Notes = append(entry.Notes, "it uses the home "+s.Args[i+1])
		return nil
	}
	entry.adoption = adoption
	if i := otherProjectArgument(s); i >= 0 && adoption.Server != nil {
		entry.wrapper.Launch.Args = slices.Replace(slices.Clone(s.Args), i, i+1, s.Place.Project)
	} else if i >= 0 {
		entry.Notes = append(entry.Notes, fmt.Sprintf("it is for the project %s, from which this one was moved or copied; "+
			"in %s, rename or copy that block of talaria.projects to %s, correct the paths in it, and run this again", s.Args[i], cfg.Path, s.Place.Project))
		return nil
	}
	if adoption.Server == nil {
		entry.Notes = append(entry.Notes, fmt.Sprintf("it does not work, because %s has no server %q; add that, or use --undo", cfg.Path, entry.Server))
		return nil
	}
	for _, overridden := range w.client.Servers {
		if w.client.OverrideOf(overridden) != s {
			continue
		}
		entry.Overrides = overridden.Place.Path
		if !overridden.IsTalaria() && e.FindCounterpart(cfg, overridden) != adoption.Server {
			entry.Notes = append(entry.Notes, "the entry in "+entry.Overrides+" has another command, URL, env or headers than the one in "+cfg.Path+", which Talaria runs")
		}
	}
	if err := w.setLauncher(entry); err != nil {
		return err
	}
	entry.wrapper.Launch.Timeout = entry.launcher.entry.Timeout
	if _, err := os.Stat(s.Command); err != nil && filepath.IsAbs(s.Command) {
		entry.wrapper.Launch.Command = entry.launcher.entry.Command
	}
	return nil
}

// otherProjectArgument returns the index of the value of --project in a project's wrapper, if that is
// a folder outside the project. Otherwise it returns -1.
func otherProjectArgument(s *clientconfig.Server) int {
	i := slices.Index(s.Args, "--project") + 1
	if s.Place.Project == "" || i == 0 || i == len(s.Args) || !filepath.IsAbs(s.Args[i]) {
		return -1
	}
	named, err := filepath.EvalSymlinks(s.Args[i])
	own, _ := filepath.EvalSymlinks(s.Place.Project) // If this fails, the result is "" and nothing is changed.
	if relative, _ := filepath.Rel(own, named); own == "" || err == nil && filepath.IsLocal(relative) {
		return -1
	}
	return i
}

// setLauncher gives an entry the launcher for its server, and decides whether it can be tried.
func (w *wrapping) setLauncher(entry *wrappedEntry) error {
	cfg, server := entry.adoption.Config, entry.adoption.Server
	var earlier []string
	if original := entry.wrapper.Original; original.IsTalaria() {
		earlier = original.Args
	}
	args := append([]string{"--server", server.Name}, approvalWaitArgs(earlier)...)
	if w.flags.shared {
		args = slices.Insert(args, 0, "--shared")
	}
	l, err := w.cli.launcherFor(cfg, w.machine, entry.wrapper.Place, entry.portable, args...)
	if err != nil {
		return err
	}
	l.toolsets = []string{server.Toolset()}
	if server.MayAsk() {
		l.entry.Timeout = server.Timeout + approval.Lifetime
	}
	// The trial gets the variables that the client is expected to pass on.
	l.trial.Env = map[string]string{}
	for _, name := range append(entry.adoption.Variables, config.ManagedDirVariable) {
		if value := w.cli.getenv(name); value != "" {
			l.trial.Env[name] = value
		}
	}
	entry.Server, entry.launcher, entry.mayTry = server.Name, l, false
	switch {
	case entry.adoption.Unset != nil:
		entry.Notes = append(entry.Notes, "it was not tried, because only the client has "+strings.Join(entry.adoption.Unset, ", "))
	case server.Off != nil && server.Off.Kind == config.OffDisabled:
		entry.Notes = append(entry.Notes, "it is off in Talaria; to use it, run "+w.cli.commandLine(cfg, "tools", "enable", server.Name))
	default:
		entry.mayTry = !w.flags.noVerify && server.Off == nil && entry.wrapper.Original.Own().Off == ""
	}
	return nil
}

// report returns the decisions so far.
func (w *wrapping) report(client clientconfig.Client) wrapReport {
	r := wrapReport{Client: client, Imported: w.imported, Wrapped: w.remaining(), Left: []clientEntry{}}
	counted := map[string]toolCost{} // by name, since a project's entry takes the place of the user's
	for _, entry := range w.entries {
		if entry.left != "" {
			left := newClientEntry(entry.wrapper.Original)
			left.Reason = w.cli.redactor.String(entry.left)
			r.Left = append(r.Left, left)
		} else if !entry.wrapper.Original.InOtherProject {
			counted[entry.Name] = entry.toolCost
		}
	}
	for _, cost := range counted {
		r.Tools += cost.Tools
		r.Tokens += cost.Tokens
	}
	return r
}
