package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
)

type logsFlags struct {
	follow bool
	lines  int
}

func (c *cli) logsCommand() *cobra.Command {
	var flags logsFlags
	cmd := c.withJSONFlag(&cobra.Command{
		Use:   "logs [SERVER]",
		Short: "Show servers' stderr and Talaria's log, from all processes on this home",
		Args:  atMostOneArg, ValidArgsFunction: c.completeServers,
		RunE: runE(func(ctx context.Context, args []string) error { return c.logs(ctx, firstOrEmpty(args), flags) }),
	})
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on printing new lines")
	cmd.Flags().IntVarP(&flags.lines, "lines", "n", 100, "start with the last `N` lines")
	return cmd
}

// logs prints the last lines about one server, or about all if server is "". With --follow it
// then prints new ones.
func (c *cli) logs(ctx context.Context, server string, flags logsFlags) error {
	if flags.lines < 0 {
		return usageErrorf("--lines must be 0 or more")
	}
	home, err := c.findHome()
	if err != nil {
		return err
	}
	// The log must be readable while the config is broken, and a removed server may still
	// be in it. So an unknown server is an error only if it has no lines.
	var unknown error
	if cfg, err := c.loadConfig(); err == nil && server != "" {
		if entry, err := cfg.ResolveServer(server); err == nil {
			server = entry.Name
		} else {
			unknown = err
		}
	}
	reader := logfile.NewReader(activity.LogDir(home))
	entries, err := reader.Read()
	if err != nil {
		return fmt.Errorf("reading the log: %w", err)
	}
	var lines []activity.TimedLine // newest first
	found := false                 // whether there is a real line, and not just a notice of dropped ones
	for _, entry := range slices.Backward(entries) {
		if line, ok := activity.DecodeLine(entry, server); ok {
			lines = append(lines, line)
			found = found || line.Dropped == 0
		}
		if found && len(lines) >= flags.lines {
			break
		}
	}
	if !found && unknown != nil {
		return unknown
	} else if !found && !flags.follow {
		c.eprintf("Nothing has been logged yet.")
	}
	for _, line := range slices.Backward(lines[:min(len(lines), flags.lines)]) {
		if err := c.printLog(line); err != nil {
			return err
		}
	}
	if !flags.follow {
		return nil
	}
	return reader.Follow(ctx, func(entry logfile.Entry) error {
		if line, ok := activity.DecodeLine(entry, server); ok {
			return c.printLog(line)
		}
		return nil
	})
}

func (c *cli) printLog(line activity.TimedLine) error {
	line.Text = c.redactor.String(line.Text) // A secret may have been added to the config after the line was logged.
	var text string
	if c.json {
		encoded, err := json.Marshal(line)
		if err != nil {
			return err
		}
		text = redact.PrintableJSON(encoded)
	} else {
		source := line.Server + " |"
		if line.Level != "" {
			source = strings.TrimSpace(line.Server+" talaria") + " " + line.Level + ":"
		}
		text = fmt.Sprintf("%s [%d] %s %s", line.Time.Local().Format("2006-01-02 15:04:05.000"), line.PID, source, line.Text)
		text = strings.ReplaceAll(redact.Printable(text), "\n", `\n`)
	}
	_, err := fmt.Fprintln(c.stdout, text)
	return err
}
