package config

import (
	"log/slog"
	"math"
	"slices"
	"time"
)

// keepAgentSections holds on to the top-level keys that are read only when a model is used.
func (c *Config) keepAgentSections(root field) {
	c.agentSections.children = slices.DeleteFunc(slices.Clone(root.children), func(f field) bool {
		return !inWordList(f.key, "model providers custom_providers auxiliary tools tool_budget")
	})
}

// Chat holds Hermes's settings for the agent loop.
type Chat struct {
	Search      ToolSearch
	ResultChars int // tool_budget.mcp_result_size_chars
}

// ToolSearch is Hermes's tools.tool_search.
type ToolSearch struct {
	// ThresholdPercent is the share of the context above which definitions give way to
	// searching: 0 when search is on, and infinite when it is off.
	ThresholdPercent       float64
	DefaultLimit, MaxLimit int
	ListingTokens          int // that the tools' names may take in the system prompt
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
	return chat, s.problems
}

// Sampling is a server's sampling block: what it may ask of the user's own model.
type Sampling struct {
	// Configured is whether the server has the block at all, which is the user's consent under serve.
	Configured    bool
	Model         string
	AllowedModels []string
	MaxTokens     int
	Timeout       time.Duration // 0 leaves it to auxiliary.mcp.timeout
	PerMinute     int
	ToolRounds    int
	LogLevel      slog.Level
}

func defaultSampling() Sampling { return Sampling{MaxTokens: 4096, PerMinute: 10, ToolRounds: 5} }

func (s *sectionReader) readSampling(srv *Server, f field) {
	var keys map[string]field
	srv.Connection.Sampling, keys = s.enabledBlock(f, "enabled model max_tokens_cap timeout max_rpm max_tool_rounds allowed_models log_level expose_client_tools")
	srv.Connection.SamplingTools = s.boolean(keys["expose_client_tools"], Warning, false)
	limits := &srv.Sampling
	limits.Configured, limits.Model = f.kind != null, s.firstText(keys["model"])
	for _, name := range s.names(keys["allowed_models"]) {
		limits.AllowedModels = append(limits.AllowedModels, name.Text)
	}
	// As in Hermes, a number that is too low means the least there can be.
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
		if limits.LogLevel, ok = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn}[word]; !ok {
			s.reportInvalid(Warning, keys["log_level"], want)
		}
	}
}
