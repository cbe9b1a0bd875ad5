package config

import (
	"log/slog"
	"math"
	"slices"
	"time"
)

// keepAgentSections stores the top-level blocks that are read only when a model is used.
func (c *Config) keepAgentSections(root field) {
	c.agentSections.children = slices.DeleteFunc(slices.Clone(root.children), func(f field) bool {
		return !inWordList(f.key, "model providers custom_providers auxiliary tools tool_budget")
	})
}

// Chat holds Hermes's settings for the agent loop.
type Chat struct {
	Search      ToolSearch
	ResultChars int // the size limit of a tool result (tool_budget.mcp_result_size_chars)
}

// ToolSearch is Hermes's tools.tool_search.
type ToolSearch struct {
	// ThresholdPercent is the share of the model's context that tool definitions may take before
	// tool search replaces them. It is 0 when search is always on, and infinite when it is off.
	ThresholdPercent       float64
	DefaultLimit, MaxLimit int // the default and the largest number of results of a search
	ListingTokens          int // how many tokens the tools' names may take in the system prompt
}

// Chat reads the agent loop's settings. A value that can't be read has its default.
func (c *Config) Chat() (Chat, []Problem) {
	s := c.newAgentReader()
	keys := s.hermesBlock("tools", "tool_search")
	search := ToolSearch{
		ThresholdPercent: 5, DefaultLimit: s.count(keys["search_default_limit"], 5),
		MaxLimit: s.count(keys["max_search_limit"], 25), ListingTokens: 4000,
	}
	if n, ok := s.number(keys["listing_max_tokens"], "a number, 0 or more", func(n float64) bool { return n >= 0 }); ok {
		search.ListingTokens = int(n)
	}
	if n, ok := s.number(keys["threshold_pct"], "a number from 0 to 100", func(n float64) bool { return 0 <= n && n <= 100 }); ok {
		search.ThresholdPercent = n
	}
	// The switch may be written as "tool_search: on" or under the enabled key.
	for _, f := range []field{keys[""], keys["enabled"]} {
		const want = "auto, on or off"
		word, given := s.word(f, Warning, want)
		switch on, isBool := ParseBool(word); {
		case on:
			search.ThresholdPercent = 0
		case isBool:
			search.ThresholdPercent = math.Inf(1)
		case given && word != "auto":
			s.reportInvalid(Warning, f, want)
		}
	}
	chat := Chat{Search: search, ResultChars: s.count(s.hermesBlock("tool_budget")["mcp_result_size_chars"], 50_000)}
	var problems []Problem
	for _, p := range s.problems {
		problems = append(problems, p.located())
	}
	return chat, problems
}

// Sampling is a server's sampling block, which limits its requests to the user's model.
type Sampling struct {
	// Configured reports whether the server has the block at all. Under serve, that is the user's
	// consent to answering the server's requests with the user's model.
	Configured    bool
	Model         string
	AllowedModels []string
	MaxTokens     int
	Timeout       time.Duration // 0 means that auxiliary.mcp.timeout applies
	PerMinute     int           // max_rpm
	ToolRounds    int           // max_tool_rounds
	LogLevel      slog.Level
}

func defaultSampling() Sampling { return Sampling{MaxTokens: 4096, PerMinute: 10, ToolRounds: 5} }

func (s *sectionReader) readSampling(srv *Server, f field) {
	var keys map[string]field
	srv.Connection.Sampling, keys = s.enabledBlock(f, "enabled model max_tokens_cap timeout max_rpm max_tool_rounds allowed_models log_level expose_client_tools")
	srv.Connection.SamplingTools = s.boolean(keys["expose_client_tools"], Warning, false)
	limits := &srv.Sampling
	limits.Configured = f.kind != null
	limits.Model = s.firstText(keys["model"])
	for _, name := range s.names(keys["allowed_models"]) {
		limits.AllowedModels = append(limits.AllowedModels, name.Text)
	}
	// As in Hermes, a number below the minimum is raised to the minimum.
	atLeast := func(key string, least, fallback int) int {
		if n, ok := s.number(keys[key], "a number", func(float64) bool { return true }); ok {
			return int(max(n, float64(least)))
		}
		return fallback
	}
	limits.MaxTokens = atLeast("max_tokens_cap", 1, limits.MaxTokens)
	limits.PerMinute = atLeast("max_rpm", 1, limits.PerMinute)
	limits.ToolRounds = atLeast("max_tool_rounds", 0, limits.ToolRounds)
	limits.Timeout = s.seconds(keys["timeout"], 0)
	const want = "debug, info or warning"
	if word, ok := s.word(keys["log_level"], Warning, want); ok {
		limits.LogLevel, ok = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn}[word]
		if !ok {
			s.reportInvalid(Warning, keys["log_level"], want)
		}
	}
}
