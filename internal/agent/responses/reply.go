package responses

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// messageSeparator stands between two messages of one response, such as a commentary and the answer.
const messageSeparator = "\n\n"

// A replyBuilder assembles a reply from the events of a stream. The deltas are
// only for showing: the reply is made of the finished output items.
type replyBuilder struct {
	show          func(text string)
	streamed      strings.Builder // the text that has been shown
	streamedIndex int64           // the output index of the latest text
	done          []wire.Object   // the events of the items that are done
	response      wire.Object     // the final response, once it has come
}

// add reads one event, and reports whether it was the last.
func (b *replyBuilder) add(event wire.Object) (done bool, err error) {
	switch event.Text("type") {
	case "response.output_text.delta", "response.refusal.delta":
		text, index := event.Text("delta"), agent.Int(event, "output_index")
		if b.streamed.Len() > 0 && index != b.streamedIndex {
			text = messageSeparator + text
		}
		b.streamedIndex = index
		b.streamed.WriteString(text)
		b.show(text)
	case "response.output_item.done":
		b.done = append(b.done, event)
	case "response.failed":
		return true, agent.ParseError(event.Get("response"))
	case "response.completed", "response.incomplete":
		b.response = event.Object("response")
		return true, nil
	}
	return false, nil
}

// reply returns the finished reply, or [agent.ErrCutOff] if the final response never arrived.
func (b *replyBuilder) reply() (*agent.Reply, error) {
	if b.response == nil {
		return nil, agent.ErrCutOff
	}
	usage := b.response.Object("usage")
	reply := &agent.Reply{Usage: agent.Usage{Input: agent.Int(usage, "input_tokens"), Output: agent.Int(usage, "output_tokens")}}
	var texts []string
	var items []item
	for _, raw := range b.outputItems() {
		output := wire.Fields(raw)
		kept := item{Type: output.Text("type"), ID: output.Text("id")}
		switch kept.Type {
		case "message":
			if text := textOf(output); text != "" {
				texts = append(texts, text)
			}
			kept.Role, kept.Status = "assistant", "completed"
			kept.Phase = output.Text("phase")
			kept.Content = output.Get("content")
		case "function_call":
			reply.Calls = append(reply.Calls, agent.ToolCall{ID: output.Text("call_id"), Name: output.Text("name"), Arguments: json.RawMessage(output.Text("arguments"))})
		case "reasoning":
			summary, _ := wire.Elements(output.Get("summary"))
			kept.Summary = wire.Array(summary...)
			kept.Content = output.Get("content")
			kept.EncryptedContent = output.Text("encrypted_content")
		default:
			continue
		}
		items = append(items, kept)
	}
	reply.FromModel, reply.Text = true, strings.Join(texts, messageSeparator)
	if b.streamed.Len() == 0 {
		b.show(reply.Text)
	} else if reply.Text == "" {
		// The message was cut off before its item was done.
		reply.Text, items = b.streamed.String(), nil
	}
	reply.Stop = b.stop(len(reply.Calls) > 0)
	var err error
	reply.Reasoning, err = encodeReasoning(items)
	return reply, err
}

func textOf(message wire.Object) string {
	var text strings.Builder
	parts, _ := wire.Elements(message.Get("content"))
	for _, raw := range parts {
		part := wire.Fields(raw)
		text.WriteString(part.Text("text") + part.Text("refusal"))
	}
	return text.String()
}

func (b *replyBuilder) stop(hasCalls bool) agent.Stop {
	switch {
	case b.response.Object("incomplete_details").Text("reason") == "content_filter":
		return agent.Refusal
	case b.response.Text("status") == "incomplete":
		return agent.MaxTokens
	case hasCalls:
		return agent.ToolUse
	}
	return agent.EndTurn
}

// encodeReasoning returns a reply's items for the next request. It returns nil if
// they hold no reasoning, or reasoning that the provider would have to look up by id.
func encodeReasoning(items []item) (json.RawMessage, error) {
	isReasoning := func(it item) bool { return it.Type == "reasoning" }
	isMissing := func(it item) bool {
		content, _ := wire.Elements(it.Content) // Open models give their reasoning as plain text.
		return isReasoning(it) && it.EncryptedContent == "" && len(content) == 0
	}
	// The API refuses a reasoning item that no other item follows.
	for len(items) > 0 && isReasoning(items[len(items)-1]) {
		items = items[:len(items)-1]
	}
	if !slices.ContainsFunc(items, isReasoning) || slices.ContainsFunc(items, isMissing) {
		return nil, nil
	}
	return json.Marshal(items)
}

// outputItems returns the response's items in their order. Some endpoints send them
// only in the final response, and others only as events.
func (b *replyBuilder) outputItems() (items []json.RawMessage) {
	if final, _ := wire.Elements(b.response.Get("output")); len(final) > len(b.done) {
		return final
	}
	slices.SortStableFunc(b.done, func(x, y wire.Object) int {
		return cmp.Compare(agent.Int(x, "output_index"), agent.Int(y, "output_index"))
	})
	for _, event := range b.done {
		items = append(items, event.Get("item"))
	}
	return items
}
