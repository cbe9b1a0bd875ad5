package responses_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/responses"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

const (
	sealed    = `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"x"}`
	unsealed  = `{"type":"reasoning","id":"rs_1","summary":[]}`
	message   = `{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary","content":[{"type":"output_text","text":"hi"}]}`
	call      = `{"type":"function_call","id":"fc_1","call_id":"a","name":"one","arguments":"{}"}`
	completed = `{"type":"response.completed","response":{"status":"completed","output":[]}}`
)

func done(item string) string { return `{"type":"response.output_item.done","item":` + item + `}` }

func doneAt(index int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.done","output_index":%d,"item":%s}`, index, item)
}

func newProvider(baseURL string) agent.Provider {
	return responses.New(config.Model{BaseURL: baseURL, Key: modeltest.Key})
}

func TestWhatGoesBackInTheNextRequest(t *testing.T) {
	const plain = `[{"type":"message","role":"assistant","content":"hi"},{"type":"function_call","call_id":"a","name":"one","arguments":"{}"}]`
	whole := "[" + sealed + "," + message + "," + call + "]"
	for name, tt := range map[string]struct {
		events []string
		want   string
	}{
		"encrypted reasoning":              {[]string{done(sealed), done(message), done(call), completed}, whole},
		"items only in the final response": {[]string{`{"type":"response.completed","response":{"output":` + whole + `}}`}, whole},
		"items that end out of order":      {[]string{doneAt(2, call), doneAt(0, sealed), doneAt(1, message), completed}, whole},
		"reasoning that nothing follows":   {[]string{done(sealed), done(message), done(call), done(sealed), completed}, whole},
		"reasoning that only has an id":    {[]string{done(unsealed), done(message), done(call), completed}, plain},
		"no reasoning":                     {[]string{done(message), done(call), completed}, plain},
	} {
		url, lastBody := modeltest.Replay(t, tt.events...)
		var shown string
		reply, err := newProvider(url).Complete(t.Context(), &agent.Request{}, func(text string) { shown += text })
		if err != nil || shown != "hi" || reply.Stop != agent.ToolUse {
			t.Fatalf("%s: got %+v, %v, and %q was shown", name, reply, err, shown)
		}
		_, err = newProvider(url).Complete(t.Context(), &agent.Request{Messages: []agent.Message{reply.Message}}, func(string) {})
		if err != nil || !strings.Contains(lastBody(), `"input":`+tt.want) {
			t.Errorf("%s: %v\n got %s\nwant %s", name, err, lastBody(), tt.want)
		}
	}
}

func TestAnIncompleteResponseKeepsItsText(t *testing.T) {
	for reason, want := range map[string]agent.Stop{"max_output_tokens": agent.MaxTokens, "content_filter": agent.Refusal} {
		url, _ := modeltest.Replay(t, done(sealed), `{"type":"response.output_text.delta","delta":"ha"}`,
			`{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"`+reason+`"}}}`)
		reply, err := newProvider(url).Complete(t.Context(), &agent.Request{}, func(string) {})
		if err != nil || reply.Stop != want || reply.Text != "ha" || reply.Reasoning != nil {
			t.Errorf("%s: got %+v, %v", reason, reply, err)
		}
	}
}

func TestErrorEvents(t *testing.T) {
	for _, event := range []string{
		`{"type":"error","code":"server_error","message":"it broke"}`,
		`{"type":"response.failed","response":{"error":{"code":"server_error","message":"it broke"}}}`,
	} {
		url, _ := modeltest.Replay(t, event)
		if _, err := newProvider(url).Complete(t.Context(), &agent.Request{}, func(string) {}); err == nil || err.Error() != "it broke" {
			t.Errorf("%s: got %v", event, err)
		}
	}
}

func TestAModelThatCannotReasonIsAskedForReasoningOnce(t *testing.T) {
	model := modeltest.New(t, modeltest.Responses, modeltest.Turn{Text: "one"}, modeltest.Turn{Text: "two"})
	provider := newProvider(model.URL)
	for range 2 {
		request := &agent.Request{Model: "gpt-4.1", MaxTokens: 1, Messages: []agent.Message{{Content: agent.Content{Text: "go"}}}}
		if _, err := provider.Complete(t.Context(), request, func(string) {}); err != nil {
			t.Fatal(err)
		}
	}
	if refusals := model.Refusals(); len(refusals) != 1 {
		t.Errorf("got the refusals %q, want one", refusals)
	}
}

func TestTwoMessagesStayApart(t *testing.T) {
	const delta = `{"type":"response.output_text.delta","output_index":%d,"delta":"hi"}`
	url, _ := modeltest.Replay(t, fmt.Sprintf(delta, 0), doneAt(0, message), fmt.Sprintf(delta, 1), doneAt(1, message), completed)
	var shown string
	reply, err := newProvider(url).Complete(t.Context(), &agent.Request{}, func(text string) { shown += text })
	if err != nil || reply.Text != "hi\n\nhi" || shown != reply.Text {
		t.Errorf("got %+v, %v, and %q was shown", reply, err, shown)
	}
}
