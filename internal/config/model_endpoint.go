package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// endpoint resolves the provider, address and credentials of the named model, and applies the
// flags. A key or header is sent only to the origin that it was configured for.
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
		// The configured endpoint is not used, so neither its key nor its problems apply.
		s.problems = nil
		m = s.knownEndpoint(providerAt(choice.BaseURL))
	}
	m.BaseURL, m.addressIsGiven = choice.BaseURL, true
	return m, nil
}

// noEndpointError explains why the provider id has no address.
func (s *sectionReader) noEndpointError(id string) error {
	switch described := s.providerIDs(); {
	case id != "" && id != "auto":
		return fmt.Errorf("the provider %q has no address; pass --base-url, or set its base_url in %s", printableKey(id), s.cfg.Path)
	case len(described) > 0:
		return fmt.Errorf("no provider is chosen; pass --provider, or set model.provider in %s, to one of: %s", s.cfg.Path, strings.Join(described, ", "))
	}
	return fmt.Errorf("no provider is set up; set a key such as OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY in %s, or pass --base-url", s.cfg.DotenvPath())
}

// knownEndpoint returns the endpoint of a built-in provider, with its key from the environment.
func (s *sectionReader) knownEndpoint(p provider) Model {
	m := Model{Provider: p.name(), BaseURL: p.baseURL, Headers: map[string]string{}}
	s.setKeyFromEnv(&m, strings.Fields(cmp.Or(p.variables, modelKeyVariable))...)
	return m
}

// setKeyFromEnv sets m's key from the first of the variables that has a value.
func (s *sectionReader) setKeyFromEnv(m *Model, variables ...string) {
	m.Key, m.KeyAdvice = "", fmt.Sprintf("set %s in %s or the environment", variables[0], s.cfg.DotenvPath())
	for _, variable := range variables {
		m.Key = cmp.Or(m.Key, strings.TrimSpace(s.cfg.Getenv(variable)))
	}
}

// guessProvider picks a provider for the named model when none is configured. It prefers the
// model's maker if that key is set, and otherwise takes the first provider whose key is set.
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

// configuredEndpoint returns the endpoint that the config gives for the provider id, before flags
// are applied. keys is the model's block, and name is the model's name.
func (s *sectionReader) configuredEndpoint(keys map[string]field, id, name string) (m Model, err error) {
	described := s.userProvider(strings.TrimPrefix(id, "custom:"))
	known, isKnown := findProvider(func(p provider) bool { return inWordList(strings.ToLower(id), p.names) })
	base := ""
	for _, f := range []field{keys["base_url"], described["base_url"]} {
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
	case automatic || len(described) > 0:
		known = providerAt(base)
	default:
		return m, fmt.Errorf("the provider %q is not one that Talaria knows; describe it under providers: in %s, or pass --base-url", printableKey(id), s.cfg.Path)
	}
	m = s.knownEndpoint(known)
	m.addressIsGiven = base != ""
	m.BaseURL = cmp.Or(base, m.BaseURL)
	m.Name = s.firstText(described["model"])
	// As in Hermes, OpenRouter falls back on OpenAI's key, but only if the user chose it by name.
	if id == "openrouter" {
		s.setKeyFromEnv(&m, "OPENROUTER_API_KEY", "OPENAI_API_KEY")
	}
	if variable := s.firstText(described["key_env"]); variable != "" {
		s.setKeyFromEnv(&m, variable)
	}
	if key := s.firstText(keys["api_key"], described["api_key"]); key != "" {
		m.Key, m.KeyAdvice = key, "check api_key in "+s.cfg.Path
	} else if command := described["key_cmd"].text; command != "" {
		m.KeyCommand = command
		m.Key, m.KeyAdvice = "", "check key_cmd in "+s.cfg.Path
	}
	for _, f := range []field{described["extra_headers"], keys["default_headers"], keys["extra_headers"]} {
		maps.Copy(m.Headers, s.readHeaders(f))
	}
	if body := described["extra_body"]; body.kind == mapping {
		m.ExtraBody = map[string]any{}
		for _, member := range s.entries(body, Error) {
			m.ExtraBody[member.key] = s.rawJSON(member)
		}
	}
	m.API = API(s.firstText(keys["api_mode"], described["api_mode"]))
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

// userProvider returns the user's description of a provider, from providers or else from
// custom_providers. An id that has no exact match is compared without regard to case.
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
