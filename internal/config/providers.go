package config

import (
	"net/url"
	"slices"
	"strings"
)

// A provider is a built-in model provider, which the user can choose by its name alone.
type provider struct {
	names     string // separated by spaces; the first is the usual one
	variables string // the environment variables that may hold its key, separated by spaces
	baseURL   string
}

// Addresses and ports that decide how a model is reached.
const (
	openAIURL   = "https://api.openai.com/v1"
	moonshotURL = "https://api.moonshot.ai/v1"
	kimiCodeURL = "https://api.kimi.com/coding"
	ollamaPort  = "11434"
)

// ollamaContextLength is Ollama's default on a machine with less than 24 GiB of video memory.
const ollamaContextLength = 4096

// providers lists the built-in providers, in the order in which guessProvider tries them.
func providers() []provider {
	return []provider{
		{"openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"},
		{"anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com"},
		{"openai", "OPENAI_API_KEY", openAIURL},
		{"gemini", "GOOGLE_API_KEY GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"},
		{"nous-api", "NOUS_API_KEY", "https://inference-api.nousresearch.com/v1"},
		{"zai", "GLM_API_KEY", "https://api.z.ai/api/paas/v4"},
		{"kimi-coding", "KIMI_API_KEY", moonshotURL},
		{"huggingface", "HF_TOKEN", "https://router.huggingface.co/v1"},
		{"lmstudio", "LM_API_KEY", "http://127.0.0.1:1234/v1"},
		{"ollama", "", "http://127.0.0.1:" + ollamaPort + "/v1"},
		{"llamacpp", "", ""},
		{"custom vllm", "", ""},
	}
}

func (p provider) name() string { return strings.Fields(p.names)[0] }

func findProvider(matches func(provider) bool) (provider, bool) {
	if i := slices.IndexFunc(providers(), matches); i >= 0 {
		return providers()[i], true
	}
	return provider{}, false
}

// providerAt returns the provider whose address has the origin of baseURL, or else the custom one.
func providerAt(baseURL string) provider {
	if known, ok := findProvider(func(p provider) bool { return sameOrigin(p.baseURL, baseURL) }); ok {
		return known
	}
	return provider{names: "custom"}
}

func sameOrigin(a, b string) bool {
	first, err1 := url.Parse(a)
	second, err2 := url.Parse(b)
	return err1 == nil && err2 == nil && first.Host != "" && first.Scheme == second.Scheme && strings.EqualFold(first.Host, second.Host)
}

// UseKey sets the API key, and with it the address and the API where the config leaves those open.
func (m *Model) UseKey(key string) {
	m.Key = key
	if m.Provider == "kimi-coding" && strings.HasPrefix(key, "sk-kimi-") && !m.addressIsGiven {
		m.BaseURL = kimiCodeURL // Kimi Code's keys work only at this address.
		if m.API == ChatCompletions && !m.APIIsDefault {
			m.BaseURL += "/v1"
		}
	}
	if m.APIIsDefault {
		m.API = m.defaultAPI()
	}
}

// defaultAPI returns the API of a model whose api_mode is not set.
func (m *Model) defaultAPI() API {
	if m.Provider == "anthropic" || strings.TrimRight(m.BaseURL, "/") == kimiCodeURL {
		return AnthropicMessages
	}
	// OpenAI's regional addresses, such as eu.api.openai.com, are subdomains.
	if address, err := url.Parse(m.BaseURL); err == nil && strings.HasSuffix("."+strings.ToLower(address.Hostname()), ".api.openai.com") {
		return Responses
	}
	return ChatCompletions
}

// isOllama reports whether the provider is Ollama, or is a custom one on Ollama's port.
func (m *Model) isOllama() bool {
	address, err := url.Parse(m.BaseURL)
	if err != nil || address.Hostname() == "ollama.com" { // Ollama's hosted models have their whole context.
		return false
	}
	return m.Provider == "ollama" || m.Provider == "custom" && address.Port() == ollamaPort
}

// normalizeModelName returns a model's name in the form that a provider knows, as
// Hermes does. Routers want "maker/model", and a maker wants the bare name.
func normalizeModelName(provider, name string) string {
	if inWordList(provider, "openrouter nous-api") {
		if maker := makerOf(name); maker != "" && !strings.Contains(name, "/") {
			return maker + "/" + name
		}
		return name
	}
	ownPrefixes := map[string]string{
		"anthropic": "anthropic", "openai": "openai", "gemini": "google gemini",
		"zai": "z-ai zai", "kimi-coding": "moonshotai kimi-coding",
	}
	if prefix, bare, found := strings.Cut(name, "/"); found && bare != "" && inWordList(strings.ToLower(prefix), ownPrefixes[provider]) {
		name = bare
	}
	// Anthropic writes versions with hyphens. Other makers' models behind its API keep their dots.
	if provider == "anthropic" && strings.HasPrefix(name, "claude") {
		return strings.ReplaceAll(name, ".", "-")
	}
	return name
}

// makerOf returns the routers' name for the maker of a model, or "" if it is not known.
func makerOf(name string) string {
	for maker, families := range map[string]string{
		"anthropic": "claude", "openai": "gpt o1 o3 o4", "google": "gemini gemma", "deepseek": "deepseek", "z-ai": "glm",
		"moonshotai": "kimi", "minimax": "minimax", "x-ai": "grok", "qwen": "qwen", "xiaomi": "mimo", "nvidia": "nemotron",
		"meta-llama": "llama", "stepfun": "step", "arcee-ai": "trinity",
	} {
		for family := range strings.FieldsSeq(families) {
			if strings.HasPrefix(strings.ToLower(name), family) {
				return maker
			}
		}
	}
	return ""
}
