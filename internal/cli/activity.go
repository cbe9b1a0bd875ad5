package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
)

type activityFlags struct {
	activity.Filter
	lines           int
	follow, summary bool
}

func (c *cli) activityCommand() *cobra.Command {
	var flags activityFlags
	cmd := &cobra.Command{
		Use:     "activity",
		Short:   "Show past calls, from all processes on this home",
		Example: "  talaria activity --server github --outcome error,failed --since 2h\n  talaria activity -f --json\n  talaria activity --summary --since 7d",
		Args:    exactArgs(),
	}
	cmd.RunE = runE(func(ctx context.Context, _ []string) error {
		if err := checkExclusiveFlags(cmd, "summary", "follow", "lines"); err != nil {
			return err
		}
		return c.showActivity(ctx, flags)
	})
	cmd.AddCommand(c.activityShowCommand())
	cmd.Flags().StringVar(&flags.Server, "server", "", "only calls to the server of this `name`")
	cmd.Flags().StringVar(&flags.Tool, "tool", "", "only tools that fit this `glob`, such as delete_*, github:* or mcp_github_get_issue")
	cmd.Flags().StringVar(&flags.Caller, "caller", "", "only calls by the caller of this `name`")
	cmd.Flags().StringVar(&flags.ScriptID, "script", "", "only calls by the script whose record has this `id`")
	cmd.Flags().StringSliceVar(&flags.Outcomes, "outcome", nil, "only these `outcomes`: "+outcomeNames())
	addSinceFlag(cmd, "calls", &flags.Since)
	cmd.Flags().IntVarP(&flags.lines, "lines", "n", 100, "start with the last `N` calls")
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on printing new calls")
	cmd.Flags().BoolVar(&flags.summary, "summary", false, "add up the calls by tool, and name the offered tools that were not used")
	_ = cmd.RegisterFlagCompletionFunc("server", c.completeServers)
	return c.withJSONFlag(cmd)
}

func outcomeNames() string {
	var names []string
	for _, outcome := range activity.Outcomes() {
		names = append(names, string(outcome))
	}
	return strings.Join(names, ", ")
}

// showActivity prints the last calls that match the flags and, with --follow, new ones as they
// are recorded.
func (c *cli) showActivity(ctx context.Context, flags activityFlags) error {
	if flags.lines < 0 {
		return usageErrorf("--lines must be 0 or more")
	}
	for _, outcome := range flags.Outcomes {
		if !slices.Contains(activity.Outcomes(), activity.Outcome(outcome)) {
			return usageErrorf("there is no outcome %q; choose from %s", outcome, outcomeNames())
		}
	}
	if _, err := c.absoluteFolder(c.project); err != nil {
		return err
	}
	home, err := c.findHome()
	if err != nil {
		return err
	}
	reader := logfile.NewReader(activity.Dir(home))
	entries, err := reader.Read()
	if err != nil {
		return fmt.Errorf("reading the activity log: %w", err)
	}
	if flags.Server != "" {
		flags.Server, err = c.recordedServerName(flags.Server, entries)
		if err != nil {
			return err
		}
		// Other projects may have servers of the same name. A broken config must not hide the log.
		if cfg, err := c.loadConfig(); err == nil && cfg.Server(flags.Server) != nil {
			flags.ServerID = cfg.Server(flags.Server).ID()
		}
	}
	if flags.summary {
		return c.printSummary(ctx, activity.Summarize(entries, flags.Filter))
	}
	var last []logfile.Entry // newest first
	for i := len(entries) - 1; i >= 0 && len(last) < flags.lines; i-- {
		if flags.Wants(entries[i]) {
			last = append(last, entries[i])
		}
	}
	for _, entry := range slices.Backward(last) {
		if err := c.printActivity(entry); err != nil {
			return err
		}
	}
	if !flags.follow {
		if last == nil && flags.lines > 0 {
			c.eprintf("No such call is on record.")
		}
		return nil
	}
	return reader.Follow(ctx, func(entry logfile.Entry) error {
		if !flags.Wants(entry) {
			return nil
		}
		return c.printActivity(entry)
	})
}

// recordedServerName returns the name under which the calls to the server that
// --server names are recorded. That server may have left the config since.
func (c *cli) recordedServerName(name string, entries []logfile.Entry) (string, error) {
	isRecorded := func(server string) bool {
		filter := activity.Filter{Server: server}
		return server != "" && slices.ContainsFunc(entries, func(e logfile.Entry) bool { return e.Dropped == 0 && filter.Wants(e) })
	}
	if isRecorded(name) {
		return name, nil
	}
	var unknown error // stays nil if the config is broken, which must not hide the log
	if cfg, err := c.loadConfig(); err == nil {
		server, err := cfg.ResolveServer(name)
		if err == nil {
			return server.Name, nil
		}
		unknown = err
	}
	if removed := strings.TrimPrefix(name, "mcp-"); isRecorded(removed) {
		return removed, nil
	}
	return name, unknown
}

// printActivity prints one record on one line, or a warning if the entry stands for dropped
// records.
func (c *cli) printActivity(entry logfile.Entry) error {
	if entry.Dropped > 0 {
		c.warnAboutDropped(entry.Dropped)
		return nil
	}
	line := redact.PrintableJSON(entry.JSON)
	if !c.json {
		var r activity.Record
		if err := json.Unmarshal(entry.JSON, &r); err != nil {
			return err
		}
		line = describeRecord(r)
	}
	_, err := fmt.Fprintln(c.stdout, line)
	return err
}

// describeRecord returns a record as one line of text.
func describeRecord(r activity.Record) string {
	text := fmt.Sprintf("%s by %s, %d B in, %d B out %s", r.Target(), r.CallerText(), r.ArgumentBytes, r.ResultBytes, r.Arguments)
	var about []string
	for _, fact := range [][2]string{{"id", r.ID}, {"from", r.Client}, {"approved", r.Approval()}, {"result", r.GuardActions()}} {
		if fact[1] != "" {
			about = append(about, fact[0]+" "+fact[1])
		}
	}
	if about != nil {
		text += " [" + strings.Join(about, ", ") + "] " + redact.OneLine(r.Reason, maxListedReason)
	}
	return fmt.Sprintf("%s  %-9s %8.1f ms  %s", r.Time.Local().Format(time.DateTime), r.Outcome, r.Milliseconds, redact.OneLine(text, 0))
}

// maxListedReason limits the characters of a reason in the list. activity show prints all of it.
const maxListedReason = 240

func (c *cli) warnAboutDropped(calls int) {
	c.eprintf("warning: %s came faster than the log could be written, and went unrecorded", pluralize(calls, "call"))
}
