// Package agent connects a language model to the hub's tools.
//
// An [Agent] holds a conversation. Create one with [New], and call [Agent.Turn] for each
// prompt: it offers the tools to the model, runs the model's calls through the hub, and
// sends back their results. A [Sampler] uses a model to answer servers' sampling requests.
//
// Both reach a model through a [Provider]. The packages anthropic, chatcompletions and
// responses each implement one for a model API, using [Endpoint].
package agent

import (
	"context"
	"encoding/json"
	"strings"
)

// A Provider is a client for one model API at one endpoint. It need not be safe for concurrent
// use.
type Provider interface {
	// Complete returns the model's next message, and passes its text to show as it arrives. It
	// does not retry when the provider is busy; its caller does that.
	Complete(ctx context.Context, request *Request, show func(text string)) (*Reply, error)
}

// A Request is a conversation for a model to continue.
type Request struct {
	Model    string
	System   string
	Messages []Message
	Tools    []Tool

	ToolChoice  string // "auto", "required", "none", or empty
	MaxTokens   int    // 0 leaves it to the provider
	Temperature *float64
	Stop        []string
}

// A Message is one message of the user or of the model. The results in a user's message answer
// all the calls of the message before it, in their order.
type Message struct {
	FromModel bool
	Content
	Calls   []ToolCall
	Results []ToolResult
	// Reasoning is what the model thought, in a form that only its [Provider] reads.
	// It refers to Calls by position, so it must be dropped if their number changes.
	Reasoning json.RawMessage
}

// Content is the text and images of a message or a tool result.
type Content struct {
	Text   string
	Images []Image
}

func (c Content) isEmpty() bool { return strings.TrimSpace(c.Text) == "" && len(c.Images) == 0 }

// An Image is a picture, in base64.
type Image struct{ MediaType, Data string }

// DataURL returns the image as a data: URL.
func (i Image) DataURL() string { return "data:" + i.MediaType + ";base64," + i.Data }

// A Tool is a tool definition whose name and schema the provider accepts.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage // nil if the tool has no arguments and the API wants no schema then
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID, Name string
	// Arguments is whatever the model wrote in a [Reply], which may not be valid JSON. In a
	// [Request] it is always an object.
	Arguments json.RawMessage
	// Signature is opaque data from the provider, which must be sent back with the call.
	Signature json.RawMessage
}

// A ToolResult answers a [ToolCall].
type ToolResult struct {
	CallID string
	Content
	IsError bool
}

// A Reply is a model's message, and why it ended.
type Reply struct {
	Message
	Stop  Stop
	Usage Usage
}

// A Stop is the reason why a model stopped, as MCP's stopReason names it.
type Stop string

// The reasons to stop.
const (
	EndTurn      Stop = "endTurn"
	StopSequence Stop = "stopSequence"
	MaxTokens    Stop = "maxTokens"
	ToolUse      Stop = "toolUse"
	Refusal      Stop = "refusal"
)

// Usage counts tokens as the provider does.
type Usage struct {
	Input  int64 `json:"input_tokens"`
	Output int64 `json:"output_tokens"`
}
