package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// An approvalsReport is the JSON of approvals list.
type approvalsReport struct {
	Waiting []store.Request `json:"waiting"`
	Always  []store.Grant   `json:"always"`
	// Outdated has the grants for a definition that has changed since. They allow nothing.
	Outdated []store.Grant `json:"outdated"`
}

// A decisionReport is the JSON of approvals allow and approvals deny.
type decisionReport struct {
	ID       string         `json:"id"`
	Decision store.Decision `json:"decision"`
}

// A revokeReport is the JSON of token revoke, with the token's name, and of approvals revoke,
// with the grant's id.
type revokeReport struct {
	Revoked string `json:"revoked"`
}

func (c *cli) approvalsCommand() *cobra.Command {
	var always bool
	allow := c.approvalsSubcommand("allow", "Let a waiting call run", func(ctx context.Context, s *store.Store, id string) error {
		if always {
			return c.decide(ctx, s, id, store.Always)
		}
		return c.decide(ctx, s, id, store.Once)
	})
	allow.Flags().BoolVar(&always, "always", false, "also allow this caller's later calls of the tool, until its definition changes")
	return groupCommand("approvals", "Answer the calls that wait for a person",
		c.withJSONFlag(&cobra.Command{
			Use: "list", Aliases: []string{"ls"},
			Short: "Show the waiting calls, and what is always allowed",
			Args:  exactArgs(),
			RunE:  runE(func(ctx context.Context, _ []string) error { return c.listApprovals(ctx) }),
		}),
		allow,
		c.approvalsSubcommand("deny", "Refuse a waiting call", func(ctx context.Context, s *store.Store, id string) error {
			return c.decide(ctx, s, id, store.Deny)
		}),
		c.approvalsSubcommand("revoke", `Take back an "always"`, c.revokeGrant),
	)
}

// approvalsSubcommand makes a subcommand of approvals that applies act to one ID.
func (c *cli) approvalsSubcommand(verb, short string, act func(context.Context, *store.Store, string) error) *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use: verb + " ID", Short: short, Args: exactArgs("ID"),
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.withStore(func(s *store.Store) error { return act(ctx, s, args[0]) })
		}),
	})
}

// withStore loads the config, and keeps its store open while use runs.
func (c *cli) withStore(use func(*store.Store) error) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	s := app.OpenStore(cfg)
	defer s.Close()
	return use(s)
}

func (c *cli) listApprovals(ctx context.Context) error {
	cfg, projects, err := c.loadWithProjects(cmp.Or(c.project, "."))
	if err != nil {
		return err
	}
	s := app.OpenStore(cfg)
	defer s.Close()
	var report approvalsReport
	report.Waiting, err = s.WaitingRequests(ctx)
	if err != nil {
		return err
	}
	grants, err := s.Grants(ctx)
	if err != nil {
		return err
	}
	var snapshots []*registry.Snapshot
	if len(grants) > 0 {
		for _, view := range append(projects, cfg) {
			snapshots = append(snapshots, app.CachedSnapshot(view))
		}
	}
	if c.json {
		for i := range report.Waiting {
			toUTC(&report.Waiting[i].Created, &report.Waiting[i].Expires)
		}
		for i := range grants {
			toUTC(&grants[i].Created)
		}
	}
	report.Always, report.Outdated = approval.SplitGrants(grants, snapshots...)
	if c.json {
		return c.printJSON(report)
	}
	for _, r := range report.Waiting {
		left := ""
		if r.CallerLeft {
			left = "; its caller left, so an approval covers one retry"
		}
		c.printf("%s  from %s, expires in %v%s\n%s\n", r.ID, approval.Origin(&r), time.Until(r.Expires).Round(time.Second), left, indent(approval.Describe(&r), "  "))
	}
	if len(report.Waiting) == 0 {
		c.eprintf("No call is waiting.")
	} else {
		c.eprintf("Answer with: talaria approvals allow ID [--always], or deny ID")
	}
	c.printGrants("ALWAYS", report.Always)
	if len(report.Outdated) > 0 {
		c.printf("\nThese allow nothing now, because the tool's definition has changed since:")
		c.printGrants("OUTDATED", report.Outdated)
	}
	return nil
}

func (c *cli) printGrants(heading string, grants []store.Grant) {
	if len(grants) == 0 {
		return
	}
	rows := [][]string{{heading, "CALLER", "SINCE", "BY", "DIGEST", "TOOL"}}
	for _, g := range grants {
		digest := fmt.Sprintf("%.*s", guard.ShortDigestLength, g.Digest)
		rows = append(rows, []string{g.ID, g.Principal, g.Created.Format(time.DateOnly), cmp.Or(g.GrantedBy, "-"), digest, g.Server + ":" + g.Tool})
	}
	c.printTable(rows)
}

// decide stores a person's decision on the waiting call with that id.
func (c *cli) decide(ctx context.Context, s *store.Store, id string, decision store.Decision) error {
	decision, note, err := approval.Answer(ctx, s, id, decision)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return fmt.Errorf("no call is waiting as %q: it may have been answered, or have expired; see talaria approvals list", id)
	case err != nil:
		return err
	case decision == store.Deny:
		c.eprintf("Denied.")
	case decision == store.Always:
		c.eprintf("Allowed, now and later. To take that back, see: talaria approvals list")
	default:
		c.eprintf("Allowed once.")
	}
	if note != "" {
		c.eprintf("%s", note)
	}
	return c.printJSONIfRequested(decisionReport{id, decision})
}

func (c *cli) revokeGrant(ctx context.Context, s *store.Store, id string) error {
	err := s.RevokeGrant(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("nothing is always allowed as %q; see talaria approvals list", id)
	} else if err != nil {
		return err
	}
	c.eprintf("Revoked. The tool's next call asks again.")
	return c.printJSONIfRequested(revokeReport{id})
}
