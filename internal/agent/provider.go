// Package agent lets a model use the registry. It holds the loop that offers
// tools, runs the model's calls and feeds back their results, and it answers
// servers' sampling requests. The packages below this one each speak one model API.
package agent

import (
	"context"
	"encoding/json"
	"strings"
)

// A Provider speaks one API to one endpoint.
type Provider interface {
	// Complete returns the model's next message, and passes its text to show as
	// it arrives. It does not wait for a busy provider.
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

// A Message is one side's turn. The results in a user's message answer all the
// calls of the message before it, in their order.
type Message struct {
	FromModel bool
	Content
	Calls   []ToolCall
	Results []ToolResult
	// Reasoning is what the model thought, in a form that only its [Provider] reads.
	// It refers to Calls by position, so it must be dropped if their number changes.
	Reasoning json.RawMessage
}

// Content is what a model can take in.
type Content struct {
	Text   string
	Images []Image
}

func (c Content) isEmpty() bool { return strings.TrimSpace(c.Text) == "" && len(c.Images) == 0 }

// An Image is a picture, in base64.
type Image struct{ MediaType, Data string }

// DataURL returns the image as a data: URL.
func (i Image) DataURL() string { return "data:" + i.MediaType + ";base64," + i.Data }

// A Tool is a definition that has been made fit for the provider.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage // nil for no arguments, where the API wants it so
}

// A ToolCall is a model's wish to run a tool.
type ToolCall struct {
	ID, Name string
	// Arguments are as the model wrote them in a [Reply], and an object in a [Request].
	Arguments json.RawMessage
	// Signature is in the provider's own form, and goes back to it untouched.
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

// A Stop is why a model stopped, in MCP's words.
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
