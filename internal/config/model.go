package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An API is the wire format of a model's endpoint, by Hermes's name for it.
type API string

// The APIs.
const (
	ChatCompletions   API = "chat_completions"
	Responses         API = "codex_responses"
	AnthropicMessages API = "anthropic_messages"
)

// A Model is all that it takes to ask a model.
type Model struct {
	Name          string // as the provider knows it
	GivenName     string // as the user wrote it
	Provider      string
	API           API
	BaseURL       string
	Key           string
	KeyCommand    string // prints the key, where Key is empty
	KeyAdvice     string // how to set a key
	NeedsKey      bool   // the endpoint is known to refuse requests without one
	Headers       map[string]string
	ExtraBody     map[string]any // JSON of the user's own
	MaxTokens     int            // 0 leaves it to the provider
	ContextLength int
	TruncatesAt   int           // the tokens beyond which the provider silently drops messages, or 0 if it refuses them
	Timeout       time.Duration // of a sampling request

	// Secrets are the values above that must stay out of errors and logs.
	Secrets []string
}

// A ModelChoice is what flags say of the model. It beats the config.
type ModelChoice struct{ Name, Provider, BaseURL string }

// modelKeyVariable is the only key that an endpoint gets which the config does not name.
const modelKeyVariable = "TALARIA_MODEL_KEY"

// Model resolves the model for a chat. Its keys are read only now, so that a
// mistake in them troubles nobody who uses no model.
func (c *Config) Model(choice ModelChoice) (Model, error) {
	s := c.newAgentReader()
	return s.model(s.hermesBlock("model"), choice)
}

// SamplingModel is [Config.Model], with a name that may be empty and then auxiliary.mcp coming first.
func (c *Config) SamplingModel(choice ModelChoice, name string) (Model, error) {
	s := c.newAgentReader()
	keys, aux := s.hermesBlock("model"), s.hermesBlock("auxiliary", "mcp")
	if named := s.firstText(aux["provider"]); named != "" && !inWordList(named, "auto main") || s.firstText(aux["base_url"]) != "" {
		keys, choice = aux, ModelChoice{}
	}
	choice.Name = cmp.Or(name, s.firstText(aux["model"]), choice.Name)
	m, err := s.model(keys, choice)
	m.Timeout = s.seconds(aux["timeout"], 30*time.Second)
	return m, err
}

// newAgentReader reads a section after the load. Its problems are the caller's to report.
func (c *Config) newAgentReader() *sectionReader {
	return (&loader{cfg: c, secrets: secretSet{}}).newSectionReader("")
}

// hermesBlock returns the entries of one of Hermes's blocks, whose other keys are not ours to judge.
func (s *sectionReader) hermesBlock(path ...string) map[string]field {
	keys := map[string]field{}
	for _, f := range s.cfg.agentSections.find(path...) {
		if f.path = strings.Join(path, "."); f.kind == scalar {
			keys[""] = f
			continue
		}
		for _, entry := range s.entries(f, Error) {
			keys[entry.key] = entry
		}
	}
	return keys
}

func (s *sectionReader) firstText(fields ...field) string {
	for _, f := range fields {
		if text, _ := s.text(f, Error, "text"); strings.TrimSpace(text) != "" {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

func (s *sectionReader) model(keys map[string]field, choice ModelChoice) (Model, error) {
	name := cmp.Or(choice.Name, s.firstText(keys["default"], keys["model"], keys[""]))
	m, err := s.endpoint(keys, choice, name)
	if p := s.firstError(); p != nil {
		return m, *p
	} else if err != nil {
		return m, err
	}
	if choice.Provider != "" && choice.Provider != s.firstText(keys["provider"]) {
		name = cmp.Or(choice.Name, m.Name, name) // model.default was chosen for another provider
	}
	if m.Name = cmp.Or(name, m.Name); m.Name == "" {
		return m, fmt.Errorf("no model is named; pass --model, or set model.default in %s", s.cfg.Path)
	}
	m.GivenName, m.Name = m.Name, normalizeModelName(m.Provider, m.Name)
	if m.Provider == "kimi-coding" && strings.HasPrefix(m.Key, "sk-kimi-") && sameOrigin(m.BaseURL, moonshotURL) {
		m.BaseURL = kimiCodeURL // Kimi Code's keys work only there.
		if m.API == ChatCompletions {
			m.BaseURL += "/v1"
		}
	}
	m.API = cmp.Or(m.API, m.defaultAPI())
	if m.isOllama() {
		fromEnvironment, _ := strconv.Atoi(s.cfg.Getenv("OLLAMA_CONTEXT_LENGTH")) // Anything else counts as unset.
		m.TruncatesAt = s.count(keys["context_length"], cmp.Or(max(fromEnvironment, 0), ollamaContextLength))
	}
	m.MaxTokens, m.ContextLength = s.count(keys["max_tokens"], 0), s.count(keys["context_length"], 128_000)
	m.NeedsKey = strings.HasPrefix(providerAt(m.BaseURL).baseURL, "https:")
	s.secrets.addCredential(m.Key)
	m.Secrets = s.secrets.longestFirst()
	return m, nil
}

// endpoint finds where the model is. A key or header goes only to the origin that it was set for.
func (s *sectionReader) endpoint(keys map[string]field, choice ModelChoice, name string) (Model, error) {
	id := s.firstText(keys["provider"])
	if choice.Provider != "" && choice.Provider != id {
		id, keys = choice.Provider, nil
	}
	m, err := s.configuredEndpoint(keys, id, name)
	if choice.BaseURL == "" {
		if err == nil && m.BaseURL == "" {
			err = s.noEndpointError(id)
		}
		return m, err
	}
	s.secrets.addURL(choice.BaseURL)
	if address, bad := url.Parse(choice.BaseURL); bad != nil || address.Host == "" || !inWordList(address.Scheme, "http https") {
		return m, errors.New("--base-url must be an http:// or https:// address, such as http://127.0.0.1:11434/v1")
	}
	if choice.Provider != "" && err != nil {
		return m, err
	}
	if choice.Provider == "" && !sameOrigin(m.BaseURL, choice.BaseURL) {
		s.problems = nil
		m = s.knownEndpoint(providerAt(choice.BaseURL))
	}
	m.BaseURL = choice.BaseURL
	return m, nil
}

func (s *sectionReader) noEndpointError(id string) error {
	switch described := s.providerIDs(); {
	case id != "" && id != "auto":
		return fmt.Errorf("the provider %q has no address; pass --base-url, or set its base_url in %s", printableKey(id), s.cfg.Path)
	case len(described) > 0:
		return fmt.Errorf("no provider is chosen; pass --provider, or set model.provider in %s, to one of: %s", s.cfg.Path, strings.Join(described, ", "))
	}
	return fmt.Errorf("no provider is set up; set a key such as OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY in %s, or pass --base-url", s.cfg.DotenvPath())
}

func (s *sectionReader) knownEndpoint(p provider) Model {
	m := Model{Provider: p.name(), BaseURL: p.baseURL, Headers: map[string]string{}}
	s.setKeyFromEnv(&m, strings.Fields(cmp.Or(p.variables, modelKeyVariable))...)
	return m
}

func (s *sectionReader) setKeyFromEnv(m *Model, variables ...string) {
	m.Key, m.KeyAdvice = "", fmt.Sprintf("set %s in %s or the environment", variables[0], s.cfg.DotenvPath())
	for _, variable := range variables {
		m.Key = cmp.Or(m.Key, strings.TrimSpace(s.cfg.Getenv(variable)))
	}
}

// guessProvider takes the first whose key is set, and prefers the model's own maker.
func (s *sectionReader) guessProvider(name string) provider {
	hasKey := func(p provider) bool { return p.variables != "" && s.knownEndpoint(p).Key != "" }
	maker := map[string]string{"claude": "anthropic", "gpt": "openai", "gemini": "gemini"}[strings.Split(name, "-")[0]]
	if p, ok := findProvider(func(p provider) bool { return p.name() == maker && hasKey(p) }); ok {
		return p
	}
	// HF_TOKEN is set on many machines for other reasons.
	if p, ok := findProvider(func(p provider) bool { return p.name() != "huggingface" && hasKey(p) }); ok {
		return p
	}
	return provider{names: "custom"}
}

func (s *sectionReader) configuredEndpoint(keys map[string]field, id, name string) (m Model, err error) {
	own := s.userProvider(strings.TrimPrefix(id, "custom:"))
	known, isKnown := findProvider(func(p provider) bool { return inWordList(strings.ToLower(id), p.names) })
	base := ""
	for _, f := range []field{keys["base_url"], own["base_url"]} {
		if base == "" && s.firstText(f) != "" {
			base = s.httpURL(f)
		}
	}
	switch automatic := id == "" || id == "auto"; {
	case isKnown:
		// Hermes's template leaves OpenRouter's address in place when the provider changes.
		if other := providerAt(base); other.variables != "" && known.variables != "" && other != known {
			base = ""
		}
	case automatic && base == "":
		known = s.guessProvider(name)
	case automatic || len(own) > 0:
		known = providerAt(base)
	default:
		return m, fmt.Errorf("the provider %q is not one that Talaria knows; describe it under providers: in %s, or pass --base-url", printableKey(id), s.cfg.Path)
	}
	m = s.knownEndpoint(known)
	m.BaseURL, m.Name = cmp.Or(base, m.BaseURL), s.firstText(own["model"])
	if id == "openrouter" { // as in Hermes, but never by a guess
		s.setKeyFromEnv(&m, "OPENROUTER_API_KEY", "OPENAI_API_KEY")
	}
	if variable := s.firstText(own["key_env"]); variable != "" {
		s.setKeyFromEnv(&m, variable)
	}
	if key := s.firstText(keys["api_key"], own["api_key"]); key != "" {
		m.Key, m.KeyAdvice = key, "check api_key in "+s.cfg.Path
	} else if m.KeyCommand = own["key_cmd"].text; m.KeyCommand != "" {
		m.Key, m.KeyAdvice = "", "check key_cmd in "+s.cfg.Path
	}
	for _, f := range []field{own["extra_headers"], keys["default_headers"], keys["extra_headers"]} {
		maps.Copy(m.Headers, s.readHeaders(f))
	}
	m.ExtraBody, _ = s.jsonValue(own["extra_body"]).(map[string]any)
	m.API = API(s.firstText(keys["api_mode"], own["api_mode"]))
	if !slices.Contains([]API{"", ChatCompletions, Responses, AnthropicMessages}, m.API) {
		return m, fmt.Errorf("api_mode must be %s, %s or %s in %s; Talaria speaks no other", ChatCompletions, Responses, AnthropicMessages, s.cfg.Path)
	}
	return m, nil
}

// providerIDs returns the keys under providers.
func (s *sectionReader) providerIDs() (ids []string) {
	for _, block := range s.cfg.agentSections.all("providers") {
		for _, entry := range block.children {
			if entry.key != "" {
				ids = append(ids, entry.key)
			}
		}
	}
	return ids
}

// userProvider returns the user's description of a provider, from either of Hermes's places for one.
func (s *sectionReader) userProvider(id string) map[string]field {
	ids := s.providerIDs()
	if i := slices.IndexFunc(ids, func(other string) bool { return strings.EqualFold(other, id) }); i >= 0 && !slices.Contains(ids, id) {
		id = ids[i]
	}
	keys := s.hermesBlock("providers", id)
	for _, list := range s.cfg.agentSections.all("custom_providers") {
		list.path = list.key
		for _, item := range list.items() {
			if len(keys) == 0 && slices.ContainsFunc(item.all("name"), func(name field) bool { return strings.EqualFold(name.text, id) }) {
				for _, entry := range s.entries(item, Error) {
					keys[entry.key] = entry
				}
			}
		}
	}
	return keys
}

// jsonValue returns a value for encoding as JSON.
func (s *sectionReader) jsonValue(f field) any {
	switch f.kind {
	case mapping:
		object := map[string]any{}
		for _, entry := range s.entries(f, Error) {
			object[entry.key] = s.jsonValue(entry)
		}
		return object
	case list:
		array := []any{}
		for _, item := range f.items() {
			array = append(array, s.jsonValue(item))
		}
		return array
	case scalar:
		if !f.quoted && json.Valid([]byte(f.text)) {
			return json.RawMessage(f.text)
		}
		return s.firstText(f)
	}
	return nil
}
