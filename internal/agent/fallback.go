package agent

import (
	"slices"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/config"
)

// smallMaxTokens is an output limit that older Claude models and compatible endpoints accept.
const smallMaxTokens = 8192

// simplify removes from a request the optional part that the provider's refusal
// names, and says what that was. It returns "" if there is nothing to remove. A
// part can be removed only once, so repeating simplified requests comes to an end.
//
// Which models accept what changes with each release, so the refusal decides and not a list of models.
func (m *Model) simplify(request *Request, refusal *APIError) (removed string) {
	if refusal.isRateLimit() || refusal.isUnauthorized() {
		return ""
	}
	isInvalid := !refusal.isOutage() && !refusal.isContextOverflow()
	switch {
	case isInvalid && refusal.Mentions("temperature") && request.Temperature != nil:
		request.Temperature = nil
		return "the temperature"
	case isInvalid && refusal.Mentions("stop") && request.Stop != nil:
		request.Stop = nil
		return "the stop sequences"
	case isInvalid && refusal.Mentions("tool_choice", "tool choice", "forces tool use") && request.ToolChoice == "required":
		request.ToolChoice = ""
		return "forced tool use"
	case refusal.Mentions("token") && !refusal.Mentions("prompt is too long") && m.API == config.AnthropicMessages && request.MaxTokens == 0:
		request.MaxTokens, m.MaxTokens = smallMaxTokens, smallMaxTokens
		return "a reply limit above 8,192 tokens"
	case refusal.Mentions("grammar", "schema conversion", "pattern must start") && m.dialect() != schema.Local && len(request.Tools) > 0:
		m.needsGrammar = true
		request.Tools = forGrammar(request.Tools)
		return "some constraints in the tools' schemas"
	case isInvalid && refusal.Mentions("thinking", "reasoning", "encrypted") && dropReasoning(request.Messages):
		// An endpoint that does not know the member would refuse it in every round.
		m.refusesReasoning = m.API == config.ChatCompletions && !refusal.Mentions("signature", "thinking")
		return "its earlier reasoning"
	case refusal.Mentions("image", "multimodal") && dropImages(request.Messages):
		return "the images"
	case isInvalid && refusal.Mentions("model") && m.FallbackName != "" && request.Model != m.FallbackName:
		request.Model, m.Name = m.FallbackName, m.FallbackName
		return "the usual form of its name"
	}
	return ""
}

// forGrammar returns the tools with their schemas repaired again, for a provider that compiles
// schemas into a grammar.
func forGrammar(tools []Tool) []Tool {
	tools = slices.Clone(tools)
	for i, tool := range tools {
		if repaired, err := schema.Repair(schema.Local, tool.Name, tool.Schema); err == nil {
			tools[i].Schema = repaired.JSON
		}
	}
	return tools
}

// dropReasoning removes the stored reasoning from messages, and reports whether there was any.
// Claude refuses it once the tools, the system prompt or an earlier message have changed.
func dropReasoning(messages []Message) (dropped bool) {
	for i := range messages {
		if messages[i].Reasoning != nil {
			messages[i].Reasoning, dropped = nil, true
		}
	}
	return dropped
}

// dropImages removes the images from the results in messages, and reports whether there were any.
// An image that the model can't take would otherwise fail every later request too.
func dropImages(messages []Message) (dropped bool) {
	for _, m := range messages {
		for i := range m.Results {
			if result := &m.Results[i]; result.Images != nil {
				result.Text += "\n[The images were left out: the model's provider refused them.]"
				result.Images, dropped = nil, true
			}
		}
	}
	return dropped
}
