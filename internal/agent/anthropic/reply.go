package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A replyBuilder assembles a reply from the events of a stream.
type replyBuilder struct {
	blocks     []*streamedBlock
	blockAt    map[int64]*streamedBlock // by the stream's index
	stopReason string
	usage      agent.Usage
}

// A streamedBlock is a content block as it started, with what its deltas have added.
type streamedBlock struct {
	start     wire.Object
	body      []byte // the text, the thinking, or a call's arguments
	signature []byte
}

// add reads one event, and returns the text that it adds.
func (b *replyBuilder) add(event wire.Object) (text string) {
	index, delta := agent.Int(event, "index"), event.Object("delta")
	switch event.Text("type") {
	case "message_start":
		b.addUsage(event.Object("message").Object("usage"))
	case "content_block_start":
		started := &streamedBlock{start: event.Object("content_block")}
		b.blockAt[index] = started
		b.blocks = append(b.blocks, started)
		return started.start.Text("text")
	case "content_block_delta":
		if open := b.blockAt[index]; open != nil {
			open.body = append(open.body, delta.Text("text")+delta.Text("thinking")+delta.Text("partial_json")...)
			open.signature = append(open.signature, delta.Text("signature")...)
			return delta.Text("text")
		}
	case "message_delta":
		b.stopReason = cmp.Or(delta.Text("stop_reason"), b.stopReason)
		b.addUsage(event.Object("usage"))
	}
	return ""
}

// addUsage takes the counts of an event. They are cumulative, and an event may leave some out.
func (b *replyBuilder) addUsage(usage wire.Object) {
	input := agent.Int(usage, "input_tokens") + agent.Int(usage, "cache_read_input_tokens") + agent.Int(usage, "cache_creation_input_tokens")
	b.usage = agent.Usage{Input: max(b.usage.Input, input), Output: max(b.usage.Output, agent.Int(usage, "output_tokens"))}
}

// reply returns the finished reply. If it has thinking blocks, all its blocks are stored in
// order as its Reasoning. A tool_use block there only marks the position of a call.
func (b *replyBuilder) reply() (*agent.Reply, error) {
	if b.stopReason == "" {
		return nil, agent.ErrCutOff
	}
	reply := &agent.Reply{Stop: stopOf(b.stopReason), Usage: b.usage}
	var text strings.Builder
	var blocks []block
	thought := false
	for _, streamed := range b.blocks {
		start, body := streamed.start, string(streamed.body)
		kind := start.Text("type")
		switch kind {
		case "text":
			text.WriteString(start.Text("text") + body)
			blocks = append(blocks, contentBlocks(agent.Content{Text: start.Text("text") + body})...)
		case "tool_use":
			arguments := cmp.Or(body, string(start.Get("input")))
			reply.Calls = append(reply.Calls, agent.ToolCall{ID: start.Text("id"), Name: start.Text("name"), Arguments: json.RawMessage(arguments)})
			blocks = append(blocks, block{Type: kind})
		case "thinking":
			thought = true
			blocks = append(blocks, block{Type: kind, Thinking: new(start.Text("thinking") + body), Signature: new(start.Text("signature") + string(streamed.signature))})
		case "redacted_thinking":
			thought = true
			blocks = append(blocks, block{Type: kind, Data: start.Text("data")})
		}
	}
	reply.FromModel, reply.Text = true, text.String()
	if !thought {
		return reply, nil
	}
	var err error
	reply.Reasoning, err = json.Marshal(blocks)
	return reply, err
}

func stopOf(reason string) agent.Stop {
	switch reason {
	case "max_tokens", "model_context_window_exceeded":
		return agent.MaxTokens
	case "stop_sequence":
		return agent.StopSequence
	case "tool_use":
		return agent.ToolUse
	case "refusal":
		return agent.Refusal
	}
	return agent.EndTurn
}
