package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type chatRequest struct {
	Model               string
	Stream              bool
	Stop                []string
	Temperature         *float64
	ReasoningEffort     string `json:"reasoning_effort"`
	MaxTokens           int    `json:"max_tokens"`
	MaxCompletionTokens int    `json:"max_completion_tokens"`
	Messages            []chatMessage
	Tools               []struct {
		Type     string
		Function struct {
			Name       string
			Parameters json.RawMessage
		}
	}
}

type chatMessage struct {
	Role       string
	Content    json.RawMessage
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID, Type     string
		Function     struct{ Name, Arguments string }
		ExtraContent json.RawMessage `json:"extra_content"`
	} `json:"tool_calls"`

	Reasoning        string
	ReasoningDetails []reasoningDetail `json:"reasoning_details"`
}

// A reasoningDetail is an item of OpenRouter's reasoning_details.
type reasoningDetail struct {
	Type, Text, Signature, Data string
	Index                       int
}

// isReasoningModel reports whether a name is that of one of OpenAI's current models.
func isReasoningModel(name string) bool {
	return strings.HasPrefix(name, "gpt-5.6") || strings.HasPrefix(name, "gpt-6")
}

// readChatCompletion fills in r from its body, and returns an error if the provider would
// refuse it.
func (s *Server) readChatCompletion(r *Request) error {
	var body chatRequest
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	r.Model, r.MaxTokens = body.Model, cmp.Or(body.MaxTokens, body.MaxCompletionTokens)
	switch {
	case body.Model == "" || len(body.Messages) == 0 || !body.Stream:
		return errors.New("model, messages and stream are required")
	case body.Tools != nil && (len(body.Tools) == 0 || len(body.Tools) > 128):
		return errors.New("tools must hold 1 to 128 items")
	case len(body.Stop) > 4:
		return errors.New("stop may hold 4 sequences")
	case s.API == OpenRouter && body.Model != "scripted" && !strings.Contains(body.Model, "/"):
		return fmt.Errorf("%s is not a valid model ID", body.Model)
	}
	for _, tool := range body.Tools {
		if err := r.addTool(s.API, tool.Function.Name, tool.Function.Parameters); err != nil || tool.Type != "function" {
			return cmp.Or(err, errors.New("a tool's type must be function"))
		}
	}
	if err := s.readChatMessages(r, body.Messages); err != nil {
		return err
	}
	switch {
	case !isReasoningModel(body.Model):
		return nil
	case len(body.Tools) > 0 && body.ReasoningEffort != "none":
		return refusef("Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. "+
			"To use function tools, use /v1/responses or set reasoning_effort to 'none'.", body.Model)
	case body.Temperature != nil && *body.Temperature != 1:
		return refusef("Unsupported value: 'temperature' does not support %v with this model.", *body.Temperature)
	case body.Stop != nil:
		return refusef("Unsupported parameter: 'stop' is not supported with this model.")
	case body.MaxTokens > 0:
		return refusef("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	}
	return nil
}

// readChatMessages records the messages' content, and checks that each tool call is followed
// by its result.
func (s *Server) readChatMessages(r *Request, messages []chatMessage) error {
	var open []string
	for i, m := range messages {
		if at := slices.Index(open, m.ToolCallID); m.Role == "tool" && at >= 0 {
			open = slices.Delete(open, at, at+1)
		} else if m.Role == "tool" || len(open) > 0 {
			return fmt.Errorf("messages[%d]: tool_calls must be followed by one tool message for each, and by no other", i)
		}
		if err := cmp.Or(r.addChatContent(m), r.addChatReasoning(m)); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
		for n, call := range m.ToolCalls {
			switch {
			case call.ID == "" || slices.Contains(open, call.ID) || call.Type != "function" || !isToolName(s.API, call.Function.Name):
				return fmt.Errorf("messages[%d]: a call's id, type or name is invalid", i)
			case !json.Valid([]byte(call.Function.Arguments)):
				return fmt.Errorf("messages[%d]: a call's arguments are not JSON", i)
			case s.API == Gemini && n == 0 && !strings.Contains(string(call.ExtraContent), `"thought_signature":"signed"`):
				return fmt.Errorf("messages[%d]: a call lacks its thought_signature", i)
			case s.API == Gemini && n == 0:
				r.Reasoning++
			}
			open = append(open, call.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the calls %q have no results", open)
	}
	return nil
}

// addChatReasoning counts the reasoning that was sent back in m, and checks that it is
// unchanged.
func (r *Request) addChatReasoning(m chatMessage) error {
	if m.ReasoningDetails == nil && m.Reasoning == "" {
		return nil
	}
	whole := []reasoningDetail{{Type: "reasoning.text", Text: thought, Signature: "signed"}, {Type: "reasoning.encrypted", Data: "sealed", Index: 1}}
	if m.ReasoningDetails != nil && !slices.Equal(m.ReasoningDetails, whole) || m.Reasoning != "" && m.Reasoning != thought {
		return errors.New("the reasoning came back changed, or in fragments")
	}
	r.Reasoning++
	return nil
}

func (r *Request) addChatContent(m chatMessage) error {
	var text string
	var parts []struct {
		Type, Text string
		ImageURL   struct{ URL string } `json:"image_url"`
	}
	if json.Unmarshal(m.Content, &text) != nil && json.Unmarshal(m.Content, &parts) != nil && len(m.ToolCalls) == 0 {
		return errors.New("content is required")
	}
	for _, part := range parts {
		text += part.Text
		if part.Type != "image_url" {
			continue
		}
		if err := r.addImageURL(part.ImageURL.URL); err != nil || m.Role != "user" {
			return cmp.Or(err, errors.New("only a user's message may hold an image"))
		}
	}
	switch m.Role {
	case "system":
		r.System = text
	case "user":
		r.Prompts = append(r.Prompts, text)
	case "tool":
		r.Results = append(r.Results, text)
	}
	return nil
}

// playChatCompletion streams a turn as Chat Completions chunks.
func (s *Server) playChatCompletion(out *stream, turn Turn) {
	chunk := func(choices ...object) object {
		return object{
			"id": fmt.Sprint("chatcmpl-", out.serial), "object": "chat.completion.chunk", "created": 1, "model": out.request.Model,
			"choices": append([]object{}, choices...),
		}
	}
	send := func(delta object) {
		out.send("", encode(chunk(object{"index": 0, "delta": delta, "finish_reason": nil})))
	}
	send(object{"role": "assistant", "content": nil})
	if len(turn.Calls) > 0 {
		for _, delta := range s.reasoningDeltas() {
			send(delta)
		}
	}
	for _, piece := range fragments(turn.Text) {
		send(object{"content": piece})
	}
	if out.stopsAfterText(turn, "") {
		return
	}
	finish := "stop"
	for i, call := range turn.Calls {
		first := object{"index": i, "id": fmt.Sprintf("call_%d_%d", out.serial, i), "type": "function", "function": object{"name": call.Name, "arguments": ""}}
		if s.API == Gemini {
			// Gemini gives every call the index 0, signs only the first, and finishes with "stop".
			first["index"] = 0
			if i == 0 {
				first["extra_content"] = object{"google": object{"thought_signature": "signed"}}
			}
		} else {
			finish = "tool_calls"
		}
		send(object{"tool_calls": []object{first}})
		for _, piece := range fragments(call.Arguments) {
			send(object{"tool_calls": []object{{"index": first["index"], "function": object{"arguments": piece}}}})
		}
	}
	if turn.OutOfTokens {
		finish = "length"
	}
	if turn.BreakOff {
		return
	}
	out.send("", encode(chunk(object{"index": 0, "delta": object{}, "finish_reason": finish})))
	last := chunk()
	last["usage"] = object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	out.send("", encode(last))
	out.send("", []byte("[DONE]"))
}

// reasoningDeltas returns the deltas in which the provider streams the model's reasoning.
func (s *Server) reasoningDeltas() (deltas []object) {
	detail := func(kind string, index int, key, value string) []object {
		return []object{{"type": kind, "format": "anthropic-claude-v1", "index": index, key: value}}
	}
	switch s.API {
	case Ollama:
		for _, piece := range fragments(thought) {
			deltas = append(deltas, object{"content": "", "reasoning": piece})
		}
	case OpenRouter:
		for _, piece := range fragments(thought) {
			deltas = append(deltas, object{"reasoning": piece, "reasoning_details": detail("reasoning.text", 0, "text", piece)})
		}
		deltas = append(deltas,
			object{"reasoning_details": detail("reasoning.text", 0, "signature", "signed")},
			object{"reasoning_details": detail("reasoning.encrypted", 1, "data", "sealed")})
	}
	return deltas
}
