// Package anthropic speaks the Messages API. It is the only package that links Anthropic's SDK.
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// defaultMaxTokens is for a request without a limit, which the API refuses.
const defaultMaxTokens = 8192

type provider struct{ service sdk.MessageService }

// New returns the provider of a model.
func New(m config.Model) agent.Provider {
	options := []option.RequestOption{
		option.WithBaseURL(strings.TrimSuffix(strings.TrimRight(m.BaseURL, "/"), "/v1")), // the SDK adds it
		option.WithHTTPClient(agent.HTTPClient()), option.WithMaxRetries(0), option.WithoutOpenTelemetry(),
	}
	if m.Key != "" {
		options = append(options, option.WithAPIKey(m.Key))
	}
	for name, value := range m.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	for name, value := range m.ExtraBody {
		options = append(options, option.WithJSONSet(name, value))
	}
	// Unlike the SDK's client, a service takes no key or address from the environment or a profile.
	return &provider{sdk.NewMessageService(options...)}
}

func (p *provider) Complete(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	stream := p.service.NewStreaming(ctx, params(request))
	defer stream.Close()
	d := draft{open: map[int64]*block{}}
	for stream.Next() {
		event := stream.Current()
		d.begun = true
		show(d.add(&event))
	}
	if failure, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return nil, agent.ParseError([]byte(failure.RawJSON()))
	} else if stream.Err() != nil {
		return nil, stream.Err()
	}
	return d.finish()
}

func params(request *agent.Request) sdk.MessageNewParams {
	params := sdk.MessageNewParams{Model: request.Model, MaxTokens: int64(cmp.Or(request.MaxTokens, defaultMaxTokens)), StopSequences: request.Stop}
	if strings.TrimSpace(request.System) != "" {
		params.System = []sdk.TextBlockParam{{Text: request.System}}
	}
	for _, m := range request.Messages {
		if m.FromModel {
			params.Messages = append(params.Messages, sdk.NewAssistantMessage(blocksOf(m)...))
		} else {
			params.Messages = append(params.Messages, sdk.NewUserMessage(blocksOf(m)...))
		}
	}
	for _, tool := range request.Tools {
		schema := tool.Schema
		if schema == nil {
			schema = json.RawMessage(`{"type":"object"}`)
		}
		params.Tools = append(params.Tools, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name: tool.Name, Description: sdk.String(tool.Description), InputSchema: param.Override[sdk.ToolInputSchemaParam](schema),
		}})
	}
	if request.ToolChoice == "required" && len(request.Tools) > 0 {
		params.ToolChoice.OfAny = &sdk.ToolChoiceAnyParam{}
	} else if request.ToolChoice == "none" && len(request.Tools) > 0 {
		params.ToolChoice.OfNone = &sdk.ToolChoiceNoneParam{}
	}
	return params
}

// blocksOf puts reasoning and results first, as the API demands.
func blocksOf(m agent.Message) (blocks []sdk.ContentBlockParamUnion) {
	thoughts, _ := wire.Elements(m.Reasoning)
	for _, thought := range thoughts {
		blocks = append(blocks, param.Override[sdk.ContentBlockParamUnion](thought))
	}
	for _, result := range m.Results {
		block := sdk.NewToolResultBlock(result.CallID, result.Text, result.IsError)
		for _, image := range result.Images {
			part := sdk.ToolResultBlockParamContentUnion{OfImage: sdk.NewImageBlockBase64(image.MediaType, image.Data).OfImage}
			block.OfToolResult.Content = append(block.OfToolResult.Content, part)
		}
		blocks = append(blocks, block)
	}
	if strings.TrimSpace(m.Text) != "" {
		blocks = append(blocks, sdk.NewTextBlock(m.Text))
	}
	for _, image := range m.Images {
		blocks = append(blocks, sdk.NewImageBlockBase64(image.MediaType, image.Data))
	}
	for _, call := range m.Calls {
		blocks = append(blocks, sdk.NewToolUseBlock(call.ID, call.Arguments, call.Name))
	}
	return blocks
}

// A draft is a reply while it streams in.
type draft struct {
	begun      bool
	text       strings.Builder
	blocks     []*block
	open       map[int64]*block // by the stream's index
	stopReason string
	usage      agent.Usage
}

type block struct {
	start           wire.Object
	body, signature []byte // the body is a call's arguments, or a thought
}

// add returns the text that an event adds.
func (d *draft) add(event *sdk.MessageStreamEventUnion) (text string) {
	switch b := d.open[event.Index]; {
	case event.Type == "message_start":
		usage := event.Message.Usage
		d.usage.Input = usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens
	case event.Type == "content_block_start":
		b = &block{start: wire.Fields([]byte(event.RawJSON())).Object("content_block")}
		d.open[event.Index], d.blocks, text = b, append(d.blocks, b), b.start.Text("text")
	case event.Type == "content_block_delta" && b != nil:
		b.body = append(b.body, event.Delta.PartialJSON+event.Delta.Thinking...)
		b.signature, text = append(b.signature, event.Delta.Signature...), event.Delta.Text
	case event.Type == "message_delta":
		d.stopReason, d.usage.Output = cmp.Or(string(event.Delta.StopReason), d.stopReason), event.Usage.OutputTokens
	}
	d.text.WriteString(text)
	return text
}

func (d *draft) finish() (*agent.Reply, error) {
	if !d.begun {
		return nil, agent.ErrNoStream
	}
	reply := &agent.Reply{Stop: agent.EndTurn, Usage: d.usage}
	switch d.stopReason {
	case "":
		return nil, agent.ErrCutOff
	case "max_tokens", "model_context_window_exceeded":
		reply.Stop = agent.MaxTokens
	case "stop_sequence":
		reply.Stop = agent.StopSequence
	case "tool_use":
		reply.Stop = agent.ToolUse
	case "refusal":
		reply.Stop = agent.Refusal
	}
	var thoughts []json.RawMessage
	for _, b := range d.blocks {
		switch b.start.Text("type") {
		case "tool_use":
			if len(b.body) == 0 {
				b.body = b.start.Get("input")
			}
			reply.Calls = append(reply.Calls, agent.ToolCall{ID: b.start.Text("id"), Name: b.start.Text("name"), Arguments: b.body})
		case "thinking":
			thoughts = append(thoughts, b.start.WithText("thinking", b.start.Text("thinking")+string(b.body)).
				WithText("signature", b.start.Text("signature")+string(b.signature)).JSON())
		case "redacted_thinking":
			thoughts = append(thoughts, b.start.JSON())
		}
	}
	if reply.FromModel, reply.Text = true, d.text.String(); len(reply.Calls) > 0 {
		reply.Reasoning = wire.Array(thoughts...)
	}
	return reply, nil
}
