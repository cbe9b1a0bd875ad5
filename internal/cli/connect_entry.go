package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// A connectReport is the result of talaria connect without --wrap, and its JSON.
type connectReport struct {
	Client   clientconfig.Client `json:"client"`
	File     string              `json:"file"`
	Entry    clientconfig.Launch `json:"entry"`
	Changed  bool                `json:"changed"`
	Verified bool                `json:"verified"`
	toolCost
	Removed []clientEntry `json:"removed"` // the client's entries that Talaria replaces
	Left    []clientEntry `json:"left"`    // the client's entries that still bypass Talaria
}

// connect adds one entry for all of Talaria's servers to a client's config. It first checks that the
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
	portable := place.IsTracked(ctx)
	if override, ok := clientConfig.PrivateOverride(place); ok && portable && !flags.editTracked {
		place, portable = override, false
	}
	earlier, err := earlierArguments(clientConfig, place, flags)
	if err != nil {
		return err
	}
	l, err := c.newLauncher(cfg, m, place, portable, flags, earlier)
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
	edits := []setup.FileEdit{{Path: place.Path, Apply: func(f *clientconfig.File) error { return f.Set(place, flags.name, l.entry) }}}
	if _, err := edits[0].Try(); err != nil {
		return fmt.Errorf("%w; --print gives the entry to add by hand", err)
	}
	if !l.remote {
		c.printHintIfNoServers(cfg)
	}
	cfg, err = c.saveShellVariables(ctx, cfg, l, flags)
	if err != nil {
		return err
	}
	if !flags.noVerify {
		report.toolCost, err = c.verify(ctx, cfg, l)
		if err != nil {
			return fmt.Errorf("%s was not changed, because the entry does not work: %w", place.Path, err)
		}
		report.Verified = true
	}

	served, left, err := partitionEntries(ctx, cfg, clientConfig, place, flags, l)
	if err != nil {
		return err
	}
	flags.replace, err = c.offerReplace(ctx, served, flags)
	if err != nil {
		return err
	}
	for _, entry := range served {
		if flags.replace {
			edits = append(edits, setup.FileEdit{Path: entry.File, Apply: func(f *clientconfig.File) error { return f.Remove(entry.source) }})
			report.Removed = append(report.Removed, entry)
		} else {
			entry.Reason = "Talaria has it too; --replace removes this entry"
			left = append(left, entry)
		}
	}
	report.Left = append(report.Left, left...)
	report.Changed, err = setup.Connect(ctx, cfg.Home, client, edits)
	if err != nil {
		return err
	}
	if portable && l.entry.URL == "" {
		c.printPortableNote(cfg, place.Path)
	}
	return c.printConnected(cfg, flags.name, report)
}

// isEntry reports whether s is the entry of that name at place.
func isEntry(s *clientconfig.Server, place clientconfig.Place, name string) bool {
	return s.Name == name && s.Place.Path == place.Path && slices.Equal(s.Place.Keys, place.Keys)
}

// earlierArguments returns the arguments of the entry that connect overwrites, if there is one. It
// fails if that entry is not one that connect writes.
func earlierArguments(clientConfig *clientconfig.Config, place clientconfig.Place, flags connectFlags) ([]string, error) {
	for _, s := range clientConfig.Servers {
		if !isEntry(s, place, flags.name) {
			continue
		}
		ours := s.IsTalaria() && s.WrappedServer() == "" || s.URL != "" && s.URL == flags.url
		if !ours && !flags.print {
			return nil, fmt.Errorf("%s has another server named %q; choose a name with --name", place.Path, s.Name)
		}
		return s.Args, nil
	}
	return nil, nil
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

// printConnected prints what connect changed, and warns about the entries that still bypass
// Talaria.
func (c *cli) printConnected(cfg *config.Config, name string, r connectReport) error {
	c.printLeft(r.Left)
	var shared []string // the project files that already have a note
	for _, entry := range r.Removed {
		if entry.source.Place.ConfigScope == clientconfig.Project && !slices.Contains(shared, entry.File) {
			shared = append(shared, entry.File)
			c.eprintf("note: %s belongs to the project, so other people and clients may miss what was removed from it", entry.File)
		}
	}
	if r.Entry.TokenVariable != "" {
		c.eprintf("note: the token is not written to %s; %s must have %s in its environment", r.File, r.Client.Title(), r.Entry.TokenVariable)
	}
	c.warnAtToolLimit(r.Client, r.Tools)
	if c.json {
		return c.printJSON(r)
	}
	if r.Verified && r.Entry.URL != "" {
		c.printf("The gateway answers, and offers %s.", r.toolCost)
	} else if r.Verified {
		c.printf("The entry starts from a bare environment, and offers %s.", r.toolCost)
	}
	if !r.Changed {
		c.printf("%s already has %q; nothing changed.", r.File, name)
		return nil
	}
	c.printf("%s now has %q.", r.File, name)
	for _, entry := range r.Removed {
		c.printf("Removed %q from %s.", entry.Name, entry.File)
	}
	c.printRestartHint(cfg, r.Client)
	return nil
}
