package cli

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

type auditFlags struct {
	actor   string
	actions []string
	since   time.Duration
	lines   int
}

// An auditReport is the JSON of talaria audit.
type auditReport struct {
	Entries []store.AuditEntry `json:"entries"` // oldest first
}

func (c *cli) auditCommand() *cobra.Command {
	var flags auditFlags
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show who changed or allowed what",
		Example: "  talaria audit --since 7d\n  talaria audit --action token-created,token-revoked --json",
		Args:    exactArgs(),
		RunE:    runE(func(ctx context.Context, _ []string) error { return c.showAudit(ctx, flags) }),
	}
	cmd.Flags().StringVar(&flags.actor, "actor", "", "only actors whose name contains this `text`")
	cmd.Flags().StringSliceVar(&flags.actions, "action", nil, "only these `actions`: "+strings.Join(actionNames(), ", "))
	addSinceFlag(cmd, "entries", &flags.since)
	cmd.Flags().IntVarP(&flags.lines, "lines", "n", 100, "show the last `N` entries")
	return c.withJSONFlag(cmd)
}

func actionNames() (names []string) {
	for _, action := range store.Actions() {
		names = append(names, string(action))
	}
	return names
}

func (c *cli) showAudit(ctx context.Context, flags auditFlags) error {
	if flags.lines < 0 {
		return usageErrorf("--lines must be 0 or more")
	}
	for _, action := range flags.actions {
		if !slices.Contains(actionNames(), action) {
			return usageErrorf("--action takes %s, and not %q%s", strings.Join(actionNames(), ", "), action, didYouMean(config.Suggest(action, actionNames())))
		}
	}
	var since time.Time
	if flags.since > 0 {
		since = time.Now().Add(-flags.since)
	}
	return c.withStore(func(s *store.Store) error {
		entries, err := s.AuditEntries(ctx, since)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e store.AuditEntry) bool {
			return !strings.Contains(e.Actor, flags.actor) || flags.actions != nil && !slices.Contains(flags.actions, string(e.Action))
		})
		if len(entries) == 0 && !c.json {
			c.eprintf("No such change is on record.")
		}
		return c.printAudit(entries[max(0, len(entries)-flags.lines):])
	})
}

func (c *cli) printAudit(entries []store.AuditEntry) error {
	if c.json {
		for i := range entries {
			toUTC(&entries[i].Time)
		}
		return c.printJSON(auditReport{entries})
	}
	for _, e := range entries {
		c.printf("%s  %-19s  %s", e.Time.Format(time.DateTime), e.Action, redact.OneLine(e.Subject+" by "+e.Actor+" with "+e.Via+": "+e.Detail, 0))
	}
	return nil
}

// actor returns the person who runs a command, for the audit log. The machine's name tells apart the
// people who share a database.
func (c *cli) actor(cmd *cobra.Command) store.Actor {
	name := c.getenv("USER")
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname() // Without it, the name is still of use.
	return store.Actor{
		Name: cmp.Or(name, "unknown") + "@" + host, Via: cmd.CommandPath(),
		Warn: func(err error) { c.eprintf("warning: %v", err) },
	}
}

// addSinceFlag adds --since, which limits what a command shows by its age.
func addSinceFlag(cmd *cobra.Command, what string, since *time.Duration) {
	cmd.Flags().Func("since", "only "+what+" in the last `time`, such as 90m, 12h or 7d", func(text string) (err error) {
		*since, err = parseDuration(text)
		return err
	})
}
