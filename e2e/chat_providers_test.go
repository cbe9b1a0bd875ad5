package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

func TestCurrentOpenAIModelsCallToolsThroughResponses(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	old := modeltest.New(t, modeltest.OpenAI)
	newHome(t, entry("s", s), old.ConfigFor("gpt-6-sol")).run("chat", "-q", "go").want(1, "needs the Responses API", "codex_responses")

	echo := modeltest.Calls("mcp_s_echo", "{}")
	model := modeltest.New(t, modeltest.Responses, echo, echo, done)
	newHome(t, entry("s", s), model.ConfigFor("gpt-6-sol")).run("chat", "-q", "go").want(0, done.Text)
	wantEqual(t, "reasoning items", model.Last().Reasoning, 2)
}

func TestClaudeKeepsItsThinkingWhenAResultIsCut(t *testing.T) {
	t.Parallel()
	long := toJSON(obj{"raw": toJSON(obj{"content": []obj{{"type": "text", "text": strings.Repeat("x", 300)}}})})
	model := modeltest.New(t, modeltest.Anthropic, modeltest.Calls("mcp_s_result", long, "mcp_s_echo", "{}"), done)
	h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), model.Config(), "tool_budget: {mcp_result_size_chars: 200}")
	h.run("chat", "-q", "go").want(0, done.Text)
	wantEqual(t, "refusals", len(model.Refusals()), 0)
	wantEqual(t, "thinking blocks", model.Last().Reasoning, 2)
}

func TestReasoningGoesBackWhole(t *testing.T) {
	t.Parallel()
	each(t, map[string]modeltest.API{"OpenRouter": modeltest.OpenRouter, "Ollama": modeltest.Ollama}, func(t *testing.T, api modeltest.API) {
		model := modeltest.New(t, api, modeltest.Calls("mcp_s_echo", "{}"), done)
		newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), model.Config()).run("chat", "-q", "go").want(0)
		wantEqual(t, "messages with reasoning", model.Last().Reasoning, 1)
	})
}

func TestOpenRoutersCauseIsShown(t *testing.T) {
	t.Parallel()
	each(t, map[string]modeltest.Turn{
		"as a response": {Status: http.StatusBadRequest, Error: "the real cause"},
		"in the stream": {StreamError: true, Error: "the real cause"},
	}, func(t *testing.T, turn modeltest.Turn) {
		newHome(t, modeltest.New(t, modeltest.OpenRouter, turn).Config()).run("chat", "-q", "go").want(1, "HTTP 400", "the real cause")
	})
}

func TestClaudeGetsItsOwnNameAndRoomToThink(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Anthropic, done, done)
	newHome(t, model.ConfigFor("anthropic/claude-opus-5.5")).run("chat", "-q", "go").want(0)
	wantEqual(t, "model", model.Last().Model, "claude-opus-5-5")
	wantEqual(t, "max_tokens", model.Last().MaxTokens, 32_000)

	newHome(t, model.ConfigFor("claude-3-5-haiku-latest")).run("chat", "-q", "go").want(0)
	wantEqual(t, "max_tokens of an older model", model.Last().MaxTokens, 8192)
}

func TestLlamaCppGetsSchemasThatItCanCompile(t *testing.T) {
	t.Parallel()
	const tool = `{"name":"echo","inputSchema":{"type":"object","properties":{"id":{"type":"string","pattern":"[a-z]+"},"text":{"type":"string","maxLength":10000}}}}`
	each(t, map[string]int{"llamacpp": 0, "lmstudio": 0, "custom": 1}, func(t *testing.T, refusals int) {
		_, provider, _ := strings.Cut(t.Name(), "/")
		model := modeltest.New(t, modeltest.LlamaCpp, modeltest.Calls("mcp_s_echo", "{}"), done)
		h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{Tools: []string{tool}})), strings.Replace(model.Config(), "llamacpp", provider, 1))
		h.run("chat", "-q", "go").want(0, done.Text)
		wantEqual(t, "refusals", len(model.Refusals()), refusals)
	})
}

func TestOllamasSmallContextIsPointedOut(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, modeltest.Ollama, done, done, done)
	h, long := newHome(t, model.Config()), strings.Repeat("word ", 4000)
	wantLacks(t, h.run("chat", "-q", "go").want(0).all(), "OLLAMA_CONTEXT_LENGTH")
	h.run("chat", "-q", long).want(0, "OLLAMA_CONTEXT_LENGTH")
	wantLacks(t, h.setenv("OLLAMA_CONTEXT_LENGTH", "64000").run("chat", "-q", long).want(0).all(), "OLLAMA_CONTEXT_LENGTH")
}

func TestSamplingGoesOnWithoutWhatTheModelRefuses(t *testing.T) {
	t.Parallel()
	type provider struct {
		api    modeltest.API
		model  string
		params obj
	}
	tuned := obj{"temperature": 0.2, "stopSequences": []string{"END", " END"}}
	forced := obj{"tools": []obj{{"name": "look", "inputSchema": obj{"type": "object"}}}, "toolChoice": obj{"mode": "required"}, "stopSequences": []string{"END", " END"}}
	each(t, map[string]provider{
		"Chat Completions": {modeltest.OpenAI, "gpt-6-sol", tuned},
		"Responses":        {modeltest.Responses, "gpt-6-sol", tuned},
		"Anthropic":        {modeltest.Anthropic, "claude-fable-5", forced},
	}, func(t *testing.T, tt provider) {
		model := modeltest.New(t, tt.api, modeltest.Turn{Text: "thyme END more"})
		c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}), "sampling: {expose_client_tools: true}"), model.ConfigFor(tt.model)).connect(overStdio)
		answer := c.sample(tt.params)
		wantContains(t, answer, `"thyme\"`, "stopSequence")
		wantLacks(t, answer, "more")
	})
}

func TestSamplingKeepsSignaturesBetweenRounds(t *testing.T) {
	t.Parallel()
	eachAPI(t, func(t *testing.T, api modeltest.API) {
		if api == modeltest.OpenAI {
			api = modeltest.OpenRouter // OpenAI's Chat Completions returns no reasoning.
		}
		id := "call_1_0"
		if api == modeltest.Anthropic {
			id = "toolu_1_0"
		}
		model := modeltest.New(t, api, modeltest.Calls("look", "{}"), done)
		c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}), "sampling: {expose_client_tools: true}"), model.Config()).connect(overStdio)
		tools := []obj{{"name": "look", "inputSchema": obj{"type": "object"}}}
		messages := []obj{{"role": "user", "content": obj{"type": "text", "text": "look"}}}
		wantContains(t, c.sample(obj{"tools": tools, "messages": messages}), id)
		messages = append(messages,
			obj{"role": "assistant", "content": []obj{{"type": "tool_use", "id": id, "name": "look", "input": obj{}}}},
			obj{"role": "user", "content": []obj{{"type": "tool_result", "toolUseId": id, "content": []obj{{"type": "text", "text": "seen"}}}}})
		wantContains(t, c.sample(obj{"tools": tools, "messages": messages}), "All done")
		wantEqual(t, "pieces of reasoning", model.Last().Reasoning, 1)
	})
}
