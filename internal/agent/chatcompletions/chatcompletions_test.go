package chatcompletions_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/chatcompletions"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

func delta(members string) string { return `{"choices":[{"delta":{` + members + `}}]}` }

func finish(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

func complete(t *testing.T, baseURL string, request *agent.Request) (*agent.Reply, error) {
	return chatcompletions.New(config.Model{BaseURL: baseURL, Key: modeltest.Key}).Complete(t.Context(), request, func(string) {})
}

func TestCallsAreAssembled(t *testing.T) {
	want := []agent.ToolCall{{ID: "a", Name: "one", Arguments: []byte(`{"n":1}`)}, {ID: "b", Name: "two", Arguments: []byte(`{}`)}}
	for name, fragments := range map[string][]string{
		"interleaved by index": {
			`{"index":0,"id":"a","function":{"name":"one","arguments":"{\"n\""}}`, `{"index":"1","id":"b","function":{"name":"two","arguments":"{}"}}`,
			`{"index":0,"id":null,"function":{"name":null,"arguments":":1}"}}`,
		},
		"without an index":     {`{"id":"a","function":{"name":"one","arguments":"{\"n\":1}"}}`, `{"id":"b","function":{"name":"two","arguments":"{}"}}`},
		"arguments as objects": {`{"index":0,"id":"a","function":{"name":"one","arguments":{"n":1}}},{"index":1,"id":"b","function":{"name":"two","arguments":{}}}`},
	} {
		var events []string
		for _, fragment := range fragments {
			events = append(events, delta(`"content":null,"tool_calls":[`+fragment+`]`))
		}
		url, _ := modeltest.Replay(t, append(events, finish("stop"), "[DONE]")...)
		reply, err := complete(t, url, &agent.Request{})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, reply.Calls); diff != "" || reply.Stop != agent.ToolUse {
			t.Errorf("%s: stop %s, calls (-want +got):\n%s", name, reply.Stop, diff)
		}
	}
}

func TestReasoningIsSentBackWithCalls(t *testing.T) {
	details := func(members string) string { return `"reasoning_details":[{` + members + `}]` }
	for name, tt := range map[string]struct {
		deltas []string
		want   string
	}{
		"reasoning_content": {[]string{`"reasoning_content":"a"`, `"reasoning_content":"b"`}, `"reasoning_content":"ab"}`},
		"reasoning":         {[]string{`"reasoning":"a"`, `"reasoning":"b"`}, `"reasoning":"ab"}`},
		"signed text": {
			[]string{details(`"type":"reasoning.text","index":0,"text":"a","signature":""`), details(`"type":"reasoning.text","index":0,"text":"b"`), details(`"type":"reasoning.text","index":0,"signature":"s"`)},
			`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"ab","signature":"s"}]`,
		},
		"two signed blocks under one index": {
			[]string{details(`"type":"reasoning.text","text":"a","signature":"s"`), details(`"type":"reasoning.text","text":"b"`), details(`"type":"reasoning.text","signature":"t"`)},
			`"reasoning_details":[{"type":"reasoning.text","text":"a","signature":"s"},{"type":"reasoning.text","text":"b","signature":"t"}]`,
		},
		"a summary and encrypted items": {
			[]string{details(`"type":"reasoning.summary","summary":"a"`), details(`"type":"reasoning.summary","summary":"b"`), details(`"type":"reasoning.encrypted","data":"x"`), details(`"type":"reasoning.encrypted","data":"y"`)},
			`"reasoning_details":[{"type":"reasoning.summary","summary":"ab"},{"type":"reasoning.encrypted","data":"x"},{"type":"reasoning.encrypted","data":"y"}]`,
		},
	} {
		var events []string
		for _, members := range append(tt.deltas, `"tool_calls":[{"id":"a","function":{"name":"one","arguments":"{}"}}]`) {
			events = append(events, delta(members))
		}
		url, lastBody := modeltest.Replay(t, append(events, finish("tool_calls"))...)
		reply, err := complete(t, url, &agent.Request{})
		if err == nil {
			_, err = complete(t, url, &agent.Request{Messages: []agent.Message{reply.Message}})
		}
		if err != nil || !strings.Contains(lastBody(), tt.want) {
			t.Errorf("%s: %v\n got %s\nwant %s", name, err, lastBody(), tt.want)
		}
	}
}

func TestHowAStreamEnds(t *testing.T) {
	for last, want := range map[string]agent.Stop{finish("stop"): agent.EndTurn, finish("length"): agent.MaxTokens, finish("content_filter"): agent.Refusal} {
		url, _ := modeltest.Replay(t, delta(`"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"h"}]`), delta(`"content":"i"`), last)
		if reply, err := complete(t, url, &agent.Request{}); err != nil || reply.Stop != want || reply.Text != "hi" {
			t.Errorf("%s: got %+v, %v; want %s", last, reply, err, want)
		}
	}
	for _, last := range []string{"[DONE]", finish("error")} {
		url, _ := modeltest.Replay(t, delta(`"content":"hi"`), last)
		if _, err := complete(t, url, &agent.Request{}); !errors.Is(err, agent.ErrCutOff) {
			t.Errorf("%s: got %v, want %v", last, err, agent.ErrCutOff)
		}
	}
	url, _ := modeltest.Replay(t, `{"choices":[{"finish_reason":"error","error":{"code":502,"message":"gone"}}]}`)
	if _, err := complete(t, url, &agent.Request{}); err == nil || err.Error() != "HTTP 502: gone" {
		t.Errorf("an error in a choice: got %v", err)
	}
}

func TestTheTokenLimitGetsTheNameThatTheModelWants(t *testing.T) {
	model := modeltest.New(t, modeltest.OpenAI, modeltest.Turn{Text: "hi"})
	_, err := complete(t, model.URL, &agent.Request{Model: "gpt-6-sol", MaxTokens: 50, Messages: []agent.Message{{Content: agent.Content{Text: "go"}}}})
	var body map[string]any
	if err := errors.Join(err, json.Unmarshal([]byte(model.Last().Body), &body)); err != nil || body["max_completion_tokens"] != 50.0 {
		t.Errorf("got %v, %v", body, err)
	}
}
