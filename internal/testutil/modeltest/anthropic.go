package modeltest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

type anthropicRequest struct {
	Model       string
	Stream      bool
	Temperature *float64
	MaxTokens   int                   `json:"max_tokens"`
	ToolChoice  struct{ Type string } `json:"tool_choice"`
	System      []anthropicBlock
	Messages    []anthropicMessage
	Tools       []struct {
		Name, Description string
		InputSchema       json.RawMessage `json:"input_schema"`
	}
}

type anthropicMessage struct {
	Role    string
	Content []anthropicBlock
}

type anthropicBlock struct {
	Type, Text, ID, Name, Thinking, Signature string

	ToolUseID string `json:"tool_use_id"`
	Input     json.RawMessage
	Content   []anthropicBlock
	Source    struct {
		Data      string
		MediaType string `json:"media_type"`
	}
}

// signature binds a thinking block to its position in a message, and to all that
// the model had seen by then: the system prompt, the tools and the earlier messages.
func (body *anthropicRequest) signature(message, block int) string {
	prefix := sha256.Sum256(encode([]any{body.System, body.Tools, body.Messages[:message]}))
	return fmt.Sprintf("%d:%x", block, prefix[:8])
}

// readAnthropic fills in r from its body, and returns an error if the Messages API would
// refuse it.
func readAnthropic(r *Request) error {
	var body anthropicRequest
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	r.Model, r.MaxTokens = body.Model, body.MaxTokens
	if body.Model == "" || body.MaxTokens < 1 || len(body.Messages) == 0 || !body.Stream || r.Header.Get("Anthropic-Version") == "" {
		return errors.New("model, max_tokens, messages, stream and the anthropic-version header are required")
	}
	for _, block := range body.System {
		r.System += block.Text
	}
	for _, tool := range body.Tools {
		if err := r.addTool(Anthropic, tool.Name, tool.InputSchema); err != nil {
			return err
		}
	}
	if err := r.addAnthropicMessages(body.Messages); err != nil {
		return err
	}
	switch {
	case strings.ContainsAny(body.Model, "./"):
		return &refusal{http.StatusNotFound, "model: " + body.Model}
	case body.Temperature != nil:
		return refusef("`temperature` is deprecated for this model.")
	case strings.HasPrefix(body.Model, "claude-fable") && body.ToolChoice.Type == "any":
		return refusef("tool_choice forces tool use is not compatible with this model.")
	case strings.HasPrefix(body.Model, "claude-3-5") && body.MaxTokens > 8192:
		return refusef("max_tokens: %d > 8192, which is the maximum allowed number of output tokens for %s", body.MaxTokens, body.Model)
	}
	return r.addAnthropicThinking(&body)
}

// addAnthropicThinking counts the thinking blocks that were sent back, and checks their text,
// position and signature.
func (r *Request) addAnthropicThinking(body *anthropicRequest) error {
	for i, m := range body.Messages {
		for n, block := range m.Content {
			switch {
			case block.Type != "thinking":
			case block.Thinking != thought || !strings.HasPrefix(block.Signature, fmt.Sprint(n, ":")):
				return fmt.Errorf("messages.%d.content.%d: a thinking block was modified or moved", i, n)
			case block.Signature != body.signature(i, n):
				return refusef("messages.%d.content.%d: Invalid `signature` in `thinking` block. The block is bound to a different conversation.", i, n)
			default:
				r.Reasoning++
			}
		}
	}
	return nil
}

// addAnthropicMessages records the messages' content, and checks that the next message answers
// each tool_use.
func (r *Request) addAnthropicMessages(messages []anthropicMessage) error {
	var open, used []string
	for i, m := range messages {
		if len(m.Content) == 0 || m.Role != "user" && m.Role != "assistant" {
			return fmt.Errorf("messages.%d: it needs content, and the role user or assistant", i)
		}
		unanswered := open
		open = nil
		for _, block := range m.Content {
			if at := slices.Index(unanswered, block.ToolUseID); block.Type == "tool_result" && at >= 0 && m.Role == "user" {
				unanswered = slices.Delete(unanswered, at, at+1)
			} else if block.Type == "tool_result" || len(unanswered) > 0 {
				return fmt.Errorf("messages.%d: it must begin with one tool_result for each tool_use before it, and hold no other", i)
			}
			if err := r.addAnthropicBlock(m.Role, block); err != nil {
				return fmt.Errorf("messages.%d: %w", i, err)
			}
			if block.Type != "tool_use" {
				continue
			}
			if slices.Contains(used, block.ID) || !isToolName(Anthropic, block.ID) || !isToolName(Anthropic, block.Name) || !strings.HasPrefix(string(block.Input), "{") {
				return fmt.Errorf("messages.%d: a tool_use's id, name or input is invalid", i)
			}
			open, used = append(open, block.ID), append(used, block.ID)
		}
		if len(unanswered) > 0 {
			return fmt.Errorf("the calls %q have no results", unanswered)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the calls %q have no results", open)
	}
	return nil
}

func (r *Request) addAnthropicBlock(role string, block anthropicBlock) error {
	switch block.Type {
	case "text":
		if strings.TrimSpace(block.Text) == "" {
			return errors.New("a text block must hold more than white space")
		}
		if role == "user" {
			r.Prompts = append(r.Prompts, block.Text)
		}
	case "image":
		return r.addImage(block.Source.MediaType, block.Source.Data)
	case "tool_result":
		var text strings.Builder
		for _, part := range block.Content {
			if err := r.addAnthropicBlock("", part); err != nil {
				return err
			}
			text.WriteString(part.Text)
		}
		r.Results = append(r.Results, text.String())
	}
	return nil
}

// playAnthropic streams a turn. It sends a thinking block before the text, and another between
// any two calls.
func playAnthropic(out *stream, turn Turn) {
	var body anthropicRequest
	_ = json.Unmarshal([]byte(out.request.Body), &body) // readAnthropic has accepted it.
	send := func(kind string, event object) {
		event["type"] = kind
		out.send(kind, encode(event))
	}
	index := 0
	block := func(start object, deltaType, key, text string) {
		send("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range fragments(text) {
			send("content_block_delta", object{"index": index, "delta": object{"type": deltaType, key: piece}})
		}
		if key == "thinking" {
			signature := body.signature(len(body.Messages), index)
			send("content_block_delta", object{"index": index, "delta": object{"type": "signature_delta", "signature": signature}})
		}
		send("content_block_stop", object{"index": index})
		index++
	}
	think := func() {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", thought)
	}
	send("message_start", object{"message": object{
		"id": fmt.Sprint("msg_", out.serial), "type": "message", "role": "assistant", "model": body.Model,
		"content": []object{}, "usage": object{"input_tokens": InputTokens, "output_tokens": 1},
	}})
	send("ping", object{})
	think()
	if turn.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", turn.Text)
	}
	if out.stopsAfterText(turn, "error") {
		return
	}
	stop := "end_turn"
	for i, call := range turn.Calls {
		if i > 0 {
			think()
		}
		stop = "tool_use"
		start := object{"type": "tool_use", "id": fmt.Sprintf("toolu_%d_%d", out.serial, i), "name": call.Name, "input": object{}}
		block(start, "input_json_delta", "partial_json", call.Arguments)
	}
	if turn.OutOfTokens {
		stop = "max_tokens"
	}
	if !turn.BreakOff {
		send("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
		send("message_stop", object{})
	}
}
