package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// viewFlags are the flags of talaria serve that decide what its clients are offered.
type viewFlags struct {
	toolsetFlags
	toolSearch      bool
	readOnlyCall    bool
	scripts         bool
	maxInstructions int
	server          string
	approvalWait    time.Duration
}

// viewFlagNames returns the names of the flags that [cli.addViewFlags] adds.
func viewFlagNames() []string {
	return []string{"toolsets", "max-name", "max-instructions", "tool-search", "read-only-call", "scripts", "server", "approval-wait"}
}

func (c *cli) addViewFlags(cmd *cobra.Command, flags *viewFlags) {
	c.addToolsetFlags(cmd, &flags.toolsetFlags)
	cmd.Flags().BoolVar(&flags.toolSearch, "tool-search", false, "offer just three tools, by which a model finds, reads and calls the others")
	cmd.Flags().BoolVar(&flags.readOnlyCall, "read-only-call", false, "with --tool-search or --scripts: add a tool that is marked read-only, and runs only read-only tools")
	cmd.Flags().BoolVar(&flags.scripts, "scripts", false, "offer tool search, and a tool that runs JavaScript which calls the others")
	cmd.Flags().IntVar(&flags.maxInstructions, "max-instructions", 0, "fit the servers' instructions into this `length`, in place of the client's known limit")
	cmd.Flags().StringVar(&flags.server, "server", "", "offer only the server of this `name`, with its own tool names and instructions")
	cmd.Flags().Func("approval-wait", "if the client can't ask for a call's approval, wait only this many `seconds`, and then answer with the command that allows it", func(text string) (err error) {
		flags.approvalWait, err = parseApprovalWait(text)
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc("server", c.completeServers)
}

// parseApprovalWait parses the value of --approval-wait.
func parseApprovalWait(text string) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64)
	inRange := seconds >= 0 && seconds <= approval.Lifetime.Seconds()
	if err != nil || !inRange {
		return 0, fmt.Errorf("it must be a number of seconds from 0 to %v", approval.Lifetime.Seconds())
	}
	// In a view, zero means that the flag was not given.
	return max(time.Duration(seconds*float64(time.Second)), time.Nanosecond), nil
}

// settings checks the flags against cfg, and returns their values.
func (f viewFlags) settings(cfg *config.Config) (app.ViewSettings, error) {
	if f.cmd.Flags().Changed("server") {
		return f.serverSettings(cfg)
	}
	if f.readOnlyCall && !f.toolSearch && !f.scripts {
		return app.ViewSettings{}, usageErrorf("--read-only-call needs --tool-search or --scripts")
	}
	if f.cmd.Flags().Changed("max-instructions") && f.maxInstructions < registry.MinMaxInstructions {
		return app.ViewSettings{}, usageErrorf("--max-instructions must be at least %d", registry.MinMaxInstructions)
	}
	_, err := f.options(cfg)
	return app.ViewSettings{
		Toolsets: f.toolsets, MaxName: f.maxName, MaxInstructions: f.maxInstructions,
		ToolSearch: f.toolSearch, ReadOnlyCall: f.readOnlyCall, Scripts: f.scripts, ApprovalWait: f.approvalWait,
	}, err
}

// serverSettings is settings for a command that has --server.
func (f viewFlags) serverSettings(cfg *config.Config) (app.ViewSettings, error) {
	others := slices.DeleteFunc(viewFlagNames(), func(name string) bool { return name == "server" || name == "approval-wait" })
	if err := checkExclusiveFlags(f.cmd, "server", others...); err != nil {
		return app.ViewSettings{}, err
	}
	// An empty --server, as from an unset shell variable, must not select every server.
	if f.server == "" {
		return app.ViewSettings{}, usageErrorf("--server names no server")
	}
	if _, err := cfg.ResolveServer(f.server); err != nil {
		return app.ViewSettings{}, exitError{err, exitUnknown}
	}
	return app.ViewSettings{Server: f.server, ApprovalWait: f.approvalWait}, nil
}
