package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
)

type logsFlags struct {
	follow bool
	lines  int
}

type logReport struct {
	Time time.Time `json:"time"`
	app.LogLine
	Dropped int `json:"dropped,omitempty"`
}

func (c *cli) logsCommand() *cobra.Command {
	var flags logsFlags
	cmd := c.reporting(&cobra.Command{
		Use:   "logs [SERVER]",
		Short: "Show servers' stderr and Talaria's own log, from all processes on this home",
		Args:  atMostOne, ValidArgsFunction: c.completeServers,
		RunE: run(func(ctx context.Context, args []string) error { return c.logs(ctx, append(args, "")[0], flags) }),
	})
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on printing new lines")
	cmd.Flags().IntVarP(&flags.lines, "lines", "n", 100, "start with the last `N` lines")
	return cmd
}

func (c *cli) logs(ctx context.Context, server string, flags logsFlags) error {
	if flags.lines < 0 {
		return usageErrorf("--lines must be 0 or more")
	}
	home, err := c.findHome()
	if err != nil {
		return err
	}
	// A broken config is a reason to read the log, and a removed server may still be in it.
	var unknown error
	if cfg, err := c.load(); err == nil && server != "" {
		if entry, err := cfg.ResolveServer(server); err == nil {
			server = entry.Name
		} else {
			unknown = err
		}
	}
	reader := logfile.NewReader(app.LogDir(home))
	entries, err := reader.Read()
	if err != nil {
		return fmt.Errorf("reading the log: %w", err)
	}
	var lines []logReport
	found := false
	for _, entry := range slices.Backward(entries) {
		if line, ok := decodeLog(entry, server); ok {
			lines, found = append(lines, line), found || line.Dropped == 0
		}
		if found && len(lines) >= flags.lines {
			break
		}
	}
	if !found && unknown != nil {
		return unknown
	} else if !found && !flags.follow {
		c.say("Nothing has been logged yet.")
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
		if line, ok := decodeLog(entry, server); ok {
			return c.printLog(line)
		}
		return nil
	})
}

// decodeLog reports whether the entry concerns the server, or any if that is "".
func decodeLog(entry logfile.Entry, server string) (line logReport, concerns bool) {
	if err := json.Unmarshal(entry.JSON, &line); err != nil {
		return line, false
	}
	if line.Dropped > 0 { // whose they were is not known
		line.Level, line.Text = "warn", count(line.Dropped, "line")+" came faster than the log could be written, and went unrecorded"
	}
	return line, server == "" || line.Server == server || line.Dropped > 0
}

func (c *cli) printLog(line logReport) error {
	line.Text = c.redactor.String(line.Text) // the config may have called it a secret only since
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
