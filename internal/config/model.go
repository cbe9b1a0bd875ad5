package config

import (
	"cmp"
	"fmt"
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

// A Model holds everything that is needed to send a request to a model.
type Model struct {
	Name          string // the name that the provider expects
	GivenName     string // the name as the user wrote it
	FallbackName  string // to try if a proxy does not know Name; may be empty
	Provider      string
	API           API
	APIIsDefault  bool // api_mode is not set
	BaseURL       string
	Key           string
	KeyCommand    string // a command that prints the key; used when Key is empty
	KeyAdvice     string // a hint for messages on how to set the key
	NeedsKey      bool   // the endpoint is known to refuse requests without one
	Headers       map[string]string
	ExtraBody     map[string]any // the user's additional members for each request
	MaxTokens     int            // 0 means the provider's default
	ContextLength int
	TruncatesAt   int           // the number of tokens beyond which the provider silently drops messages, or 0 if it returns an error
	Timeout       time.Duration // the timeout of a sampling request

	// Secrets are the values above that must stay out of errors and logs.
	Secrets []string

	addressIsGiven bool // BaseURL comes from the config or a flag
}

// A ModelChoice holds the command-line flags that choose a model. They take precedence over the
// config.
type ModelChoice struct{ Name, Provider, BaseURL string }

// modelKeyVariable holds the key for an endpoint that has no variable of its own. No other key is
// sent to such an endpoint unless the config names it.
const modelKeyVariable = "TALARIA_MODEL_KEY"

// Model resolves the model for a chat. The settings are read now and not by [Load], so that a
// mistake in them does not affect people who use no model.
func (c *Config) Model(choice ModelChoice) (Model, error) {
	s := c.newAgentReader()
	return s.model(s.hermesBlock("model"), choice)
}

// SamplingModel resolves the model for a server's sampling requests. It is like [Config.Model],
// except that name, if it is not empty, and then the auxiliary.mcp block take precedence.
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

// newAgentReader returns a reader for the blocks that are read after [Load]. The caller must report
// its problems.
func (c *Config) newAgentReader() *sectionReader {
	return newLoader(c).newSectionReader("")
}

// hermesBlock returns the entries of one of Hermes's blocks, by key. Unknown keys are not reported,
// because Hermes may use them. If the block is a scalar, it is returned under the key "".
func (s *sectionReader) hermesBlock(path ...string) map[string]field {
	keys := map[string]field{}
	for _, f := range s.cfg.agentSections.find(path...) {
		f.path = strings.Join(path, ".")
		if f.kind == scalar {
			keys[""] = f
			continue
		}
		for _, entry := range s.entries(f, Error) {
			keys[entry.key] = entry
		}
	}
	return keys
}

// firstText returns the trimmed text of the first field that is not blank, or "".
func (s *sectionReader) firstText(fields ...field) string {
	for _, f := range fields {
		if text, _ := s.text(f, Error, "text"); strings.TrimSpace(text) != "" {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

// model resolves a model from the keys of its block and from the flags.
func (s *sectionReader) model(keys map[string]field, choice ModelChoice) (Model, error) {
	name := cmp.Or(choice.Name, s.firstText(keys["default"], keys["model"], keys[""]))
	m, err := s.endpoint(keys, choice, name)
	if p := s.firstError(); p != nil {
		return m, p.located()
	} else if err != nil {
		return m, err
	}
	if choice.Provider != "" && choice.Provider != s.firstText(keys["provider"]) {
		name = cmp.Or(choice.Name, m.Name, name) // model.default is meant for another provider, so it comes last.
	}
	m.Name = cmp.Or(name, m.Name)
	if m.Name == "" {
		return m, fmt.Errorf("no model is named; pass --model, or set model.default in %s", s.cfg.Path)
	}
	m.GivenName, m.Name = m.Name, normalizeModelName(m.Provider, m.Name)
	// A proxy may know the model only as the user wrote it, less the prefix of its maker's own API.
	written := m.GivenName
	if m.Provider == "anthropic" || m.Provider == "openai" {
		written = strings.TrimPrefix(written, m.Provider+"/")
	}
	if written != m.Name && providerAt(m.BaseURL).name() != m.Provider {
		m.FallbackName = written
	}
	m.APIIsDefault = m.API == ""
	m.UseKey(m.Key)
	if m.isOllama() {
		fromEnvironment, _ := strconv.Atoi(s.cfg.Getenv("OLLAMA_CONTEXT_LENGTH")) // Anything else counts as unset.
		m.TruncatesAt = s.count(keys["context_length"], cmp.Or(max(fromEnvironment, 0), ollamaContextLength))
	}
	m.MaxTokens = s.count(keys["max_tokens"], 0)
	m.ContextLength = s.count(keys["context_length"], 128_000)
	m.NeedsKey = strings.HasPrefix(providerAt(m.BaseURL).baseURL, "https:")
	s.secrets.addCredential(m.Key)
	m.Secrets = s.secrets.longestFirst()
	return m, nil
}
