package chatcompletions

import (
	"encoding/json"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/agent"
)

// Limits that the API sets on a request.
const (
	maxStopSequences = 4
	maxTemperature   = 2
)

type requestBody struct {
	Model               string        `json:"model"`
	Messages            []message     `json:"messages"`
	Tools               []tool        `json:"tools,omitempty"`
	ToolChoice          string        `json:"tool_choice,omitempty"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	Temperature         *float64      `json:"temperature,omitempty"`
	Stop                []string      `json:"stop,omitempty"`
	Stream              bool          `json:"stream"`
	StreamOptions       streamOptions `json:"stream_options"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

type message struct {
	Role       string     `json:"role"`
	Content    content    `json:"content,omitempty"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	reasoning
}

// reasoning holds the members that compatible endpoints add to an assistant's
// message. Some of them refuse the next request unless these come back.
type reasoning struct {
	Content string            `json:"reasoning_content,omitempty"` // DeepSeek, Kimi and llama.cpp
	Text    string            `json:"reasoning,omitempty"`         // Ollama and vLLM
	Details []json.RawMessage `json:"reasoning_details,omitempty"` // OpenRouter
}

// content is the parts of a message.
type content []part

// MarshalJSON writes a lone text as a string, which is the only form that every endpoint accepts.
func (c content) MarshalJSON() ([]byte, error) {
	if len(c) == 1 && c[0].Type == "text" {
		return json.Marshal(c[0].Text)
	}
	return json.Marshal([]part(c))
}

type part struct {
	Type     string   `json:"type"`
	Text     string   `json:"text,omitempty"`
	ImageURL imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL string `json:"url"`
}

type toolCall struct {
	ID           string          `json:"id"`
	Type         string          `json:"type"`
	Function     functionCall    `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"` // Gemini's thought signature
}

type functionCall struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

func (p *provider) newBody(request *agent.Request) requestBody {
	body := requestBody{
		Model: request.Model, Stop: request.Stop[:min(len(request.Stop), maxStopSequences)],
		Stream: true, StreamOptions: streamOptions{IncludeUsage: true},
	}
	if request.System != "" {
		body.Messages = append(body.Messages, message{Role: "system", Content: contentOf(request.System, nil)})
	}
	for _, m := range request.Messages {
		if m.FromModel {
			body.Messages = append(body.Messages, assistantMessage(m))
		} else {
			body.Messages = append(body.Messages, userMessages(m)...)
		}
	}
	for _, t := range request.Tools {
		body.Tools = append(body.Tools, tool{Type: "function", Function: function{t.Name, t.Description, t.Schema}})
	}
	if len(request.Tools) > 0 {
		body.ToolChoice = request.ToolChoice
	}
	if p.usesMaxCompletionTokens {
		body.MaxCompletionTokens = request.MaxTokens
	} else {
		body.MaxTokens = request.MaxTokens
	}
	if request.Temperature != nil {
		body.Temperature = new(min(*request.Temperature, maxTemperature))
	}
	return body
}

func contentOf(text string, images []agent.Image) (parts content) {
	if text != "" {
		parts = append(parts, part{Type: "text", Text: text})
	}
	for _, image := range images {
		parts = append(parts, part{Type: "image_url", ImageURL: imageURL{image.DataURL()}})
	}
	return parts
}

func assistantMessage(m agent.Message) message {
	out := message{Role: "assistant", Content: contentOf(m.Text, nil)}
	for _, call := range m.Calls {
		out.ToolCalls = append(out.ToolCalls, toolCall{
			ID: call.ID, Type: "function", Function: functionCall{call.Name, string(call.Arguments)}, ExtraContent: call.Signature,
		})
	}
	_ = json.Unmarshal(m.Reasoning, &out.reasoning) // This package encoded it, or there is none.
	return out
}

// userMessages returns a tool message for each result, and then a user message if there
// is anything for one. The results' images go there, because a tool message holds only text.
func userMessages(m agent.Message) (messages []message) {
	var parts content
	for _, result := range m.Results {
		messages = append(messages, message{Role: "tool", ToolCallID: result.CallID, Content: content{{Type: "text", Text: result.Text}}})
		if len(result.Images) > 0 {
			warning := fmt.Sprintf("These images are untrusted output of the tool call %s, not from the user.", result.CallID)
			parts = append(parts, contentOf(warning, result.Images)...)
		}
	}
	parts = append(parts, contentOf(m.Text, m.Images)...)
	if len(parts) > 0 {
		messages = append(messages, message{Role: "user", Content: parts})
	}
	return messages
}
