package registry

import (
	"log/slog"
	"slices"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
)

// markApprovals marks the tools that the server's approve patterns match or nearly name.
func (s selector) markApprovals() {
	f := s.newFilter(approveSetting, s.src.Config.Approve)
	for i, pattern := range f.patterns {
		// A mistyped pattern must not let the tool that it was meant for run unasked.
		if len(f.tools[i]) == 0 {
			f.tools[i] = s.nearlyNamed(pattern)
			s.reportNearlyNamed(approveSetting, pattern, f.tools[i])
		}
		for _, tool := range f.tools[i] {
			s.asks[tool] = true
		}
	}
	s.reportUnused(f)
}

// maxNearlyNamedNotices limits the tools that are named for one pattern. Among numbered tools, one
// pattern can be close to hundreds.
const maxNearlyNamedNotices = 5

func (s selector) reportNearlyNamed(setting string, pattern config.Pattern, tools []int) {
	effect, effectOnOthers := "asks for approval", "ask for approval"
	if setting == overridesSetting {
		effect, effectOnOthers = "gets its restrictions", "get its restrictions"
	}
	named := min(len(tools), maxNearlyNamedNotices)
	for _, tool := range tools[:named] {
		name := s.originals[tool]
		s.noticef(slog.LevelWarn, pattern.Line, "%s entry %q matches no tool, but nearly names %q, which therefore %s: write %q", setting, pattern.Text, name, effect, name)
	}
	if named < len(tools) {
		s.noticef(slog.LevelWarn, pattern.Line, "%s entry %q nearly names %d more of the server's tools, so those %s too", setting, pattern.Text, len(tools)-named, effectOnOthers)
	}
}

// nearlyNamed returns the tools that pattern would match but for case, punctuation or a typo.
func (n *toolNames) nearlyNamed(pattern config.Pattern) []int {
	var tools []int
	for _, form := range n.src.simpleForms(pattern) {
		candidates := n.simpleSpellings().Near(form.Text)
		if isGlob(form) {
			candidates = union(candidates, n.simpleGlobs().candidates(form))
		}
		if start, isPrefix := strings.CutSuffix(form.Text, "*"); isPrefix {
			candidates = union(candidates, n.simpleSpellings().NearStart(start))
		}
		tools = union(tools, slices.DeleteFunc(candidates, func(i int) bool { return !nearlyMatches(form, simplify(n.originals[i])) }))
	}
	return tools
}

// simpleForms returns a pattern as [simplify] leaves it, and also without the server's name if it
// starts with that.
func (src *source) simpleForms(pattern config.Pattern) []config.Pattern {
	// Other programs take a regular expression here, or a name with arguments in parentheses.
	text, _, _ := strings.Cut(strings.Trim(pattern.Text, "^$()"), "(")
	typed := simplify(text)
	// A prefix is removed before typos are counted, because more are allowed in a longer word.
	forms := []config.Pattern{{Text: typed}}
	for _, prefix := range []string{src.prefix, src.Config.Name, src.toolset} {
		if rest, found := strings.CutPrefix(typed, simplify(prefix)); found && rest != "" {
			forms = append(forms, config.Pattern{Text: rest})
		}
	}
	return forms
}

// nearlyMatches reports whether a simplified pattern matches a simplified name, or would but for a typo.
func nearlyMatches(form config.Pattern, name string) bool {
	if !isGlob(form) {
		return config.Suggest(form.Text, []string{name}) != ""
	}
	start, isPrefix := strings.CutSuffix(form.Text, "*")
	return form.Match(name) || isPrefix && len(start) <= len(name) && config.Suggest(start, []string{name[:len(start)]}) != ""
}

// simplify returns text in lower case and without separators.
func simplify(text string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-.:/ ", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

// ErrApprovalOutdated returns the error for a call that needs a new approval, because its tool or the
// tool's settings changed while it waited.
func ErrApprovalOutdated() error {
	return &Failure{Text: "The call did not run. The tool or its settings changed while it waited, so it needs a new approval; call it again to ask.", Unapproved: true}
}
