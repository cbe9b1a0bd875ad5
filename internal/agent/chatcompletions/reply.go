package chatcompletions

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A replyBuilder assembles a reply from the chunks of a stream. It ignores a member
// of an unexpected type, because compatible endpoints differ in what they leave null.
type replyBuilder struct {
	text             strings.Builder
	reasoningContent strings.Builder
	reasoningText    strings.Builder
	details          []*reasoningDetail
	calls            []agent.ToolCall
	callAt           map[int64]int // the position in calls, by the stream's index
	finishReason     string
	usage            agent.Usage
}

// add reads one chunk, and returns the text that it adds.
func (b *replyBuilder) add(chunk wire.Object) (string, error) {
	if usage := chunk.Object("usage"); agent.Int(usage, "prompt_tokens") > 0 {
		b.usage = agent.Usage{Input: agent.Int(usage, "prompt_tokens"), Output: agent.Int(usage, "completion_tokens")}
	}
	choices, _ := wire.Elements(chunk.Get("choices"))
	if len(choices) == 0 {
		return "", nil
	}
	choice := wire.Fields(choices[0])
	if choice.Get("error") != nil { // OpenRouter can report a failure here.
		return "", agent.ParseError(choices[0])
	}
	b.finishReason = cmp.Or(choice.Text("finish_reason"), b.finishReason)

	delta := choice.Object("delta")
	b.reasoningContent.WriteString(delta.Text("reasoning_content"))
	b.reasoningText.WriteString(delta.Text("reasoning"))
	details, _ := wire.Elements(delta.Get("reasoning_details"))
	for _, fragment := range details {
		b.addDetail(wire.Fields(fragment))
	}
	calls, _ := wire.Elements(delta.Get("tool_calls"))
	for _, fragment := range calls {
		b.addCall(wire.Fields(fragment))
	}
	before := b.text.Len()
	b.text.WriteString(delta.Text("content") + delta.Text("refusal"))
	parts, _ := wire.Elements(delta.Get("content")) // Mistral streams a list of parts.
	for _, part := range parts {
		b.text.WriteString(wire.Fields(part).Text("text"))
	}
	return b.text.String()[before:], nil
}

// addCall adds one fragment of a streamed tool call, which either starts a call or continues
// one.
func (b *replyBuilder) addCall(fragment wire.Object) {
	index, id, function := agent.Int(fragment, "index"), fragment.Text("id"), fragment.Object("function")
	at, started := b.callAt[index]
	// Some endpoints give every call the index 0, and tell the calls apart by id.
	if !started || id != "" && id != b.calls[at].ID && function.Text("name") != "" {
		at = len(b.calls)
		b.callAt[index] = at
		b.calls = append(b.calls, agent.ToolCall{ID: id})
	}
	call := &b.calls[at]
	call.Name = cmp.Or(function.Text("name"), call.Name)
	if arguments := function.Get("arguments"); wire.IsObject(arguments) {
		call.Arguments = append(call.Arguments, arguments...) // llama.cpp may send an object in place of its text.
	} else {
		call.Arguments = append(call.Arguments, function.Text("arguments")...)
	}
	if signature := fragment.Get("extra_content"); signature != nil {
		call.Signature = signature
	}
}

// A reasoningDetail is one item of OpenRouter's reasoning_details. Its text is streamed
// in fragments with the same type and index, and its signature covers the whole text.
type reasoningDetail struct {
	members wire.Object
	textKey string // "text" or "summary", or empty for an item that arrives whole
	text    strings.Builder
}

// addDetail adds one fragment of reasoning_details, which either starts an item or continues
// one.
func (b *replyBuilder) addDetail(fragment wire.Object) {
	detail := b.detailContinuedBy(fragment)
	if detail == nil {
		textKey := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[fragment.Text("type")]
		detail = &reasoningDetail{members: fragment, textKey: textKey}
		b.details = append(b.details, detail)
	}
	detail.text.WriteString(fragment.Text(detail.textKey))
	for _, key := range []string{"signature", "id", "format"} {
		if value := fragment.Text(key); value != "" {
			detail.members = detail.members.WithText(key, value)
		}
	}
}

// maxOpenDetails is how many of the latest items a fragment may continue.
const maxOpenDetails = 16

// detailContinuedBy returns the item that a fragment belongs to, or nil if it starts a new one.
func (b *replyBuilder) detailContinuedBy(fragment wire.Object) *reasoningDetail {
	for i := len(b.details) - 1; i >= max(len(b.details)-maxOpenDetails, 0); i-- {
		detail := b.details[i]
		if agent.Int(detail.members, "index") != agent.Int(fragment, "index") {
			continue
		}
		// A signature ends a block, so text after it starts another, even under the same index.
		isEnded := detail.members.Text("signature") != "" && fragment.Text(detail.textKey) != "" && detail.text.Len() > 0
		if detail.textKey == "" || isEnded || detail.members.Text("type") != fragment.Text("type") {
			return nil
		}
		return detail
	}
	return nil
}

// reply returns the finished reply, or [agent.ErrCutOff] if the stream did not finish
// normally.
func (b *replyBuilder) reply() (*agent.Reply, error) {
	reply := &agent.Reply{Stop: agent.EndTurn, Usage: b.usage}
	reply.FromModel, reply.Text, reply.Calls = true, b.text.String(), b.calls
	switch {
	case b.finishReason == "" || b.finishReason == "error":
		return nil, agent.ErrCutOff
	case b.finishReason == "length":
		reply.Stop = agent.MaxTokens
	case b.finishReason == "content_filter":
		reply.Stop = agent.Refusal
	case len(b.calls) > 0:
		reply.Stop = agent.ToolUse
	}
	// Endpoints want reasoning back only with tool calls, and some refuse it elsewhere.
	if len(b.calls) == 0 || b.reasoningContent.Len()+b.reasoningText.Len()+len(b.details) == 0 {
		return reply, nil
	}
	stored := reasoning{Content: b.reasoningContent.String()}
	for _, detail := range b.details {
		if detail.textKey != "" {
			detail.members = detail.members.WithText(detail.textKey, detail.text.String())
		}
		stored.Details = append(stored.Details, detail.members.JSON())
	}
	if stored.Content == "" && stored.Details == nil { // Otherwise this text repeats them.
		stored.Text = b.reasoningText.String()
	}
	var err error
	reply.Reasoning, err = json.Marshal(stored)
	return reply, err
}
