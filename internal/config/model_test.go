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
		{"model: gpt-5", ModelChoice{}, "gpt-5 codex_responses https://api.openai.com/v1 [openai-key]"},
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
		{"model: {default: m, provider: p}\nproviders: {p: {base_url: '" + local + "', api_mode: bedrock_converse}}", ModelChoice{}, "api_mode must be"},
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

func TestTheAPIAndAddressFollowTheProvider(t *testing.T) {
	const openAI, mine = "https://api.openai.com/v1", "model: {default: m, provider: mine}\nproviders: "
	for yaml, want := range map[string]string{
		"model: {default: m, provider: openai}":                                                                  "codex_responses " + openAI,
		"model: {default: m, base_url: 'https://eu.api.openai.com/v1'}":                                          "codex_responses https://eu.api.openai.com/v1",
		"model: {default: m, provider: openai, api_mode: chat_completions}":                                      "chat_completions " + openAI,
		"model: {default: m, provider: openai, base_url: 'http://127.0.0.1:9'}":                                  "chat_completions http://127.0.0.1:9",
		"model: {default: m, base_url: 'http://127.0.0.1:9', api_mode: codex_responses}":                         "codex_responses http://127.0.0.1:9",
		mine + "{mine: {base_url: '" + openAI + "', extra_body: {service_tier: flex}}}":                          "codex_responses " + openAI,
		"model: {default: m, provider: kimi-coding, api_key: sk-kimi-1, base_url: 'https://api.moonshot.ai/v1'}": "chat_completions https://api.moonshot.ai/v1",
		"model: {default: m, provider: kimi-coding, api_key: sk-older}":                                          "chat_completions https://api.moonshot.ai/v1",
		"model: {default: m, provider: kimi-coding, api_key: sk-kimi-1}":                                         "anthropic_messages https://api.kimi.com/coding",
		"model: {default: m, provider: kimi-coding, api_key: sk-kimi-1, api_mode: chat_completions}":             "chat_completions https://api.kimi.com/coding/v1",
		"model: {default: m, provider: kimi-coding, api_key: sk-kimi-1, base_url: 'http://127.0.0.1:9'}":         "chat_completions http://127.0.0.1:9",
	} {
		m, err := load(t, yaml, "").Model(ModelChoice{})
		if got := fmt.Sprint(m.API, " ", m.BaseURL); err != nil || got != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", yaml, got, err, want)
		}
	}
}

func TestNormalizeModelName(t *testing.T) {
	for _, tt := range []struct{ provider, name, want string }{
		{"anthropic", "anthropic/claude-opus-5.5", "claude-opus-5-5"},
		{"anthropic", "MiniMax-M2.7", "MiniMax-M2.7"},
		{"openai", "openai/gpt-6.2-sol", "gpt-6.2-sol"},
		{"gemini", "google/gemini-2.5-pro", "gemini-2.5-pro"},
		{"zai", "z-ai/glm-5.1", "glm-5.1"},
		{"openrouter", "claude-opus-5.5", "anthropic/claude-opus-5.5"},
		{"openrouter", "qwen3.5-plus", "qwen/qwen3.5-plus"},
		{"openrouter", "someone/llama-tuned", "someone/llama-tuned"},
		{"nous-api", "Hermes-4-405B", "Hermes-4-405B"},
		{"custom", "openai/gpt-oss-20b", "openai/gpt-oss-20b"},
	} {
		same(t, tt.want, normalizeModelName(tt.provider, tt.name))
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
