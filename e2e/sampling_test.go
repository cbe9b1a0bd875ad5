package e2e

import (
	"maps"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

// sample has the server s ask for a completion, and returns what the call said.
func (c *client) sample(more obj) string {
	c.t.Helper()
	params := obj{"maxTokens": 900, "messages": []obj{{"role": "user", "content": obj{"type": "text", "text": "a rhyme"}}}}
	maps.Copy(params, more)
	return string(c.call("mcp_s_ask", toJSON(obj{"method": "sampling/createMessage", "params": params})).value)
}

func TestOurModelAnswersWhatNoClientTakes(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"old server": mcptest.Handshake, "new server": mcptest.Stateless}, func(t *testing.T, version string) {
		eachClientMode(t, func(t *testing.T, w clientMode) {
			model := modeltest.New(t, modeltest.OpenAI, modeltest.Turn{Text: "time and thyme"})
			s := mcptest.Stdio(t, mcptest.Spec{Versions: []string{version}})
			c := newHome(t, entry("s", s, "sampling: {max_tokens_cap: 50, max_rpm: 1, model: small}"), model.Config()).connect(w)
			wantContains(t, c.sample(nil), "time and thyme", "endTurn")
			wantEqual(t, "model", model.Last().Model, "small")
			wantEqual(t, "tokens", model.Last().MaxTokens, 50)
			wantContains(t, c.sample(nil), "max_rpm")
		})
	})
}

func TestServeSpendsTheKeyOnlyWhereTheConfigSaysSo(t *testing.T) {
	t.Parallel()
	model, s := modeltest.New(t, modeltest.Anthropic, modeltest.Calls("mcp_s_sample", "{}"), modeltest.Turn{Text: "from our model"}, done), mcptest.Stdio(t, mcptest.Spec{})
	for _, block := range []string{"", "sampling:", "sampling: {enabled: false, max_rpm: 5}"} {
		wantLacks(t, newHome(t, entry("s", s, block), model.Config()).connect(overStdio).sample(nil), "assistant")
	}
	old := mcptest.Stdio(t, mcptest.Spec{Versions: []string{mcptest.Handshake}})
	wantContains(t, newHome(t, entry("s", old), model.Config()).connect(overStdio).sample(nil), "sampling: true")
	c := newHome(t, entry("s", s, "sampling: true"), model.Config()).connect(overStdio.declaring(canAnswer))
	call := c.startCall("mcp_s_sample", "{}")
	c.answer("sampling/createMessage", `{"role":"assistant","model":"m","content":{"type":"text","text":"from the client"}}`)
	call.await().wantText("from the client")
	wantEqual(t, "requests", len(model.Requests()), 0)

	newHome(t, entry("s", s), model.Config()).run("chat", "-q", "go").want(0)
	wantContains(t, model.Last().Results[0], "from our model")
}

func TestSamplingKeepsToItsLimits(t *testing.T) {
	t.Parallel()
	hint := func(name string) obj { return obj{"modelPreferences": obj{"hints": []obj{{"name": name}}}} }
	tools := obj{"tools": []obj{{"name": "look", "inputSchema": obj{"type": "object"}}}}
	look := modeltest.Calls("look", `{"at":"it"}`)
	type limit struct {
		block  string
		script []modeltest.Turn
		params obj
		says   []string // for each request
	}
	each(t, map[string]limit{
		"a hint among the allowed": {"allowed_models: [big-1, tiny-1]", []modeltest.Turn{done}, hint("tiny"), []string{"tiny-1"}},
		"a hint outside them":      {"allowed_models: [tiny-1]", nil, hint("big"), []string{"allowed_models"}},
		"a hint with no list":      {"", []modeltest.Turn{done}, hint("costly"), []string{"scripted"}},
		"timeout":                  {"timeout: 0.5", []modeltest.Turn{{Hang: true}}, nil, []string{"timed out"}},
		"tools not offered":        {"", nil, tools, []string{"expose_client_tools"}},
		"no rounds":                {"expose_client_tools: true, max_tool_rounds: 0", nil, tools, []string{"max_tool_rounds"}},
		"one round":                {"expose_client_tools: true, max_tool_rounds: 1", []modeltest.Turn{look, look}, tools, []string{"toolUse", "max_tool_rounds"}},
		"a provider's own words":   {"", []modeltest.Turn{{Status: 400, Error: "private remark"}}, nil, []string{"Sampling failed"}},
	}, func(t *testing.T, tt limit) {
		model := modeltest.New(t, modeltest.Anthropic, tt.script...)
		c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}), "sampling: {"+tt.block+"}"), model.Config()).connect(overStdio)
		for _, part := range tt.says {
			answer := c.sample(tt.params)
			wantContains(t, answer, part)
			wantLacks(t, answer, "private remark")
		}
	})
}
