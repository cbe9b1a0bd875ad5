package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/cli/checklist"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// A trial is a server's new entry, which mcp add and mcp install try before they save it.
// The steps are [cli.tryServer], [cli.reviewTools] and [cli.saveServer], and each fills in more fields.
type trial struct {
	cfg  *config.Config
	edit app.ServerEdit

	server  *config.Server    // the entry in the draft config
	listing *registry.Listing // nil unless the server connected
	failure error             // why it did not connect
	choices []setup.Choice    // what the person chose in the checklist
	saved   *serverReport     // nil until the entry is saved
}

// A trialReport is the JSON of mcp add, and part of that of mcp install.
type trialReport struct {
	Written   bool   `json:"written"`
	Connected bool   `json:"connected"`
	Error     string `json:"error,omitempty"`
	*serverReport
}

func (c *cli) describeTrial(t *trial) trialReport {
	report := trialReport{Written: t.saved != nil, Connected: t.listing != nil, serverReport: t.saved}
	if t.failure != nil {
		report.Error = c.redactor.String(t.failure.Error())
	}
	return report
}

// tryServer applies the edit to a draft config and, if probe is set, signs in to the server and
// lists its tools. If the server fails, that is stored in t.failure and is not an error.
func (c *cli) tryServer(ctx context.Context, t *trial, probe bool) error {
	draft, err := t.edit.Draft(t.cfg)
	if err != nil {
		return err
	}
	c.redactor.Add(draft.Secrets...)
	t.server = draft.Server(t.edit.Name)
	if t.server == nil {
		return usageErrorf("%q can't be a server's name", t.edit.Name)
	}
	t.listing, t.failure = nil, nil
	off := t.server.Off
	switch {
	case !probe:
	case off != nil && off.Kind == config.OffInvalid:
		t.failure = fmt.Errorf("server %q can't be started: %s", t.edit.Name, off.Reason)
	case off == nil && c.signInFirst(ctx, draft, t):
		listings, failures, err := c.fetchListings(ctx, draft, []*config.Server{t.server})
		t.listing, t.failure = listings[t.edit.Name], errors.Join(failures...)
		return err
	}
	return ctx.Err()
}

// signInFirst signs in to the server if that is needed and a person is there to do it. It
// reports whether the server can connect now.
func (c *cli) signInFirst(ctx context.Context, draft *config.Config, t *trial) bool {
	status := c.signInStatus(ctx, draft, t.server)
	if status == nil || !status.Needed {
		return true
	} else if !c.mayOpenBrowser(draft) {
		return false
	}
	if _, err := c.signIn(ctx, draft, t.server, loginFlags{}); err != nil {
		t.failure = fmt.Errorf("can't sign in to %q: %w", t.edit.Name, err)
	}
	return t.failure == nil
}

// reviewTools shows the tools of a server that connected and, if ask is set, lets the person choose
// among them.
func (c *cli) reviewTools(ctx context.Context, t *trial, ask bool) error {
	if t.listing == nil {
		return nil
	}
	selection := setup.SelectionOf(t.server, t.listing)
	var off, held []string
	for _, tool := range selection.Tools {
		if !tool.On {
			off = append(off, tool.Name)
		} else if tool.Held != "" {
			held = append(held, tool.Name)
		}
	}
	c.printf("Connected to %q: %s, %d on.", t.edit.Name, pluralize(len(selection.Tools), "tool"), len(selection.Tools)-len(off)-len(held))
	if len(off) > 0 {
		c.printf("  Off: %s", redact.OneLine(strings.Join(off, ", "), 400))
	}
	if len(held) > 0 {
		c.printf("  Held: %s", redact.OneLine(strings.Join(held, ", "), 400))
	}
	c.printListingWarnings(t.server, t.listing)
	for ask && len(selection.Tools) > 0 && !slices.Contains(c.environ, "TERM=dumb") {
		answer, err := c.ask(ctx, "Save it with these tools? [Y/n/select] ")
		yes, known := form.ParseYesNo(answer)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil || known && !yes:
			return errUnchanged
		case yes || answer == "":
			return nil
		case strings.HasPrefix("select", strings.ToLower(answer)):
			t.choices, err = checklist.Run(ctx, checklist.Terminal{In: c.stdin, Out: c.stderr, Environ: c.environ}, nil, selection)
			if !errors.Is(err, checklist.ErrCancelled) {
				return err
			}
		}
	}
	return nil
}

// printListingWarnings prints where a server's entry does not fit its listing, such as a filter that names no tool.
func (c *cli) printListingWarnings(server *config.Server, listing *registry.Listing) {
	for _, n := range registry.Build([]registry.Source{{Config: server, Listing: listing}}, nil, 0).Notices {
		if n.Level >= slog.LevelWarn {
			c.eprintf("warning: %s", n.Message)
		}
	}
}

// saveServer saves the entry and the chosen tools in one edit, so that no other tool is offered even
// briefly. It then pins the listing that the person saw.
func (c *cli) saveServer(ctx context.Context, t *trial, enabled bool) error {
	var outcomes []setup.Outcome
	err := t.edit.Save(ctx, t.cfg, func(e *setup.Editor) error {
		for _, choice := range t.choices {
			outcome, err := e.Choose(choice, t.listing)
			if err != nil {
				return err
			}
			outcomes = append(outcomes, outcome)
		}
		if !enabled {
			return e.SetKey(t.edit.Name, "enabled", false)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		c.printOutcome(outcome)
	}
	c.printf("Saved %q in %s.", t.edit.Name, t.cfg.Path)
	c.noteSavedEntry(t)
	if t.edit.Project == "" && t.cfg.UsedByHermes() {
		c.eprintf("note: Hermes uses this config, and will see the server too")
	}
	saved, err := t.edit.Preview(t.cfg)
	if err != nil {
		return err
	}
	cfg, err := saved.Config()
	if err != nil {
		return err
	}
	if err := t.edit.Pin(ctx, cfg, t.listing); err != nil {
		c.warnPinsKept(t.edit.Name, err)
	} else if t.edit.Replaced {
		c.eprintf("note: it replaces another server, whose pins and approvals are forgotten")
	}
	t.cfg = cfg
	server := cfg.Server(t.edit.Name)
	if server == nil {
		return fmt.Errorf("another command has just removed %q", t.edit.Name)
	}
	t.saved = new(c.describeWithSignIn(ctx, cfg, server))
	if server.Connection.OAuth.On && t.saved.OAuth.Needed {
		c.eprintf("It signs in with OAuth. Next: %s", oauth.Command("login", t.edit.Name))
	}
	c.printProblems(cfg, func(s *config.Server) bool { return s.Name == t.edit.Name })
	if enabled && server.Off != nil && server.Off.Kind != config.OffInvalid {
		c.eprintf("note: it is off: %s", server.Off.Reason)
	}
	return nil
}

// noteSavedEntry says, for a config with projects, which entry was saved, and whether the project
// that the command runs in does without it.
func (c *cli) noteSavedEntry(t *trial) {
	if t.edit.Project == "" && len(t.cfg.Projects) == 0 {
		return
	}
	c.eprintf("note: that is %s", setup.DescribeEntry(t.edit.Project))
	cfg, err := c.loadConfig()
	if err != nil {
		return // The caller reads the files again, and reports the error.
	}
	switch server := cfg.Server(t.edit.Name); {
	case server == nil:
	case server.Project != t.edit.Project:
		c.eprintf("note: the project %s has its own server of that name", cfg.Project)
	case server.NotChosenLine != 0:
		c.eprintf("note: it is not in the toolsets of the project %s; to add it, run: talaria tools enable %s", cfg.Project, server.Name)
	case server.Project != "" && cfg.GeneralServer(server.Name) != nil:
		c.eprintf("note: here it replaces the general server of that name; talaria check names any restriction that it lacks")
	}
}
