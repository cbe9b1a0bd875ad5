package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

func (c *cli) printInstance(i instanceReport) {
	if i.Status == nil {
		c.printf("Talaria %d: %s", i.PID, i.Error)
		return
	}
	where := "stdio"
	if i.URL != "" {
		where = i.URL
	} else if i.Shared {
		where = "a socket in the background, with " + pluralize(i.Clients, "client")
	}
	if i.Draining {
		where += ", shutting down"
	}
	c.printf("Talaria %d on %s, up %s, version %s", i.PID, where, formatDuration(time.Since(i.Started)), i.Version)
	c.printf("Config: %s, loaded %s ago", i.Config, formatDuration(time.Since(i.Loaded)))
	if i.ReloadError != "" {
		c.printf("The files have changed, but the running config is kept: %s", i.ReloadError)
	}
	c.printCaveats(i.Caveats)
	if len(i.Servers) == 0 && i.Shared && i.Clients == 0 {
		c.printf("No server is running. It starts them when clients need them; talaria mcp list shows those in the config.")
		return
	} else if len(i.Servers) == 0 {
		c.printf("It has no servers.")
		return
	}
	rows := [][]string{{"SERVER", "STATE", "PROCESS", "TOOLS", "BREAKER", "LAST ERROR"}}
	for _, s := range i.Servers {
		rows = append(rows, statusRow(s))
	}
	c.printTable(rows)
	c.printConnections(i.Servers)
	c.printQueueNotes(i.Servers)
	c.printSandboxes(i.Servers)
}

// printSandboxes says how each confined server is confined, and which connections it was refused.
func (c *cli) printSandboxes(servers []control.ServerStatus) {
	var lines []string
	for _, s := range servers {
		for _, status := range s.Sandboxes() {
			lines = append(lines, fmt.Sprintf("%s is %s.", s.ID(), status.Report))
			for _, refusal := range status.Refused {
				lines = append(lines, "  "+refusal)
			}
		}
	}
	if lines != nil {
		c.printf("")
	}
	for _, line := range lines {
		c.printf("%s", line)
	}
}

// printQueueNotes points out the remote servers for which clients have waited on each other. Unlike a local
// process, such a server can usually take several calls at once.
func (c *cli) printQueueNotes(servers []control.ServerStatus) {
	for _, s := range servers {
		calls := 0
		for _, connection := range s.Connections {
			if connection.Transport == config.HTTPStream || connection.Transport == config.SSE {
				calls += connection.Serialized
			}
		}
		if calls > 0 {
			c.printf("note: %s had to wait for other callers, because the remote server %q is sent one call at a time; if it can take more, set supports_parallel_tool_calls: true",
				pluralize(calls, "call"), s.ID())
		}
	}
}

// printConnections prints each connection with its owner and its memory.
func (c *cli) printConnections(servers []control.ServerStatus) {
	rows := [][]string{{"CONNECTION TO", "STATE", "PROCESS", "MEMORY", "BREAKER", "OWNER"}}
	for _, s := range servers {
		for _, connection := range s.Connections {
			state, process, breaker := connectionCells(connection.Status, connection.Queued)
			rows = append(rows, []string{s.ID(), state, process, connection.MemoryText(), breaker, connection.OwnerText()})
		}
	}
	if len(rows) > 1 {
		c.printf("")
		c.printTable(rows)
	}
}

// statusRow returns a server's cells in the table of [cli.printInstance].
func statusRow(s control.ServerStatus) []string {
	state, process, breaker := connectionCells(s.Status, s.Queued)
	tools := strconv.Itoa(s.Tools)
	if s.Hidden > 0 {
		tools += fmt.Sprintf(" (+%d hidden)", s.Hidden)
	}
	if s.Unused {
		state, tools = state+", no client", "-"
	}
	if breaker == "" { // The server is off.
		tools, breaker = "-", "-"
	}
	lastError := s.ErrorWithCause()
	if s.ErrorIsPast() {
		lastError = formatDuration(time.Since(s.LastErrorAt)) + " ago: " + lastError
	}
	return []string{s.ID(), state, process, tools, breaker, lastError}
}

// connectionCells returns the cells that describe one connection.
func connectionCells(s upstream.Status, queued int) (state, process, breaker string) {
	state = string(s.State)
	if wait := time.Until(s.RetryAt); s.State == upstream.Down && wait >= time.Second {
		state += ", retry in " + formatDuration(wait)
	} else if queued > 0 {
		state += fmt.Sprintf(", %d queued", queued)
	}
	process = "-"
	if s.PID != 0 {
		process = strconv.Itoa(s.PID)
	} else if s.Transport != "" && s.Transport != config.Stdio {
		process = string(s.Transport)
	}
	breaker = s.Breaker.State
	if !s.Breaker.OpenUntil.IsZero() {
		breaker += " for " + formatDuration(time.Until(s.Breaker.OpenUntil))
	}
	return state, process, breaker
}

// printCaveats prints an instance's config errors, and the settings that need a restart.
func (c *cli) printCaveats(caveats control.Caveats) {
	for _, p := range caveats.Problems {
		c.printf("%s: %s", p.Severity, p)
	}
	for _, setting := range caveats.NeedsRestart {
		c.printf("note: the new %s takes full effect only after a restart", setting)
	}
}

// printDuplicates lists the servers that run several times, and explains how clients can share
// one gateway.
func (c *cli) printDuplicates(report statusReport) {
	if len(report.Duplicates) == 0 {
		return
	}
	c.printf("")
	for _, d := range report.Duplicates {
		c.printf("%d instances each run %q: %s.", len(d.PIDs), d.Server, strings.Trim(fmt.Sprint(d.PIDs), "[]"))
	}
	if !slices.ContainsFunc(report.Instances, func(i instanceReport) bool { return i.Status != nil && !i.Shared }) {
		c.printf("There is one background gateway for each config file and version. After an upgrade, talaria stop moves every client to the new one.")
		return
	}
	for _, i := range report.Instances {
		if i.Status != nil && i.URL != "" && !i.Draining {
			url := strings.NewReplacer("//0.0.0.0:", "//127.0.0.1:", "//[::]:", "//127.0.0.1:").Replace(i.URL)
			c.printf("To share one copy, have each client run: talaria serve --attach %s", url)
			return
		}
	}
	c.printf("To share one copy, give the server isolate: none, and have each client run: talaria serve --shared")
}

// formatDuration formats a duration as a whole number of seconds, minutes, hours or days.
func formatDuration(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0fs", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0fd", d.Hours()/24)
}
