package responses

import (
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/agent"
)

// encryptedReasoning is the value of "include" that makes reasoning items usable without storage.
const encryptedReasoning = "reasoning.encrypted_content"

// Limits that the API sets on a request.
const (
	minOutputTokens = 16
	maxTemperature  = 2
)

// A requestBody has no stop sequences, because the API has none.
type requestBody struct {
	Model           string   `json:"model"`
	Instructions    string   `json:"instructions,omitempty"`
	Input           []item   `json:"input"`
	Tools           []tool   `json:"tools,omitempty"`
	ToolChoice      string   `json:"tool_choice,omitempty"`
	MaxOutputTokens int      `json:"max_output_tokens,omitempty"`
	Temperature     *float64 `json:"temperature,omitempty"`
	Include         []string `json:"include,omitempty"`
	Store           bool     `json:"store"`
	Stream          bool     `json:"stream"`
}

// An item is one element of the input. Its type decides which of the other fields are set.
type item struct {
	Type string `json:"type"`
	// ID is set only on the items of a reply that is sent back with its reasoning.
	// The API refuses an item with an id whose reasoning item is missing.
	ID string `json:"id,omitempty"`

	Role    string          `json:"role,omitempty"` // message
	Status  string          `json:"status,omitempty"`
	Phase   string          `json:"phase,omitempty"`
	Content json.RawMessage `json:"content,omitempty"` // a string or a list of parts

	CallID    string          `json:"call_id,omitempty"` // function_call and function_call_output
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"` // a string or a list of parts

	Summary          json.RawMessage `json:"summary,omitempty"` // reasoning
	EncryptedContent string          `json:"encrypted_content,omitempty"`
}

type part struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	// Strict is always false. The API's default would make every optional argument required.
	Strict bool `json:"strict"`
}

func newBody(request *agent.Request) requestBody {
	body := requestBody{Model: request.Model, Instructions: request.System, Stream: true}
	for _, m := range request.Messages {
		if m.FromModel {
			body.Input = append(body.Input, assistantItems(m)...)
		} else {
			body.Input = append(body.Input, userItems(m)...)
		}
	}
	for _, t := range request.Tools {
		body.Tools = append(body.Tools, tool{Type: "function", Name: t.Name, Description: t.Description, Parameters: t.Schema})
	}
	if len(request.Tools) > 0 {
		body.ToolChoice = request.ToolChoice
	}
	if request.MaxTokens > 0 {
		body.MaxOutputTokens = max(request.MaxTokens, minOutputTokens)
	}
	if request.Temperature != nil {
		body.Temperature = new(min(*request.Temperature, maxTemperature))
	}
	return body
}

// encodeContent returns a string for plain text, and a list of parts if there are images.
func encodeContent(content agent.Content) json.RawMessage {
	if len(content.Images) == 0 {
		encoded, _ := json.Marshal(content.Text) // A string always encodes.
		return encoded
	}
	var parts []part
	if content.Text != "" {
		parts = append(parts, part{Type: "input_text", Text: content.Text})
	}
	for _, image := range content.Images {
		parts = append(parts, part{Type: "input_image", ImageURL: image.DataURL(), Detail: "auto"})
	}
	encoded, _ := json.Marshal(parts) // The parts hold only strings.
	return encoded
}

func userItems(m agent.Message) (items []item) {
	for _, result := range m.Results {
		items = append(items, item{Type: "function_call_output", CallID: result.CallID, Output: encodeContent(result.Content)})
	}
	if m.Text != "" || len(m.Images) > 0 {
		items = append(items, item{Type: "message", Role: "user", Content: encodeContent(m.Content)})
	}
	return items
}

// assistantItems returns a reply's own output items if it has reasoning, and
// otherwise plain items for its text and calls.
func assistantItems(m agent.Message) (items []item) {
	if json.Unmarshal(m.Reasoning, &items) != nil {
		if m.Text != "" {
			items = append(items, item{Type: "message", Role: "assistant", Content: encodeContent(m.Content)})
		}
		for range m.Calls {
			items = append(items, item{Type: "function_call"})
		}
	}
	// The calls come from the message, because the agent may have corrected their ids, names and arguments.
	calls := m.Calls
	for i := range items {
		if items[i].Type == "function_call" {
			items[i].CallID, items[i].Name, items[i].Arguments = calls[0].ID, calls[0].Name, string(calls[0].Arguments)
			calls = calls[1:]
		}
	}
	return items
}
