package registry

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A selection is what a server's tools.include, tools.exclude, approve and overrides settings decide about
// the tools of one listing. It is not modified once [selectTools] has returned it.
type selection struct {
	hidden  []string // for each listed tool, why it is filtered out, or ""
	asks    []bool   // for each listed tool and then each wrapper, whether approve covers it
	notices []Notice
	// policies has those of the tools that an override matches, by their positions in asks. The other
	// entries of the server have serverPolicy.
	policies     map[int]*Policy
	serverPolicy *Policy
}

// A selector fills in a selection.
type selector struct {
	*selection
	*toolNames
}

func newSelector(src *source, maxName int) selector {
	names := newToolNames(src, maxName)
	return selector{&selection{hidden: make([]string, names.listed), asks: make([]bool, len(names.originals))}, names}
}

// selectTools applies the settings of a server that has listed to its tools.
func selectTools(src *source, maxName int) *selection {
	s := newSelector(src, maxName)
	s.hide(src.Config.Tools, "")
	if narrowing := src.Config.Narrowing; narrowing != nil {
		s.hide(narrowing.Tools, " (in this project)")
	}
	s.markApprovals()
	s.policies, s.serverPolicy = map[int]*Policy{}, serverPolicy(src.Config)
	s.applyOverrides()
	return s.selection
}

func (s selector) noticef(level slog.Level, line int, format string, args ...any) {
	s.notices = append(s.notices, Notice{level, s.src.Config.Name, line, fmt.Sprintf(format, args...)})
}

// These are the settings that take patterns.
const (
	includeSetting   = "tools.include"
	excludeSetting   = "tools.exclude"
	approveSetting   = "approve"
	overridesSetting = "overrides"
)

// A filter is the patterns of one setting, with the tools to which they apply.
type filter struct {
	setting  string
	patterns []config.Pattern
	tools    [][]int // for each pattern, positions in [toolNames.originals]
}

// toolsFilter returns the filter of one tools block. If it has include, then exclude is ignored.
func (s selector) toolsFilter(tools config.Tools) filter {
	if tools.HasInclude {
		return s.newFilter(includeSetting, tools.Include)
	}
	return s.newFilter(excludeSetting, tools.Exclude)
}

// newFilter matches the patterns of a setting. A pattern that refers to a tool by its offered name
// still applies in tools.exclude and approve, with a warning, because a restriction must not fail open.
// Only approve and overrides apply to wrappers.
func (s selector) newFilter(setting string, patterns []config.Pattern) filter {
	f := filter{setting, patterns, make([][]int, len(patterns))}
	isToolsSetting := setting == includeSetting || setting == excludeSetting
	isExempt := func(tool int) bool { return tool >= s.listed && isToolsSetting }
	effect := "covers"
	if isToolsSetting {
		effect = "hides"
	}
	for i, pattern := range patterns {
		byOriginal, byOtherName := s.match(pattern)
		if setting == includeSetting {
			byOtherName = nil
		}
		f.tools[i] = slices.DeleteFunc(union(byOriginal, byOtherName), isExempt)
		for _, tool := range slices.DeleteFunc(byOtherName, isExempt) {
			name := s.originals[tool]
			s.noticef(slog.LevelWarn, pattern.Line, "%s entry %q %s %q, but filters take the server's own names: write %q", setting, pattern.Text, effect, name, name)
		}
	}
	return f
}

// Matches returns, for each pattern of a server's tools.include, the names of the listed tools that it
// includes. If the server has no tools.include, it returns the tools that each pattern of
// tools.exclude hides. It leaves out the server's [config.Narrowing].
func Matches(server *config.Server, listing *Listing) [][]string {
	s := newSelector(newSource(Source{Config: server, Listing: listing}), DefaultMaxName)
	f := s.toolsFilter(server.Tools)
	names := make([][]string, len(f.patterns))
	for i, tools := range f.tools {
		for _, tool := range tools {
			names[i] = append(names[i], s.originals[tool])
		}
	}
	return names
}

// hide hides the tools that a tools block filters out, unless they are hidden already. It appends note
// to each reason.
func (s selector) hide(tools config.Tools, note string) {
	f := s.toolsFilter(tools)
	lastMatch := make([]*config.Pattern, s.listed)
	for i := range f.patterns {
		for _, tool := range f.tools[i] {
			lastMatch[tool] = &f.patterns[i]
		}
	}
	for tool, pattern := range lastMatch {
		if reason := f.hiddenReason(pattern); reason != "" && s.hidden[tool] == "" {
			s.hidden[tool] = reason + note
		}
	}
	if f.setting == includeSetting && len(f.patterns) == 0 && s.listed > 0 {
		s.noticef(slog.LevelInfo, 0, "include: [] hides all %d of its tools; delete that line to restore them", s.listed)
	}
	s.reportUnused(f)
}

// hiddenReason returns why a tool is filtered out, or "" if it is not. matched is a pattern that
// applies to the tool, or nil.
func (f filter) hiddenReason(matched *config.Pattern) string {
	switch {
	case f.setting == excludeSetting && matched != nil:
		return fmt.Sprintf("excluded by %q in tools.exclude", matched.Text)
	case f.setting == includeSetting && len(f.patterns) == 0:
		return "tools.include is empty"
	case f.setting == includeSetting && matched == nil:
		return "not in tools.include"
	}
	return ""
}

// reportUnused adds a notice for each pattern that applies to no tool.
func (s selector) reportUnused(f filter) {
	fragments := f.globFragments()
	for i, pattern := range f.patterns {
		if len(f.tools[i]) == 0 && !fragments[pattern.Text] {
			s.noticef(slog.LevelWarn, pattern.Line, "%s entry %q matches no tool%s", f.setting, pattern.Text, s.suggestion(pattern))
		}
	}
}

// globFragments returns the texts that look like the patterns that Talaria writes when the
// user turns on a tool that an excluded glob covers. For example, get_* without get_me becomes
// get_, get_[!m]*, get_m, get_m[!e]* and get_me?*. Most of these exist only to exclude future
// tools, so it is normal that they match nothing.
func (f filter) globFragments() map[string]bool {
	if f.setting != excludeSetting {
		return nil
	}
	fragments := map[string]bool{}
	for _, pattern := range f.patterns {
		text := pattern.Text
		if strings.Contains(text, "[!") && strings.HasSuffix(text, "]*") || strings.HasSuffix(text, "?*") {
			fragments[text] = true
		}
		for end := strings.LastIndex(text, "[!"); end >= 0; end = strings.LastIndex(text[:end], "[!") {
			fragments[text[:end]] = true
		}
	}
	return fragments
}

// suggestion returns a hint to append to the warning about a pattern that matches no tool, or "".
func (s selector) suggestion(pattern config.Pattern) string {
	if tools := s.byOtherName()[pattern.Text]; s.hasListed(tools) {
		return fmt.Sprintf("; filters take the server's own names: did you mean %q?", s.originals[tools[0]])
	}
	for _, w := range wrapperTable() {
		if slices.Contains(s.otherNames(w.name), pattern.Text) {
			return fmt.Sprintf("; that wrapper is switched by tools.%s", w.kind.Capability())
		}
	}
	if meant := s.spellings().Suggest(pattern.Text); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return ""
}
