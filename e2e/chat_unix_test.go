//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

// awaitPrompt waits until the line editor reads keys.
func (term *terminal) awaitPrompt() *terminal { return term.expect("\x1b[?2004h").expect("> ") }

func TestAConversationOnATerminal(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo", "wait", "elicit", "delete"}})
	model := modeltest.New(t, modeltest.Anthropic,
		modeltest.Turn{Text: "Hello \x1b]0;title\a", Hang: true},
		modeltest.Calls("mcp_s_wait", "{}"),
		modeltest.Calls("mcp_s_delete", "{}"),
		modeltest.Calls("mcp_s_delete", "{}"), modeltest.Calls("mcp_s_elicit", "{}"), done,
		done)
	h := newHome(t, entry("s", s, "approve: delete"), model.Config())
	term := h.onTerminal("chat")

	term.awaitPrompt().press("forgotten\x03ello\x01h\r").expect("Hello").press("\x03").expect("the turn was cancelled")
	wantEqual(t, "the edited line", model.Last().Prompts[0], "hello")

	term.awaitPrompt().press("wait\r")
	awaitCount(t, s, "tools/call", 1)
	term.press("\x03").expect("\r\x1b[K✗ mcp_s_wait").expect("the turn was cancelled")
	awaitCount(t, s, "notifications/cancelled", 1)

	// A prompt that was cancelled must not consume the next line.
	term.awaitPrompt().press("delete\r").expect("[o]nce").press("\x03").expect("the turn was cancelled")
	term.awaitPrompt().press("first \x1b[200~two\rlines\x1b[201~\r").expect("[o]nce").press("o\r").expect("Go on?").press("n\r").expect(done.Text)
	last := model.Last()
	wantEqual(t, "the pasted prompt", last.Prompts[len(last.Prompts)-1], "first two\nlines")
	wantContains(t, last.Results[0], "interrupted", "may have run")
	wantContains(t, last.Results[1], "interrupted", "did not run")
	wantContains(t, last.Results[3], "decline")
	wantCalls(t, s, "wait", "delete", "elicit")

	h.configure(entry("s", s, "tools: {include: echo}"), model.Config())
	term.awaitPrompt().press("/reload-mcp\r").expect("Reloaded: 1 tool.")
	term.awaitPrompt().press("/tools\r").expect("mcp_s_echo")
	term.awaitPrompt().press("/clear all\r").expect("takes nothing after it")
	term.awaitPrompt().press("/tols\r").expect("no command")
	term.awaitPrompt().press("/clear\r").expect("forgotten")
	term.awaitPrompt().press("\x1b[200~a wrong\rpaste\x1b[201~").expect("paste").press("\x03")
	term.awaitPrompt().press("anew\r").expect(done.Text)
	wantEqual(t, "prompts", strings.Join(model.Last().Prompts, "|"), "anew")
	wantEqual(t, "tools", strings.Join(model.Last().Tools, "|"), "talaria_read_result|mcp_s_echo")

	term.awaitPrompt().press("\x04")
	wantEqual(t, "exit status", term.wait(), 0)
	wantLacks(t, term.log(), "\x1b]0;")
}
