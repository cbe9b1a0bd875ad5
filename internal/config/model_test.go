package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAKeyGoesOnlyWhereItWasMeantTo(t *testing.T) {
	const keys = "OPENAI_API_KEY=openai-key\nANTHROPIC_API_KEY=anthropic-key\nMINE=my-key\n"
	const local = "http://127.0.0.1:9/v1"
	for _, tt := range []struct {
		yaml   string
		choice ModelChoice
		want   string // name, API, address and key; or part of an error
	}{
		{"model: gpt-5", ModelChoice{}, "gpt-5 chat_completions https://api.openai.com/v1 [openai-key]"},
		{"", ModelChoice{Name: "claude-x"}, "claude-x anthropic_messages https://api.anthropic.com [anthropic-key]"},
		{"model: {default: anthropic/claude-x, provider: anthropic, base_url: 'https://openrouter.ai/api/v1'}", ModelChoice{},
			"claude-x anthropic_messages https://api.anthropic.com [anthropic-key]"},
		{"model: {default: a/b, provider: openrouter}", ModelChoice{}, "a/b chat_completions https://openrouter.ai/api/v1 [openai-key]"},
		{"model: {default: a/b, base_url: 'https://openrouter.ai/api/v1'}", ModelChoice{}, "a/b chat_completions https://openrouter.ai/api/v1 []"},
		{"model: {model: m, base_url: '" + local + "', api_key: '${MINE}'}", ModelChoice{}, "m chat_completions " + local + " [my-key]"},
		{"model: {model: m, base_url: '" + local + "', api_key: '${MINE}'}", ModelChoice{BaseURL: local + "beta"}, "m chat_completions " + local + "beta [my-key]"},
		{"model: {model: m, provider: openai, api_key: '${MINE}'}", ModelChoice{BaseURL: local}, "m chat_completions " + local + " []"},
		{"model: {model: m, provider: openai, api_key: '${MINE}'}", ModelChoice{Provider: "anthropic"}, "m anthropic_messages https://api.anthropic.com [anthropic-key]"},
		{"model: {provider: 'custom:lab'}\ncustom_providers: [{name: Lab, model: m, base_url: '" + local + "', key_env: MINE, api_mode: anthropic_messages}]", ModelChoice{},
			"m anthropic_messages " + local + " [my-key]"},
		{"", ModelChoice{Name: "q", Provider: "ollama"}, "q chat_completions http://127.0.0.1:11434/v1 []"},
		{"model: {default: m, provider: LAB}\nproviders: {lab: {base_url: '" + local + "', key_env: MINE}}", ModelChoice{}, "m chat_completions " + local + " [my-key]"},
		{"", ModelChoice{}, "no model is named"},
		{"model: {default: m, provider: openai}\nproviders: {lab: {base_url: '" + local + "', model: own}}", ModelChoice{Provider: "lab"}, "own chat_completions " + local + " []"},
		{"model: {default: m, provider: openai}\nproviders: {lab: {base_url: '" + local + "', model: own}}", ModelChoice{Provider: "lab", Name: "flag"}, "flag chat_completions " + local + " []"},
		{"model: {default: main, provider: lab}\nproviders: {lab: {base_url: '" + local + "', model: own}}", ModelChoice{Provider: "lab"}, "main chat_completions " + local + " []"},
		{"model: m", ModelChoice{Provider: "vllm"}, `"vllm" has no address`},
		{"model: {default: m, provider: elsewhere}", ModelChoice{}, `"elsewhere" is not one that Talaria knows`},
		{"model: {default: m, api_key: '${UNSET}'}", ModelChoice{}, "config.yaml:1: model.api_key uses ${UNSET}"},
		{"model: {default: m, provider: p}\nproviders: {p: {base_url: '" + local + "', api_mode: codex_responses}}", ModelChoice{}, "api_mode must be"},
		{"model: m", ModelChoice{BaseURL: "localhost:9"}, "--base-url must be"},
	} {
		c := load(t, tt.yaml, keys)
		same(t, []Problem(nil), c.Problems)
		m, err := c.Model(tt.choice)
		if got := fmt.Sprintf("%s %s %s [%s]", m.Name, m.API, m.BaseURL, m.Key); err == nil && got != tt.want || err != nil && !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s with %+v:\n got %s, %v\nwant %s", tt.yaml, tt.choice, got, err, tt.want)
		}
	}
}

func TestSamplingPrefersTheAuxiliaryModel(t *testing.T) {
	const main = "model: {default: main, base_url: 'http://127.0.0.1:1', api_key: main-key}\n"
	for aux, want := range map[string]string{
		"{provider: auto, model: ''}":                    "flag http://127.0.0.1:1 [main-key] 30s",
		"{model: small, timeout: 5}":                     "small http://127.0.0.1:1 [main-key] 5s",
		"{model: small, base_url: 'http://127.0.0.1:2'}": "small http://127.0.0.1:2 [] 30s",
	} {
		m, err := load(t, main+"auxiliary: {mcp: "+aux+"}", "").SamplingModel(ModelChoice{Name: "flag"}, "")
		same(t, nil, err)
		same(t, want, fmt.Sprintf("%s %s [%s] %v", m.Name, m.BaseURL, m.Key, m.Timeout))
	}
}
