//go:build unix

package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/charmbracelet/x/vt"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const (
	keyDown = "\x1b[B"
	keyEnd  = "\x1b[F"
	keyEsc  = "\x1b"
)

// screen replays all that the terminal was sent, and returns what it shows now.
func (term *terminal) screen() string {
	emulator := vt.NewEmulator(80, 24)
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = io.Copy(io.Discard, emulator) // its answers to queries
	}()
	_, _ = emulator.WriteString(term.log())
	_ = emulator.InputPipe().(io.Closer).Close()
	<-answered
	return emulator.String()
}

// shows waits until the screen has all the parts.
func (term *terminal) shows(parts ...string) *terminal {
	term.t.Helper()
	for _, part := range parts {
		eventually(term.t, fmt.Sprintf("%q on the screen", part), func() bool { return strings.Contains(term.screen(), part) })
	}
	return term
}

func checklistHome(t *testing.T) *home {
	return newHome(t,
		entry("git", mcptest.Stdio(t, mcptest.Spec{Prompts: []string{"review"}, Tools: []string{
			`{"name":"get_issue","description":"Read one\u001b[2J issue","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`,
			"create_issue", "delete_repo",
		}}), "tools:", "  exclude: [delete_*] # too sharp"),
		entry("notes", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"read", "write"}})),
		rawEntry("absent", "command: no-such-program"))
}

func TestChecklistSavesEachServersChoices(t *testing.T) {
	t.Parallel()
	h := checklistHome(t)
	before := h.configText()
	term := h.onTerminal("mcp", "configure").expect(`server "absent" is not connected`).
		shows("4 of 5 tools", "git 2/3", "notes 2/2", "[✓] prompts", "[ ] delete_repo", `Read one\x1b[2J issue`, "enter save").
		press(" "+keyDown+keyDown+" ").shows("3 of 5 tools", "[ ] prompts", "[ ] create_issue", "2 changed").
		press("\tn ").shows("notes 1/2", "new tools stay off").
		press("\r").expect("git: disabled create_issue, prompts").expect("notes: disabled write")
	wantEqual(t, "exit status", term.wait(), 0)
	wantEqual(t, "config", h.configText(), strings.NewReplacer(
		"[delete_*] # too sharp\n", "[delete_*, create_issue] # too sharp\n      prompts: false\n",
		`  "absent"`, "    tools:\n      include:\n        - read\n  \"absent\"").Replace(before))
}

func TestChecklistReadOnlyWritesInclude(t *testing.T) {
	t.Parallel()
	h := checklistHome(t)
	term := h.onTerminal("mcp", "configure", "git").shows("2 of 3 tools").press("r").shows("1 of 3 tools").press("\r")
	wantEqual(t, "exit status", term.wait(), 0)
	wantContains(t, h.configText(), "exclude: [delete_*] # too sharp\n      include:\n        - get_issue\n")
}

func TestChecklistWritesNothingUnlessSaved(t *testing.T) {
	t.Parallel()
	h := checklistHome(t)
	before := h.configText()
	open := func() *terminal { return h.onTerminal("mcp", "configure", "git").shows("2 of 3 tools") }
	open().press("a").shows("3 of 3 tools").press(keyEsc).shows("Discard").press("n").shows("enter save").
		press("qy").expect("nothing was written").wait()
	open().press("n\x03\r").expect("nothing was written").wait()
	open().press("  \r").expect("Nothing changed").wait()
	wantEqual(t, "config", h.configText(), before)
}

func TestChecklistSearchesThousandsOfTools(t *testing.T) {
	t.Parallel()
	var tools []string
	for i := range 3000 {
		tools = append(tools, fmt.Sprintf("tool_%04d", i))
	}
	h := newHome(t, entry("big", mcptest.Stdio(t, mcptest.Spec{Tools: tools})))
	term := h.onTerminal("mcp", "configure").shows("3,000 of 3,000 tools").press(keyEnd).shows("[✓] tool_2999").
		press("/TOOL_1").shows("1,000 found").press("\rn").shows("2,000 of 3,000 tools").
		press("\r").expect("tool_1007 and 992 more")
	wantEqual(t, "exit status", term.wait(), 0)
	h.run("tools", "list").want(0, "2000 tools offered, 1000 hidden")
	wantLacks(t, h.configText(), "include")
}

func TestOtherCommandsAskTheTerminalNothing(t *testing.T) {
	t.Parallel()
	term := newHome(t).onTerminal("version")
	wantEqual(t, "exit status", term.wait(), 0)
	wantLacks(t, term.log(), keyEsc)
}

func TestChecklistAsksBeforeANamePassesToAnotherTool(t *testing.T) {
	t.Parallel()
	h := homeOfTwoFileServers(t)
	before := h.configText()
	// A second Enter is no answer, and goes back to the list with its changes.
	term := h.onTerminal("mcp", "configure", "home").shows("2 of 2 tools").press(" \r").shows(writePassesToWork, "Save anyway?").
		press("\r").shows("[ ] write_file", "enter save")
	wantEqual(t, "the config before the answer", h.configText(), before)
	term.press("\r").shows("Save anyway?").press("y").expect("home: disabled write_file")
	wantEqual(t, "exit status", term.wait(), 0)

	term = h.onTerminal("mcp", "configure", "home", "--yes").shows("1 of 2 tools").press(" \r").
		expect("warning: the name write_file passes from work:write_file to home:write_file")
	wantEqual(t, "exit status with --yes", term.wait(), 0)
}
