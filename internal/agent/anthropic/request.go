package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent"
)

// defaultMaxTokens is for a request without a limit, which the API refuses.
// The model's thinking counts against it.
const defaultMaxTokens = 32_000

// A requestBody has no temperature, because the current models refuse one.
type requestBody struct {
	Model         string     `json:"model"`
	MaxTokens     int        `json:"max_tokens"`
	System        []block    `json:"system,omitempty"`
	Messages      []message  `json:"messages"`
	Tools         []tool     `json:"tools,omitempty"`
	ToolChoice    toolChoice `json:"tool_choice,omitzero"`
	StopSequences []string   `json:"stop_sequences,omitempty"`
	Stream        bool       `json:"stream"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

// A block is a content block. Its type decides which of the other fields are set.
type block struct {
	Type string `json:"type"`

	Text   string      `json:"text,omitempty"`  // text
	Source imageSource `json:"source,omitzero"` // image

	ID    string          `json:"id,omitempty"` // tool_use
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`

	ToolUseID string  `json:"tool_use_id,omitempty"` // tool_result
	Content   []block `json:"content,omitempty"`
	IsError   bool    `json:"is_error,omitempty"`

	Thinking  *string `json:"thinking,omitempty"` // thinking, whose text is required even when empty
	Signature *string `json:"signature,omitempty"`
	Data      string  `json:"data,omitempty"` // redacted_thinking
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type toolChoice struct {
	Type string `json:"type"`
}

func newBody(request *agent.Request) requestBody {
	body := requestBody{
		Model: request.Model, MaxTokens: cmp.Or(request.MaxTokens, defaultMaxTokens),
		System: contentBlocks(agent.Content{Text: request.System}), StopSequences: request.Stop, Stream: true,
	}
	for _, m := range request.Messages {
		if m.FromModel {
			body.Messages = append(body.Messages, message{"assistant", assistantBlocks(m)})
		} else {
			body.Messages = append(body.Messages, message{"user", userBlocks(m)})
		}
	}
	for _, t := range request.Tools {
		if t.Schema == nil {
			t.Schema = json.RawMessage(`{"type":"object"}`)
		}
		body.Tools = append(body.Tools, tool{t.Name, t.Description, t.Schema})
	}
	if len(request.Tools) > 0 {
		body.ToolChoice.Type = map[string]string{"required": "any", "none": "none"}[request.ToolChoice]
	}
	return body
}

// contentBlocks converts content to blocks. It leaves out a text of only white space, which
// the API refuses.
func contentBlocks(content agent.Content) (blocks []block) {
	if strings.TrimSpace(content.Text) != "" {
		blocks = append(blocks, block{Type: "text", Text: content.Text})
	}
	for _, image := range content.Images {
		blocks = append(blocks, block{Type: "image", Source: imageSource{"base64", image.MediaType, image.Data}})
	}
	return blocks
}

// userBlocks returns the blocks of a user's message. The results come first, as the API
// requires.
func userBlocks(m agent.Message) (blocks []block) {
	for _, result := range m.Results {
		blocks = append(blocks, block{Type: "tool_result", ToolUseID: result.CallID, Content: contentBlocks(result.Content), IsError: result.IsError})
	}
	return append(blocks, contentBlocks(m.Content)...)
}

// assistantBlocks returns a message's blocks in the order in which the model wrote
// them, if it has reasoning: the API refuses a thinking block that has moved.
func assistantBlocks(m agent.Message) (blocks []block) {
	if json.Unmarshal(m.Reasoning, &blocks) != nil {
		blocks = contentBlocks(m.Content)
		for range m.Calls {
			blocks = append(blocks, block{Type: "tool_use"})
		}
	}
	// The calls come from the message, because the agent may have corrected their ids, names and arguments.
	calls := m.Calls
	for i := range blocks {
		if blocks[i].Type == "tool_use" {
			blocks[i].ID, blocks[i].Name, blocks[i].Input = calls[0].ID, calls[0].Name, calls[0].Arguments
			calls = calls[1:]
		}
	}
	return blocks
}
