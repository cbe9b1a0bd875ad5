package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// maxConcurrentTrials is how many wrapped entries are tried at once.
const maxConcurrentTrials = 4

// A wrapReport is the result of talaria connect --wrap, and its JSON.
type wrapReport struct {
	Client   clientconfig.Client `json:"client"`
	Changed  bool                `json:"changed"` // whether a file of the client's was written
	Imported []*setup.Imported   `json:"imported"`
	Wrapped  []*wrappedEntry     `json:"wrapped"`
	Left     []clientEntry       `json:"left"` // the client's entries that still bypass Talaria
	toolCost                     // of the verified entries that the client has in this project
}

// wrap implements --wrap. It changes Talaria's config first, then tries each new entry, and only
// then changes the client's files, so that the client works whichever step fails.
func (c *cli) wrap(ctx context.Context, client clientconfig.Client, flags connectFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	m, err := c.machine()
	if err != nil {
		return err
	}
	w := &wrapping{cli: c, flags: flags, machine: m, client: m.ReadMerged(client)}
	for _, problem := range w.client.Problems {
		c.eprintf("warning: %v", problem)
	}
	w.selectEntries(ctx)
	if len(w.entries) == 0 && slices.ContainsFunc(w.client.Servers, (*clientconfig.Server).IsTalaria) {
		return fmt.Errorf("%s has only Talaria's own entry, so there is no server to wrap; if --replace removed the others, restore them first with: %s",
			client.Title(), c.commandLine(cfg, "connect", string(client), "--undo"))
	} else if len(w.entries) == 0 {
		return fmt.Errorf("found no server in %s's files to wrap; to give it Talaria's servers, run: %s", client.Title(), c.commandLine(cfg, "connect", string(client)))
	}

	// Plan on a copy of the config in memory first, to show what would change.
	options := setup.WrapOptions{ImportOptions: setup.ImportOptions{KeepBoth: flags.keepBoth}, PassEnv: flags.passEnv}
	common := proc.SafeEnv(c.environ, nil)
	options.Environ = slices.DeleteFunc(slices.Clone(c.environ), func(pair string) bool { return slices.Contains(common, pair) })
	draft, err := setup.Preview(cfg)
	if err != nil {
		return err
	}
	if err := w.plan(draft, options); err != nil {
		return err
	}
	if flags.print {
		return c.printWrapPlan(cfg, w, client)
	}
	if err := c.confirmWrap(ctx, cfg, w, draft); err != nil {
		return err
	}
	if draft.Changed() {
		options.OAuth = c.findOAuth(ctx, w.imported)
		if err := setup.Edit(ctx, cfg, func(e *setup.Editor) error { return w.plan(e, options) }); err != nil {
			return err
		}
		cfg, err = c.loadConfig()
		if err != nil {
			return err
		}
	}
	if err := c.tryWrapped(ctx, w.remaining()); err != nil {
		return err
	}
	w.leaveMerged()

	report := w.report(client)
	var edits []setup.FileEdit
	for _, entry := range report.Wrapped {
		if entry.Changed {
			edits = append(edits, entry.edit())
		}
	}
	report.Changed, err = setup.Connect(ctx, cfg.Home, client, edits)
	if err != nil {
		return fmt.Errorf("%w; run this again, or take back what was changed with: %s", err, c.commandLine(cfg, "connect", string(client), "--undo"))
	}
	return c.printWrapped(cfg, report)
}

// previewWrap shows what would be written to Talaria's config. It returns how many servers would be imported, and
// how many of the client's entries would change.
func (c *cli) previewWrap(cfg *config.Config, w *wrapping) (imports, changes int) {
	added := slices.DeleteFunc(slices.Clone(w.imported), func(row *setup.Imported) bool { return row.Action == setup.Skip })
	if !c.json {
		c.printImports(added)
	}
	if len(added) > 0 {
		c.printImportCaveats(cfg, nil)
	}
	for _, entry := range w.remaining() {
		for _, setting := range entry.Settings {
			c.eprintf("%s%s: %s", entry.Server, entry.projectSuffix(), setting)
		}
		if entry.Changed {
			changes++
		}
	}
	return len(added), changes
}

// confirmWrap shows what would change, and asks for consent. Without a terminal, only importing a
// server needs --yes, since that makes Talaria run a program from someone else's file.
func (c *cli) confirmWrap(ctx context.Context, cfg *config.Config, w *wrapping, draft *setup.Editor) error {
	imports, changes := c.previewWrap(cfg, w)
	if imports == 0 && (changes == 0 || !c.interactive()) {
		return nil
	}
	question := fmt.Sprintf("Write this to %s, and start and wrap %s?", cfg.Path, pluralize(changes, "server"))
	if !draft.Changed() {
		question = fmt.Sprintf("Start and wrap %s?", pluralize(changes, "server"))
	}
	return c.requireConsent(ctx, w.flags.yes, question, true)
}

// tryWrapped leaves each entry that does not work, and measures the tools of the others.
func (c *cli) tryWrapped(ctx context.Context, entries []*wrappedEntry) error {
	var running sync.WaitGroup
	slots := make(chan struct{}, maxConcurrentTrials)
	for _, entry := range entries {
		server := entry.adoption.Server
		if server == nil || server.Off != nil && entry.adoption.Unset == nil {
			continue
		}
		if status := c.signInStatus(ctx, entry.adoption.Config, server); status != nil && status.Needed {
			entry.fail(c.signInReason(entry))
			continue
		}
		if entry.launcher == nil || !entry.mayTry {
			continue
		}
		c.eprintf("Trying %q%s through Talaria...", entry.Name, entry.projectSuffix())
		slots <- struct{}{}
		running.Go(func() {
			c.tryEntry(ctx, entry)
			<-slots
		})
	}
	running.Wait()
	return ctx.Err()
}

// tryEntry starts one wrapped entry's server, and then the entry itself.
func (c *cli) tryEntry(ctx context.Context, entry *wrappedEntry) {
	// The entry alone would prove too little, because it can answer from the server's cached list.
	report, err := entry.launcher.listServers(ctx)
	if err != nil {
		entry.fail("Talaria does not start: " + err.Error())
		return
	}
	for _, state := range report.Servers {
		switch {
		case state.State == string(upstream.NeedsSignIn):
			entry.fail(c.signInReason(entry))
			return
		case state.failed():
			reason := "it does not start through Talaria: " + state.Reason
			if entry.adoption.Server.Connection.Transport == config.Stdio {
				reason += "; if it needs a variable from the client's environment, name it with --pass-env"
			}
			entry.fail(reason)
			return
		case state.Hidden > 0:
			entry.Notes = append(entry.Notes, fmt.Sprintf("Talaria hides %s; talaria tools list --all says why", pluralize(state.Hidden, "tool")))
		}
	}
	tools, err := entry.launcher.listTools(ctx)
	if err != nil {
		entry.fail("it does not work through Talaria: " + err.Error())
		return
	}
	entry.Verified, entry.toolCost = true, costOf(tools)
}

// signInReason says how to sign in to an entry's server. Talaria can't use the client's own tokens.
func (c *cli) signInReason(entry *wrappedEntry) string {
	args := []string{"mcp", "login", entry.Server}
	if project := entry.adoption.Server.Project; project != "" {
		args = append(args, "--project", project)
	}
	return "Talaria needs its own sign-in; run " + c.commandLine(entry.adoption.Config, args...) + ", and then this command again"
}

// printWrapPlan implements --wrap --print.
func (c *cli) printWrapPlan(cfg *config.Config, w *wrapping, client clientconfig.Client) error {
	report := w.report(client)
	c.printLeft(report.Left)
	if c.json {
		return c.printJSON(report)
	}
	c.onStderr(func() { c.previewWrap(cfg, w) })
	for _, entry := range report.Wrapped {
		snippet, err := entry.wrapper.Snippet()
		if err != nil {
			return err
		}
		c.eprintf("For %s:", entry.File)
		c.printf("%s", strings.TrimSpace(snippet))
	}
	return nil
}

// printWrapped prints what --wrap changed, and warns about the entries that still bypass Talaria.
func (c *cli) printWrapped(cfg *config.Config, r wrapReport) error {
	var tracked []string // the files that already have a note
	for _, entry := range r.Wrapped {
		if !c.json {
			c.printf("%s.", entry.summary())
		}
		for _, note := range entry.Notes {
			c.eprintf("note: %q: %s", entry.Name, c.redactor.String(note))
		}
		if entry.portable && entry.Changed && !slices.Contains(tracked, entry.File) {
			tracked = append(tracked, entry.File)
			c.printPortableNote(cfg, entry.File)
		}
	}
	c.printLeft(r.Left)
	c.warnAtToolLimit(r.Client, r.Tools)
	if c.json {
		return c.printJSON(r)
	}
	if r.Tools > 0 {
		c.printf("Through Talaria, %s is offered %s.", r.Client.Title(), r.toolCost)
	}
	if !r.Changed {
		c.printf("%s's files are as they were; nothing changed.", r.Client.Title())
		return nil
	}
	c.printRestartHint(cfg, r.Client)
	return nil
}

// projectSuffix returns the text that tells a project's entry from others of its name.
func (e *wrappedEntry) projectSuffix() string {
	if e.Project == "" {
		return ""
	}
	return " of " + e.Project
}

// summary returns the line that reports the entry.
func (e *wrappedEntry) summary() string {
	verb := "Wrapped"
	if !e.Changed {
		verb = "Already wrapped"
	}
	text := fmt.Sprintf("%s %q in %s", verb, e.Name, e.File)
	if e.Overrides != "" {
		text += ", which overrides " + e.Overrides + " for you alone"
	} else if e.Scope == clientconfig.Local {
		text += ", for " + e.Project
	}
	if e.Server != e.Name {
		text += fmt.Sprintf(", as Talaria's %q", e.Server)
	}
	if e.Verified {
		text += fmt.Sprintf(": %s", e.toolCost)
	}
	return text
}
