package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

type connectFlags struct {
	name, scope, attach                 string
	replace, undo, print, yes, noVerify bool
	offersReplace                       bool // ask about --replace, since the command line did not decide it
}

// A connectReport is the result of talaria connect, and its JSON.
type connectReport struct {
	Client   clientconfig.Client `json:"client"`
	File     string              `json:"file"`
	Entry    clientconfig.Launch `json:"entry"`
	Changed  bool                `json:"changed"`
	Verified bool                `json:"verified"`
	Tools    int                 `json:"tools"`
	Removed  []clientEntry       `json:"removed"` // the client's entries that Talaria replaces
	Left     []clientEntry       `json:"left"`    // the client's entries that still bypass Talaria
}

// A clientEntry is a server in the client's own config.
type clientEntry struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Reason string `json:"reason,omitempty"` // why it is left
	Off    string `json:"off,omitempty"`    // why the client does not run it

	source *clientconfig.Server
}

func (c *cli) connectCommand() *cobra.Command {
	var flags connectFlags
	cmd := &cobra.Command{
		Use:       "connect CLIENT",
		Short:     "Add Talaria to an MCP client's config",
		Long:      "CLIENT is one of " + strings.Join(clientNames(), ", ") + ".",
		Example:   "  talaria connect cursor --replace\n  talaria connect cursor --undo\n  talaria connect codex --attach http://127.0.0.1:8080/mcp",
		Args:      exactArgs("CLIENT"),
		ValidArgs: clientNames(),
	}
	cmd.RunE = runE(func(ctx context.Context, args []string) error {
		client, ok := clientconfig.Named(args[0])
		if !ok {
			return usageErrorf("%q is not one of %s%s", args[0], strings.Join(clientNames(), ", "), didYouMean(config.Suggest(args[0], clientNames())))
		}
		if err := cmp.Or(checkExclusiveFlags(cmd, "undo", "replace", "print", "attach"), checkExclusiveFlags(cmd, "print", "replace")); err != nil {
			return err
		}
		if scope := clientconfig.ConfigScope(flags.scope); scope != clientconfig.User && scope != clientconfig.Project {
			return usageErrorf("--scope must be user or project")
		}
		if flags.undo {
			return c.disconnect(ctx, client)
		}
		if cmd.Flags().Changed("attach") {
			if _, err := attach.ParseURL(flags.attach); err != nil {
				return exitError{err, exitUsage}
			}
		}
		flags.offersReplace = !cmd.Flags().Changed("replace") && !flags.yes && c.interactive()
		return c.connect(ctx, client, flags)
	})
	f := cmd.Flags()
	f.BoolVar(&flags.replace, "replace", false, "remove the client's entries for the servers that Talaria has")
	f.BoolVar(&flags.undo, "undo", false, "remove Talaria's entry, and restore those that were removed")
	f.BoolVar(&flags.print, "print", false, "print the entry, and change nothing")
	f.StringVar(&flags.attach, "attach", "", "use the running gateway at this `URL`")
	f.StringVar(&flags.scope, "scope", string(clientconfig.User), "whose file gets the entry: `user|project`")
	f.StringVar(&flags.name, "name", "talaria", "the entry's `name`")
	f.BoolVarP(&flags.yes, "yes", "y", false, "ask nothing, and copy the variables that servers need from this shell to .env")
	f.BoolVar(&flags.noVerify, "no-verify", false, "don't start the entry first")
	return c.withJSONFlag(cmd)
}

// connect adds an entry that starts Talaria to a client's config. It first checks that the
// entry works, and may remove the client's entries for the servers that Talaria has too.
func (c *cli) connect(ctx context.Context, client clientconfig.Client, flags connectFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	m, err := c.machine()
	if err != nil {
		return err
	}
	place, ok := m.Target(client, clientconfig.ConfigScope(flags.scope))
	if !ok {
		return usageErrorf("%s has no scope %q; use --scope user", client.Title(), flags.scope)
	}
	clientConfig := m.Read(client)
	var earlier []string // the arguments of the entry that is overwritten, if there is one
	for _, s := range clientConfig.Servers {
		if s.Name != flags.name || s.Place.Path != place.Path || s.Place.ConfigScope != place.ConfigScope {
			continue
		}
		earlier = s.Args
		if !s.IsTalaria() && !flags.print {
			return fmt.Errorf("%s has another server named %q; choose a name with --name", place.Path, s.Name)
		}
	}
	l, err := c.newLauncher(cfg, m, client, flags, earlier)
	if err != nil {
		return err
	}
	report := connectReport{Client: client, File: place.Path, Entry: l.entry, Removed: []clientEntry{}, Left: []clientEntry{}}
	if flags.print {
		return c.printSnippet(place, flags.name, report)
	}
	for _, problem := range clientConfig.Problems {
		c.eprintf("warning: %v", problem)
	}
	if reason := clientConfig.Forbids(place, flags.name, l.entry); reason != "" {
		return fmt.Errorf("%s would not run %q: %s; change that first", client.Title(), flags.name, reason)
	}
	if _, err := clientconfig.Open(place.Path); err != nil {
		return fmt.Errorf("%w; --print gives the entry to add by hand", err)
	}
	if flags.attach == "" {
		c.printHintIfNoServers(cfg)
	}
	if cfg, err = c.saveShellVariables(ctx, cfg, l, flags); err != nil {
		return err
	}
	if !flags.noVerify {
		if report.Tools, err = c.verify(ctx, cfg, l); err != nil {
			return fmt.Errorf("%s was not changed, because the entry does not work: %w", place.Path, err)
		}
		report.Verified = true
	}

	served, left, err := partitionEntries(cfg, clientConfig, place, flags.name, l)
	if err != nil {
		return err
	}
	change := setup.ConnectRequest{Place: place, Name: flags.name, Launch: l.entry}
	if flags.replace, err = c.offerReplace(ctx, served, flags); err != nil {
		return err
	}
	for _, entry := range served {
		if flags.replace {
			change.Remove = append(change.Remove, entry.source)
			report.Removed = append(report.Removed, entry)
		} else {
			entry.Reason = "Talaria has it too; --replace removes this entry"
			left = append(left, entry)
		}
	}
	report.Left = append(report.Left, left...)
	if report.Changed, err = setup.Connect(ctx, cfg.Home, change); err != nil {
		return err
	}
	return c.printConnected(cfg, flags.name, report)
}

// printSnippet implements --print: it prints the entry in the format of the client's file.
func (c *cli) printSnippet(place clientconfig.Place, name string, report connectReport) error {
	if c.json {
		return c.printJSON(report)
	}
	snippet, err := clientconfig.Snippet(place, name, report.Entry)
	if err == nil {
		c.eprintf("For %s:", place.Path)
		c.printf("%s", strings.TrimSpace(snippet))
	}
	return err
}

// partitionEntries divides the client's entries into those that Talaria can replace, and those that
// must be left, each with its reason. The entry that runs Talaria is in neither.
func partitionEntries(cfg *config.Config, clientConfig *clientconfig.Config, place clientconfig.Place, name string, l *launcher) (served, left []clientEntry, err error) {
	e, err := setup.Preview(cfg)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range clientConfig.Servers {
		entry := clientEntry{Name: s.Name, File: s.Place.Path, Off: s.Off, source: s}
		server, obstacle := e.FindReplacement(cfg, s)
		switch {
		case s.Name == name && s.Place.Path == place.Path && s.Place.ConfigScope == place.ConfigScope:
			continue
		case s.IsTalaria():
			entry.Reason = "it starts another Talaria, which may offer other tools"
		case server == nil:
			entry.Reason = obstacle
		case !place.Covers(s.Place):
			entry.Reason = "it is used where the entry in " + place.Path + " is not"
		case server.Off == nil && l.missing[server.Name] != "":
			entry.Reason = l.missing[server.Name]
		default:
			served = append(served, entry)
			continue
		}
		left = append(left, entry)
	}
	return served, left, nil
}

// offerReplace reports whether to remove the client's entries that Talaria can replace. It
// asks the person if the flags did not decide.
func (c *cli) offerReplace(ctx context.Context, served []clientEntry, flags connectFlags) (bool, error) {
	if !flags.offersReplace || len(served) == 0 {
		return flags.replace, nil
	}
	c.eprintf("Talaria has these servers too. While the client keeps its own entries, they bypass Talaria's filters:")
	for _, entry := range served {
		c.eprintf("  %q in %s", entry.Name, entry.File)
	}
	yes, err := c.confirm(ctx, "Remove them? --undo restores them.", true)
	if err != nil && ctx.Err() == nil {
		err = errUnchanged
	}
	return yes, err
}

// printConnected prints what connect changed, and warns about the entries that still bypass
// Talaria.
func (c *cli) printConnected(cfg *config.Config, name string, r connectReport) error {
	for _, entry := range r.Left {
		if entry.Off == "" {
			c.eprintf("warning: %q in %s bypasses Talaria: %s", entry.Name, entry.File, entry.Reason)
		} else {
			c.eprintf("warning: %q in %s bypasses Talaria wherever it is on (%s): %s", entry.Name, entry.File, entry.Off, entry.Reason)
		}
	}
	var shared []string // the project files that already have a note
	for _, entry := range r.Removed {
		if entry.source.Place.ConfigScope == clientconfig.Project && !slices.Contains(shared, entry.File) {
			shared = append(shared, entry.File)
			c.eprintf("note: %s belongs to the project, so other people and clients may miss what was removed from it", entry.File)
		}
	}
	if c.json {
		return c.printJSON(r)
	}
	if r.Verified {
		c.printf("The entry starts from a bare environment, and offers %s.", pluralize(r.Tools, "tool"))
	}
	if !r.Changed {
		c.printf("%s already has %q; nothing changed.", r.File, name)
		return nil
	}
	c.printf("%s now has %q.", r.File, name)
	for _, entry := range r.Removed {
		c.printf("Removed %q from %s.", entry.Name, entry.File)
	}
	undo := []string{"talaria", "connect", string(r.Client), "--undo"}
	if c.home != "" || c.profile != "" {
		undo = append(undo, "--home", cfg.Home.Dir)
	}
	c.eprintf("Restart %s to use it. To go back: %s", r.Client.Title(), setup.CommandLine(undo...))
	return nil
}

// disconnect implements --undo: it removes Talaria's entry and restores those that connect
// removed.
func (c *cli) disconnect(ctx context.Context, client clientconfig.Client) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	done, err := setup.Disconnect(ctx, home, client)
	if err != nil {
		return fmt.Errorf("%w; the removed entries are still saved, so fix that and run this again", err)
	}
	switch {
	case c.json:
		err = c.printJSON(done)
	case len(done.Files) == 0:
		c.printf("There is nothing to undo for %s in %s.", client.Title(), home.Dir)
	default:
		c.printf("Undid the changes to %s.", strings.Join(done.Files, ", "))
		for _, name := range done.Restored {
			c.printf("Restored %q.", name)
		}
	}
	for _, name := range done.Blocked {
		err = errors.Join(err, fmt.Errorf("%q was not restored, because another entry has that name now; rename that one and run this again (the old entry stays in %s)",
			name, setup.UndoLogPath(home, client)))
	}
	return err
}
