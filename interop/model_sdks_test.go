package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	anthropicsdk "github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	openairesponses "github.com/openai/openai-go/v3/responses"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/anthropic"
	"github.com/talaria-mcp/talaria/internal/agent/chatcompletions"
	"github.com/talaria-mcp/talaria/internal/agent/responses"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

// A modelAPI pairs Talaria's adapter for an API with its maker's SDK, which is an independent check of it.
type modelAPI struct {
	standIn modeltest.API
	adapter func(config.Model) agent.Provider
	// decode reads a request into the SDK's type for it.
	decode func(body []byte) (any, error)
	// ask has the SDK read one reply from a server.
	ask func(t *testing.T, baseURL string) (sdkReply, error)
}

// An sdkReply is a reply in terms that all the SDKs and adapters have.
type sdkReply struct {
	Text          string
	Calls         []string // each with its id, name and arguments
	OutOfTokens   bool
	Input, Output int64
}

func eachModelAPI(t *testing.T, test func(*testing.T, modelAPI)) {
	for _, api := range []modelAPI{
		{modeltest.OpenAI, chatcompletions.New, decodeAs[openai.ChatCompletionNewParams], askChatCompletions},
		{modeltest.Responses, responses.New, decodeResponsesRequest, askResponses},
		{modeltest.Anthropic, anthropic.New, decodeAs[anthropicsdk.MessageNewParams], askAnthropic},
	} {
		t.Run(string(api.standIn), func(t *testing.T) { test(t, api) })
	}
}

func decodeAs[Params any](body []byte) (any, error) {
	params := new(Params)
	return params, json.Unmarshal(body, params)
}

// decodeResponsesRequest chooses the type of the model's own messages. The SDK has three
// kinds of item with the type "message", and by itself reads each as the first of them.
func decodeResponsesRequest(body []byte) (any, error) {
	var params openairesponses.ResponseNewParams
	var raw struct{ Input []json.RawMessage }
	err := errors.Join(json.Unmarshal(body, &params), json.Unmarshal(body, &raw))
	for i, item := range params.Input.OfInputItemList {
		var own struct{ ID string }
		if item.OfMessage != nil && json.Unmarshal(raw.Input[i], &own) == nil && own.ID != "" {
			var message openairesponses.ResponseOutputMessageParam
			err = errors.Join(err, json.Unmarshal(raw.Input[i], &message))
			params.Input.OfInputItemList[i] = openairesponses.ResponseInputItemUnionParam{OfOutputMessage: &message}
		}
	}
	return params, err
}

// lostByTheSDK decodes a request into the SDK's type and encodes it again, and returns
// the difference. The SDKs drop a field that they don't know, and drop or convert one of the wrong type.
func lostByTheSDK(t *testing.T, api modelAPI, body string) string {
	params, err := api.decode([]byte(body))
	if err != nil {
		return err.Error()
	}
	encoded, err := json.Marshal(params)
	must(t, err)
	var ours, theirs object
	must(t, errors.Join(json.Unmarshal([]byte(body), &ours), json.Unmarshal(encoded, &theirs)))
	theirs["stream"] = true // The SDKs add it when they send.
	return cmp.Diff(ours, theirs)
}

func TestTheSDKsKnowEveryFieldOfOurRequests(t *testing.T) {
	t.Parallel()
	picture := []agent.Image{{MediaType: "image/png", Data: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="}}
	eachModelAPI(t, func(t *testing.T, api modelAPI) {
		calling := modeltest.Calls("look", `{"at":"it"}`, "look", "{}")
		calling.Text = "I will look."
		model := modeltest.New(t, api.standIn, calling, calling, calling, calling)
		provider := api.adapter(config.Model{BaseURL: model.URL, Key: modeltest.Key, Provider: "openai"})
		request := &agent.Request{
			Model: "scripted", System: "Be brief.", MaxTokens: 100, Temperature: new(0.5), Stop: []string{"END"},
			Messages: []agent.Message{{Content: agent.Content{Text: "Look.", Images: picture}}},
			Tools:    []agent.Tool{{Name: "look", Description: "Looks.", Schema: []byte(`{"type":"object","properties":{"at":{"type":"string"}},"required":["at"]}`)}},
		}
		for round, choice := range []string{"required", "", "none", ""} {
			request.ToolChoice = choice
			reply, err := provider.Complete(t.Context(), request, func(string) {})
			must(t, err)
			if round == 1 {
				reply.Reasoning = nil // The adapters write a message without reasoning differently.
			}
			request.Messages = append(request.Messages, reply.Message, agent.Message{Content: agent.Content{Text: "Go on."}, Results: []agent.ToolResult{
				{CallID: reply.Calls[0].ID, Content: agent.Content{Text: "Seen.", Images: picture}},
				{CallID: reply.Calls[1].ID, Content: agent.Content{Text: "Failed."}, IsError: true},
			}})
			if diff := lostByTheSDK(t, api, model.Last().Body); diff != "" {
				t.Errorf("round %d (-ours +the SDK's):\n%s", round, diff)
			}
		}
		// The check must be able to fail.
		for from, to := range map[string]string{`"model"`: `"modell"`, `:100`: `:"100"`, `"name":"look"`: `"name":"look","nickname":"l"`, `"Looks."`: `["Looks."]`} {
			if lostByTheSDK(t, api, strings.ReplaceAll(model.Last().Body, from, to)) == "" {
				t.Errorf("the SDK accepts %s in place of %s", to, from)
			}
		}
	})
}

func TestTheSDKsReadTheStreamsAsWeDo(t *testing.T) {
	t.Parallel()
	both := modeltest.Calls("one", `{"id":9007199254740993,"text":"a \"b\"\n☤"}`, "two", "{}")
	both.Text = "Two calls."
	eachModelAPI(t, func(t *testing.T, api modelAPI) {
		for name, turn := range map[string]modeltest.Turn{
			"text": {Text: "winged\nsandals ☤"}, "calls": both, "the token limit": {Text: "cut", OutOfTokens: true},
			"an error": {Text: "So", StreamError: true, Error: "it melted"},
		} {
			theirs, theirErr := api.ask(t, modeltest.New(t, api.standIn, turn).URL)
			provider := api.adapter(config.Model{BaseURL: modeltest.New(t, api.standIn, turn).URL, Key: modeltest.Key})
			reply, err := provider.Complete(t.Context(), &agent.Request{Model: "scripted", Messages: []agent.Message{{Content: agent.Content{Text: "go"}}}}, func(string) {})
			if turn.StreamError {
				wantText(t, fmt.Sprint(theirErr), turn.Error)
				wantText(t, fmt.Sprint(err), turn.Error)
				continue
			}
			must(t, errors.Join(err, theirErr))
			ours := sdkReply{Text: reply.Text, OutOfTokens: reply.Stop == agent.MaxTokens, Input: reply.Usage.Input, Output: reply.Usage.Output}
			for _, call := range reply.Calls {
				ours.Calls = append(ours.Calls, call.ID+call.Name+string(call.Arguments))
			}
			if diff := cmp.Diff(theirs, ours); diff != "" || ours.Text != turn.Text || len(ours.Calls) != len(turn.Calls) {
				t.Errorf("%s: got %+v (-the SDK's +ours):\n%s", name, ours, diff)
			}
		}
	})
}

func askChatCompletions(t *testing.T, baseURL string) (sdkReply, error) {
	service := openai.NewChatCompletionService(openaioption.WithBaseURL(baseURL), openaioption.WithAPIKey(modeltest.Key))
	stream := service.NewStreaming(t.Context(), openai.ChatCompletionNewParams{Model: "scripted", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("go")}})
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		if !whole.AddChunk(stream.Current()) {
			return sdkReply{}, errors.New("the SDK refused a chunk")
		}
	}
	if stream.Err() != nil {
		return sdkReply{}, stream.Err()
	}
	choice := whole.Choices[0]
	reply := sdkReply{Text: choice.Message.Content, OutOfTokens: choice.FinishReason == "length", Input: whole.Usage.PromptTokens, Output: whole.Usage.CompletionTokens}
	for _, call := range choice.Message.ToolCalls {
		reply.Calls = append(reply.Calls, call.ID+call.Function.Name+call.Function.Arguments)
	}
	return reply, nil
}

func askResponses(t *testing.T, baseURL string) (sdkReply, error) {
	service := openairesponses.NewResponseService(openaioption.WithBaseURL(baseURL), openaioption.WithAPIKey(modeltest.Key))
	input := openairesponses.ResponseInputParam{openairesponses.ResponseInputItemParamOfMessage("go", openairesponses.EasyInputMessageRoleUser)}
	stream := service.NewStreaming(t.Context(), openairesponses.ResponseNewParams{
		Model: "scripted", Store: openai.Bool(false), Input: openairesponses.ResponseNewParamsInputUnion{OfInputItemList: input},
	})
	defer stream.Close()
	var final openairesponses.Response
	var streamed strings.Builder
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case nil:
			return sdkReply{}, fmt.Errorf("the SDK does not know the event %s", stream.Current().Type)
		case openairesponses.ResponseTextDeltaEvent:
			streamed.WriteString(event.Delta)
		case openairesponses.ResponseCompletedEvent:
			final = event.Response
		case openairesponses.ResponseIncompleteEvent:
			final = event.Response
		case openairesponses.ResponseFailedEvent:
			return sdkReply{}, errors.New(event.Response.Error.Message)
		}
	}
	wantEqual(t, "the streamed text", streamed.String(), final.OutputText())
	reply := sdkReply{Text: final.OutputText(), OutOfTokens: final.IncompleteDetails.Reason == "max_output_tokens", Input: final.Usage.InputTokens, Output: final.Usage.OutputTokens}
	for _, item := range final.Output {
		if call, ok := item.AsAny().(openairesponses.ResponseFunctionToolCall); ok {
			reply.Calls = append(reply.Calls, call.CallID+call.Name+call.Arguments)
		}
	}
	return reply, stream.Err()
}

func askAnthropic(t *testing.T, baseURL string) (sdkReply, error) {
	service := anthropicsdk.NewMessageService(anthropicoption.WithBaseURL(strings.TrimSuffix(baseURL, "/v1")), anthropicoption.WithAPIKey(modeltest.Key))
	stream := service.NewStreaming(t.Context(), anthropicsdk.MessageNewParams{
		Model: "scripted", MaxTokens: 100, Messages: []anthropicsdk.MessageParam{anthropicsdk.NewUserMessage(anthropicsdk.NewTextBlock("go"))},
	})
	defer stream.Close()
	var whole anthropicsdk.Message
	for stream.Next() {
		if err := whole.Accumulate(stream.Current()); err != nil {
			return sdkReply{}, err
		}
	}
	reply := sdkReply{OutOfTokens: whole.StopReason == anthropicsdk.StopReasonMaxTokens, Input: whole.Usage.InputTokens, Output: whole.Usage.OutputTokens}
	for _, block := range whole.Content {
		reply.Text += block.Text
		if block.Type == "tool_use" {
			reply.Calls = append(reply.Calls, block.ID+block.Name+string(block.Input))
		}
	}
	return reply, stream.Err()
}
