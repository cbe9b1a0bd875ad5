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

// A trial is a server's new entry, tried out before it is saved.
type trial struct {
	cfg  *config.Config
	edit app.ServerEdit

	server  *config.Server
	listing *registry.Listing // nil unless it connected
	failure error             // why it did not
	choices []setup.Choice
	saved   *serverReport
}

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

// try applies the change to a draft, and if probe is set signs in and connects.
func (c *cli) try(ctx context.Context, t *trial, probe bool) error {
	draft, err := t.edit.Draft(t.cfg)
	if err != nil {
		return err
	}
	c.redactor.Add(draft.Secrets...)
	if t.server = draft.Server(t.edit.Name); t.server == nil {
		return usageErrorf("%q can't be a server's name", t.edit.Name)
	}
	t.listing, t.failure = nil, nil
	switch off := t.server.Off; {
	case !probe:
	case off != nil && off.Kind == config.OffInvalid:
		t.failure = fmt.Errorf("server %q can't be started: %s", t.edit.Name, off.Reason)
	case off == nil && c.signInFirst(ctx, draft, t):
		listings, failures, err := c.listingsOf(ctx, draft, []*config.Server{t.server})
		t.listing, t.failure = listings[t.edit.Name], errors.Join(failures...)
		return err
	}
	return ctx.Err()
}

// signInFirst signs in to a new entry if it has to, and reports whether it can connect now.
func (c *cli) signInFirst(ctx context.Context, draft *config.Config, t *trial) bool {
	status := c.signInStatus(ctx, draft, t.server)
	if status == nil || !status.Needed {
		return true
	} else if !c.attended(draft) {
		return false
	}
	if _, err := c.signIn(ctx, draft, t.server, loginFlags{}); err != nil {
		t.failure = fmt.Errorf("can't sign in to %q: %w", t.edit.Name, err)
	}
	return t.failure == nil
}

// review shows what a connected server offers and, if ask is set, lets the person choose.
func (c *cli) review(ctx context.Context, t *trial, ask bool) error {
	if t.listing == nil {
		return nil
	}
	offer := setup.SelectionOf(t.server, t.listing)
	var off, held []string
	for _, tool := range offer.Tools {
		if !tool.On {
			off = append(off, tool.Name)
		} else if tool.Held != "" {
			held = append(held, tool.Name)
		}
	}
	c.print("Connected to %q: %s, %d on.", t.edit.Name, count(len(offer.Tools), "tool"), len(offer.Tools)-len(off)-len(held))
	if len(off) > 0 {
		c.print("  Off: %s", redact.OneLine(strings.Join(off, ", "), 400))
	}
	if len(held) > 0 {
		c.print("  Held: %s", redact.OneLine(strings.Join(held, ", "), 400))
	}
	for _, n := range registry.Build([]registry.Source{{Config: t.server, Listing: t.listing}}, nil, 0).Notices {
		if n.Level >= slog.LevelWarn {
			c.say("warning: %s", n.Message)
		}
	}
	for ask && len(offer.Tools) > 0 && !slices.Contains(c.environ, "TERM=dumb") {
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
			t.choices, err = checklist.Run(ctx, checklist.Terminal{In: c.stdin, Out: c.stderr, Environ: c.environ}, offer)
			if !errors.Is(err, checklist.ErrCancelled) {
				return err
			}
		}
	}
	return nil
}

// keep saves the entry and the chosen tools in one step, so that no other tool is ever offered.
func (c *cli) keep(ctx context.Context, t *trial, enabled bool) error {
	var outcomes []setup.Outcome
	var shared bool
	err := t.edit.Save(ctx, t.cfg, func(e *setup.Editor) error {
		for _, choice := range t.choices {
			outcome, err := e.Choose(choice, t.listing)
			if err != nil {
				return err
			}
			outcomes = append(outcomes, outcome)
		}
		if shared = e.SharedWithHermes(); !enabled {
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
	c.print("Saved %q in %s.", t.edit.Name, t.cfg.Path)
	if shared {
		c.say("note: Hermes uses this config, and will see the server too")
	}
	cfg, err := c.load()
	if err != nil {
		return err
	}
	if err := t.edit.Pin(ctx, cfg, t.listing); err != nil {
		c.warnPinsKept(t.edit.Name, err)
	} else if t.edit.Replaced {
		c.say("note: it replaces another server, whose pins and approvals are forgotten")
	}
	t.cfg = cfg
	server := cfg.Server(t.edit.Name)
	if server == nil {
		return fmt.Errorf("another command has just removed %q", t.edit.Name)
	}
	t.saved = new(c.describeWithSignIn(ctx, cfg, server))
	if server.Connection.OAuth.On && t.saved.OAuth.Needed {
		c.say("It signs in with OAuth. Next: %s", oauth.Command("login", t.edit.Name))
	}
	c.sayProblems(cfg, func(s *config.Server) bool { return s.Name == t.edit.Name })
	if enabled && server.Off != nil && server.Off.Kind != config.OffInvalid {
		c.say("note: it is off: %s", server.Off.Reason)
	}
	return nil
}
