package agent

import (
	"fmt"
	"testing"
)

func signedReply(id string) Message {
	return Message{Calls: []ToolCall{{ID: id, Signature: []byte(`"signed"`)}}, Reasoning: []byte(`"thought"`)}
}

func TestReplayCacheRestoresOnlyWhatStillFits(t *testing.T) {
	var cache replayCache
	cache.add("model", "text", signedReply("a"))
	for _, tt := range []struct {
		name, model, text string
		calls             []ToolCall
		want              string
	}{
		{"the same message", "model", "text", []ToolCall{{ID: "a"}}, `"signed" "thought"`},
		{"edited text", "model", "other", []ToolCall{{ID: "a"}}, `"signed" `},
		{"an added call", "model", "text", []ToolCall{{ID: "a"}, {ID: "b"}}, `"signed" `},
		{"an unknown call", "model", "text", []ToolCall{{ID: "b"}}, ` `},
		{"another model", "other", "text", []ToolCall{{ID: "a"}}, ` `},
	} {
		messages := []Message{{FromModel: true, Content: Content{Text: tt.text}, Calls: tt.calls}}
		cache.restore(tt.model, messages)
		if got := fmt.Sprintf("%s %s", string(messages[0].Calls[0].Signature), string(messages[0].Reasoning)); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestReplayCacheIsBounded(t *testing.T) {
	var cache replayCache
	for i := range 2 * maxCachedReplies {
		cache.add("model", "", signedReply(fmt.Sprint(i)))
	}
	if len(cache.replies) != maxCachedReplies || cache.replies[0].callIDs[0] != fmt.Sprint(maxCachedReplies) {
		t.Errorf("it holds %d replies, from %q on", len(cache.replies), cache.replies[0].callIDs)
	}
	cache.add("model", "", Message{Reasoning: make([]byte, maxCachedBytes+1)})
	if cache.bytes != 0 {
		t.Errorf("it holds %d bytes after a reply that is too large", cache.bytes)
	}
}
