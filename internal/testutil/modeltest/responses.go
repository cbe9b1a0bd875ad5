package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type responsesRequest struct {
	Model, Instructions string
	Stream              bool
	Store               *bool
	Include             []string
	Temperature         *float64
	Stop                json.RawMessage
	PreviousResponseID  string `json:"previous_response_id"`
	MaxOutputTokens     int    `json:"max_output_tokens"`
	Input               []responsesItem
	Tools               []struct {
		Type, Name string
		Strict     *bool
		Parameters json.RawMessage
	}
}

type responsesItem struct {
	Type, ID, Role, Name, Arguments, Phase string

	CallID           string `json:"call_id"`
	EncryptedContent string `json:"encrypted_content"`
	Summary          []json.RawMessage
	Content, Output  json.RawMessage
}

const encryptedReasoning = "reasoning.encrypted_content"

// usesReasoning reports whether a model returns reasoning items. Only the gpt-4 family does
// not.
func usesReasoning(model string) bool { return !strings.HasPrefix(model, "gpt-4") }

// readResponse fills in r from its body, and returns an error if the Responses API would
// refuse it.
func readResponse(r *Request) error {
	var body responsesRequest
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	r.Model, r.System, r.MaxTokens = body.Model, body.Instructions, body.MaxOutputTokens
	switch {
	case body.Model == "" || len(body.Input) == 0 || !body.Stream:
		return errors.New("model, input and stream are required")
	case body.Store == nil || *body.Store || body.PreviousResponseID != "":
		return errors.New("the conversation would be stored at the provider")
	case body.Stop != nil:
		return errors.New("the parameter stop is unknown")
	case body.MaxOutputTokens != 0 && body.MaxOutputTokens < 16:
		return errors.New("max_output_tokens must be at least 16")
	case len(body.Tools) > 128:
		return errors.New("tools may hold 128 items")
	}
	for _, tool := range body.Tools {
		if tool.Type != "function" || tool.Strict == nil || *tool.Strict {
			return errors.New("a tool must be a function with strict: false, or its optional arguments become required")
		}
		if err := r.addTool(Responses, tool.Name, tool.Parameters); err != nil {
			return err
		}
	}
	if err := r.addResponsesInput(body.Input); err != nil {
		return err
	}
	switch {
	case !usesReasoning(body.Model) && slices.Contains(body.Include, encryptedReasoning):
		return refusef("Encrypted content is not supported with this model.")
	case isReasoningModel(body.Model) && body.Temperature != nil:
		return refusef("Unsupported parameter: 'temperature' is not supported with this model.")
	}
	return nil
}

// addResponsesInput records the input items. It checks that each call has its output, and that
// reasoning items come back with the items that followed them.
func (r *Request) addResponsesInput(items []responsesItem) error {
	var open, used []string
	reasoned := map[string]bool{} // by the number of the reply, which item ids hold
	for i, item := range items {
		_, number, _ := strings.Cut(item.ID, "_")
		reply, _, _ := strings.Cut(number, "_")
		var err error
		switch cmp.Or(item.Type, "message") {
		case "reasoning":
			reasoned[reply] = true
			r.Reasoning++
			if item.EncryptedContent != "sealed:"+item.ID || item.Summary == nil {
				err = errors.New("the item is not found, because items are not persisted when store is false")
			} else if i+1 == len(items) || !strings.Contains(items[i+1].ID, "_"+reply+"_") {
				err = errors.New("a reasoning item lacks its required following item")
			}
		case "function_call":
			if item.CallID == "" || slices.Contains(used, item.CallID) || !isToolName(Responses, item.Name) || !json.Valid([]byte(item.Arguments)) {
				err = errors.New("a call's id, name or arguments are invalid")
			} else if item.ID != "" && usesReasoning(r.Model) && !reasoned[reply] {
				err = errors.New("a function_call item lacks its required reasoning item")
			}
			open, used = append(open, item.CallID), append(used, item.CallID)
		case "function_call_output":
			at := slices.Index(open, item.CallID)
			if at < 0 {
				return fmt.Errorf("input[%d]: no call has the id of this output", i)
			}
			open = slices.Delete(open, at, at+1)
			var text string
			text, err = r.addResponsesContent(item.Output, "input_text")
			r.Results = append(r.Results, text)
		case "message":
			err = r.addResponsesMessage(item)
		default:
			err = fmt.Errorf("the type %q is unknown", item.Type)
		}
		if err != nil {
			return fmt.Errorf("input[%d]: %w", i, err)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the calls %q have no output", open)
	}
	return nil
}

func (r *Request) addResponsesMessage(item responsesItem) error {
	switch {
	case item.Role == "user":
		text, err := r.addResponsesContent(item.Content, "input_text")
		r.Prompts = append(r.Prompts, text)
		return err
	case item.Role != "assistant":
		return fmt.Errorf("the role %q is unexpected", item.Role)
	case item.ID != "" && item.Phase == "":
		return errors.New("an assistant's message has lost its phase")
	}
	_, err := r.addResponsesContent(item.Content, "output_text")
	return err
}

// addResponsesContent records the images in a string or a list of parts, and returns the text.
func (r *Request) addResponsesContent(content json.RawMessage, textType string) (text string, err error) {
	var parts []struct {
		Type, Text string
		ImageURL   string `json:"image_url"`
	}
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &parts) != nil {
		return "", errors.New("content is required")
	}
	for _, part := range parts {
		text += part.Text
		if part.Type == "input_image" && textType == "input_text" {
			err = cmp.Or(err, r.addImageURL(part.ImageURL))
		} else if part.Type != textType {
			err = fmt.Errorf("a part of type %q is not allowed here", part.Type)
		}
	}
	return text, err
}

// A responseStream writes the events of one response, and collects its output items.
type responseStream struct {
	*stream
	sequence int
	output   []object
}

func (s *responseStream) event(kind string, event object) {
	event["type"], event["sequence_number"] = kind, s.sequence
	s.sequence++
	s.send(kind, encode(event))
}

func (s *responseStream) response(status string) object {
	return object{"id": fmt.Sprint("resp_", s.serial), "object": "response", "model": s.request.Model, "status": status, "output": append([]object{}, s.output...)}
}

// item streams one output item: its start, the deltas of its text, and the whole item with the members of final added.
func (s *responseStream) item(prefix string, start, final object, deltaEvent, text string) {
	index := len(s.output)
	start["id"] = fmt.Sprintf("%s_%d_%d", prefix, s.serial, index)
	s.event("response.output_item.added", object{"output_index": index, "item": start})
	if prefix == "msg" {
		s.event("response.content_part.added", object{"output_index": index, "item_id": start["id"], "content_index": 0, "part": outputText("")})
	}
	for _, piece := range fragments(text) {
		s.event(deltaEvent, object{"output_index": index, "item_id": start["id"], "content_index": 0, "delta": piece})
	}
	maps.Copy(start, final)
	s.event("response.output_item.done", object{"output_index": index, "item": start})
	s.output = append(s.output, start)
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

// playResponse streams a turn as events of the Responses API.
func playResponse(plain *stream, turn Turn) {
	out := &responseStream{stream: plain}
	out.event("response.created", object{"response": out.response("in_progress")})
	if usesReasoning(out.request.Model) {
		final := object{}
		if strings.Contains(out.request.Body, encryptedReasoning) {
			final["encrypted_content"] = fmt.Sprintf("sealed:rs_%d_0", out.serial)
		}
		out.item("rs", object{"type": "reasoning", "summary": []object{}}, final, "", "")
	}
	if turn.Text != "" {
		start := object{"type": "message", "role": "assistant", "status": "in_progress", "phase": "final_answer", "content": []object{}}
		if len(turn.Calls) > 0 {
			start["phase"] = "commentary"
		}
		out.item("msg", start, object{"status": "completed", "content": []object{outputText(turn.Text)}}, "response.output_text.delta", turn.Text)
	}
	failed := out.response("failed")
	failed["error"] = object{"code": "invalid_prompt", "message": turn.Error}
	out.failure = encode(object{"type": "response.failed", "sequence_number": out.sequence, "response": failed})
	if out.stopsAfterText(turn, "response.failed") {
		return
	}
	for i, call := range turn.Calls {
		start := object{"type": "function_call", "call_id": fmt.Sprintf("call_%d_%d", out.serial, i), "name": call.Name, "arguments": "", "status": "in_progress"}
		out.item("fc", start, object{"status": "completed", "arguments": call.Arguments}, "response.function_call_arguments.delta", call.Arguments)
	}
	if turn.BreakOff {
		return
	}
	final := out.response("completed")
	final["usage"] = object{"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	if turn.OutOfTokens {
		final["status"], final["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	out.event(fmt.Sprint("response.", final["status"]), object{"response": final})
}
