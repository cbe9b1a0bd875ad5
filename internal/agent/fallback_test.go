package agent_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent/chatcompletions"
	"github.com/talaria-mcp/talaria/internal/agent/responses"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

func refusal(message string) modeltest.Turn {
	return modeltest.Turn{Status: http.StatusBadRequest, Error: message}
}

func settingsFor(server *modeltest.Server) config.Model {
	return config.Model{BaseURL: server.URL, Key: modeltest.Key}
}

func TestTheDefaultReplyLimitGivesWayInAnyWords(t *testing.T) {
	for _, message := range []string{
		"This model's maximum context length is 32768 tokens. However, you requested 32000 output tokens.",
		"The maximum tokens you requested exceeds the model limit of 8192.",
	} {
		model, provider := newClaude(t, refusal(message), answer)
		a, _ := newAgent(t, provider)
		turn(t, a, "go")
		wantEqual(t, "max_tokens", model.Last().MaxTokens, 8192)
	}
}

func TestAProxyIsAskedForTheNameAsWritten(t *testing.T) {
	model, provider := newClaude(t, refusal("no such model"), answer, answer)
	a, _ := newAgent(t, provider)
	a.Model.FallbackName = "as-written"
	turn(t, a, "one")
	turn(t, a, "two")
	wantEqual(t, "model", model.Last().Model, "as-written")
}

func TestReasoningThatAnEndpointDoesNotKnowIsSentOnce(t *testing.T) {
	look := modeltest.Calls("look", "{}")
	model := modeltest.New(t, modeltest.Ollama, look, refusal("property 'reasoning' is unsupported"), look, answer)
	a, _ := newAgent(t, chatcompletions.New(settingsFor(model)))
	a.Model.API = config.ChatCompletions
	addTool(t, a, "look", ok)
	turn(t, a, "go")
	wantEqual(t, "messages with reasoning", model.Last().Reasoning, 0)
}

func TestChatCompletionsStandsInForARefusedDefault(t *testing.T) {
	noScope := modeltest.Turn{Status: http.StatusUnauthorized, Error: "Missing scopes: api.responses.write"}
	first := modeltest.New(t, modeltest.Responses, refusal("the first cause"), noScope)
	second := modeltest.New(t, modeltest.OpenAI, refusal("the second cause"), answer, answer)
	a, user := newAgent(t, responses.New(settingsFor(first)))
	a.Model.API, a.Model.Fallback = config.Responses, chatcompletions.New(settingsFor(second))
	if _, err := a.Turn(t.Context(), "one"); err == nil || !strings.Contains(err.Error(), "the first cause") {
		t.Errorf("when both APIs refuse, got %v", err)
	}
	turn(t, a, "two")
	turn(t, a, "three")
	wantEqual(t, "requests to the Responses API", len(first.Requests()), 2)
	wantEqual(t, "the setting is named", strings.Contains(strings.Join(user.notices, ""), "api_mode: chat_completions"), true)
}
