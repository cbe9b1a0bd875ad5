package anthropic_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/anthropic"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

func start(index int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, block)
}

func delta(index int, members string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{%s}}`, index, members)
}

func stop(reason string) string {
	return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"},"usage":{"output_tokens":7}}`
}

func complete(t *testing.T, baseURL string, request *agent.Request) *agent.Reply {
	t.Helper()
	reply, err := anthropic.New(config.Model{BaseURL: baseURL, Key: modeltest.Key}).Complete(t.Context(), request, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestBlocksGoBackInTheirOrder(t *testing.T) {
	url, lastBody := modeltest.Replay(t,
		start(0, `{"type":"thinking","thinking":""}`), delta(0, `"signature":"s"`),
		start(1, `{"type":"tool_use","id":"a","name":"one","input":{}}`), delta(1, `"partial_json":"{broken"`),
		start(2, `{"type":"redacted_thinking","data":"sealed"}`),
		start(3, `{"type":"text","text":"an"}`), delta(3, `"text":"d"`),
		start(4, `{"type":"text","text":"\n"}`),
		start(5, `{"type":"tool_use","id":"b","name":"two","input":{}}`),
		stop("tool_use"))
	message := complete(t, url, &agent.Request{}).Message
	message.Calls[0].Arguments = []byte(`{"corrected":true}`)
	const one, two = `{"type":"tool_use","id":"a","name":"one","input":{"corrected":true}}`, `{"type":"tool_use","id":"b","name":"two","input":{}}`

	complete(t, url, &agent.Request{Messages: []agent.Message{message}})
	want := `[{"type":"thinking","thinking":"","signature":"s"},` + one + `,{"type":"redacted_thinking","data":"sealed"},{"type":"text","text":"and"},` + two + `]`
	if !strings.Contains(lastBody(), want) {
		t.Errorf("with reasoning:\n got %s\nwant %s", lastBody(), want)
	}

	message.Reasoning = nil
	complete(t, url, &agent.Request{Messages: []agent.Message{message}})
	if want := `[{"type":"text","text":"and\n"},` + one + `,` + two + `]`; !strings.Contains(lastBody(), want) {
		t.Errorf("without reasoning:\n got %s\nwant %s", lastBody(), want)
	}
}

func TestStopReasonsAndUsage(t *testing.T) {
	const opening = `{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300}}}`
	for reason, want := range map[string]agent.Stop{
		"end_turn": agent.EndTurn, "pause_turn": agent.EndTurn, "stop_sequence": agent.StopSequence, "refusal": agent.Refusal,
		"max_tokens": agent.MaxTokens, "model_context_window_exceeded": agent.MaxTokens,
	} {
		url, _ := modeltest.Replay(t, opening, `{"type":"a_future_event"}`, stop(reason))
		if reply := complete(t, url, &agent.Request{}); reply.Stop != want || reply.Usage != (agent.Usage{Input: 321, Output: 7}) {
			t.Errorf("%s: got %s and %+v, want %s", reason, reply.Stop, reply.Usage, want)
		}
	}
}

func TestTheBaseURLMayLackItsVersion(t *testing.T) {
	hi := modeltest.Turn{Text: "hi"}
	model := modeltest.New(t, modeltest.Anthropic, hi, hi, hi)
	for _, url := range []string{model.URL, model.URL + "/", strings.TrimSuffix(model.URL, "/v1")} {
		request := &agent.Request{Model: "m", Messages: []agent.Message{{Content: agent.Content{Text: "go"}}}, Temperature: new(0.5)}
		if reply := complete(t, url, request); reply.Text != "hi" {
			t.Errorf("%s: got %q", url, reply.Text)
		}
	}
	if header := model.Last().Header; header.Get("Authorization") != "Bearer "+modeltest.Key || header.Get("Anthropic-Version") != "2026-10-21" {
		t.Errorf("got the headers %v", header)
	}
}
