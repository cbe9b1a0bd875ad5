package checklist

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// A style is a list of ANSI SGR parameters. The styles use the terminal's own palette, which
// suits both light and dark themes.
type style string

const (
	plain    style = "0"
	bold     style = "1"
	faint    style = "2"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	cyan     style = "36"
	accent   style = "1;36"
	selected style = "1;7;36"
)

// render wraps text in the style's escape sequences.
func (s style) render(text string) string { return "\x1b[" + string(s) + "m" + text + "\x1b[m" }

const (
	frameLines  = 7  // the title, the tabs, the heading, two horizontal rules and two lines of help
	detailLines = 3  // the current row's full description
	tallHeight  = 18 // the least screen height at which that description is shown
	hintWidth   = 11
	tokensWidth = 6
	maxTabWidth = 24
)

// listHeight returns how many rows fit on the screen.
func (m *model) listHeight() int {
	if m.height < tallHeight {
		return max(1, m.height-frameLines)
	}
	return m.height - frameLines - detailLines
}

func (m *model) View() tea.View {
	lines := append([]string{m.title(), m.tabs(), m.searchRule(), m.heading()}, m.list()...)
	lines = append(lines, m.positionRule())
	if m.height >= tallHeight {
		lines = append(lines, m.detail()...)
	}
	lines = append(lines, m.help()...)
	if len(m.handovers) > 0 {
		lines = m.handoverQuestion()
	}
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "")
	}
	view := tea.NewView(strings.Join(lines[:min(len(lines), m.height)], "\n"))
	view.AltScreen = true
	return view
}

// handoverQuestion draws the screen that asks whether to save although names pass to other tools. It
// lists as many of them as fit.
func (m *model) handoverQuestion() []string {
	lines := []string{m.title(), m.rule("", "")}
	question := []string{" " + yellow.render("Calls by these names would reach other tools. Save anyway?"), helpLine("y:save", "n:go back")}
	for i, h := range m.handovers {
		wrapped := strings.Split(ansi.Wrap(redact.OneLine(h.String(), maxText), max(1, m.width-4), ""), "\n")
		if len(lines)+len(wrapped)+len(question) >= m.height {
			lines = append(lines, faint.render(" and "+formatCount(len(m.handovers)-i)+" more"))
			break
		}
		lines = append(lines, " • "+wrapped[0])
		for _, rest := range wrapped[1:] {
			lines = append(lines, "   "+rest)
		}
	}
	return append(lines, question...)
}

// fit cuts or pads text to a width.
func fit(text string, width int) string {
	text = ansi.Truncate(text, max(width, 0), "…")
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// formatCount writes 12345 as 12,345.
func formatCount(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", formatCount(n/1000), n%1000)
}

func (m *model) title() string {
	t := totalsOf(m.pages...)
	total := bold.render(formatCount(t.offered)) + " of " + formatCount(t.tools) + " tools" + faint.render(" · ") + bold.render("~"+formatCount(t.tokens)) + " tokens "
	return fit(" "+accent.render("Talaria")+"  Choose the tools to offer", m.width-ansi.StringWidth(total)) + total
}

// tabs draws a tab for each server. It leaves out tabs on the left until the active one fits.
func (m *model) tabs() string {
	var tabs []string
	for i, p := range m.pages {
		t := totalsOf(p)
		title := ansi.Truncate(p.title, maxTabWidth, "…")
		share := fmt.Sprintf("%s/%s", formatCount(t.offered), formatCount(t.tools))
		if i == m.active {
			tabs = append(tabs, selected.render(" "+title+" "+share+" "))
		} else {
			tabs = append(tabs, " "+title+" "+faint.render(share)+" ")
		}
	}
	first, lead := 0, " "
	for first < m.active && ansi.StringWidth(strings.Join(tabs[first:m.active+1], " ")) > m.width-3 {
		first, lead = first+1, "…"
	}
	return fit(lead+strings.Join(tabs[first:], " "), m.width)
}

// rule draws a line across the screen, with a text near each end.
func (m *model) rule(left, right string) string {
	if left != "" {
		left = " " + left + " "
	}
	if right != "" {
		right = " " + right + " "
	}
	return faint.render("─") + left + faint.render(strings.Repeat("─", max(0, m.width-2-ansi.StringWidth(left+right)))) + right + faint.render("─")
}

// searchRule draws the rule above the list, with the search query if there is one.
func (m *model) searchRule() string {
	p := m.page()
	switch {
	case m.typing:
		return m.rule(accent.render("/")+p.query+selected.render(" "), formatCount(len(p.shown))+" found")
	case p.query != "":
		return m.rule(accent.render("/")+p.query, formatCount(len(p.shown))+" found")
	}
	return m.rule("", "")
}

// positionRule draws the rule below the list, with the number of changes and the cursor's
// position.
func (m *model) positionRule() string {
	var summary, position string
	p := m.page()
	if changes := totalsOf(m.pages...).changes; changes > 0 {
		summary = yellow.render("• " + formatCount(changes) + " changed")
	}
	if p.newTools == setup.NewToolsOff {
		summary = strings.TrimPrefix(summary+", new tools stay off", ", ")
	}
	if len(p.shown) > m.listHeight() {
		position = faint.render(formatCount(p.cursor+1) + " of " + formatCount(len(p.shown)))
	}
	return m.rule(summary, position)
}

// columns lays out the part of a list line that follows the six cells of cursor, change mark
// and checkbox.
func (m *model) columns(label, about, hint, tokens string) string {
	room := m.width - 6 - hintWidth - tokensWidth - 5
	labelWidth := min(max(m.page().labelWidth, len("TOOL")), room/2)
	return fit(label, labelWidth) + "  " + fit(about, room-labelWidth) + " " + fit(hint, hintWidth) + " " +
		strings.Repeat(" ", max(0, tokensWidth-ansi.StringWidth(tokens))) + tokens
}

func (m *model) heading() string {
	return faint.render("      " + m.columns("TOOL", "DESCRIPTION", "HINT", "TOKENS"))
}

// list draws the visible rows.
func (m *model) list() []string {
	p := m.page()
	lines := make([]string, m.listHeight())
	for i, r := range p.shown[p.top:min(len(p.shown), p.top+len(lines))] {
		lines[i] = m.line(r, r == p.current())
	}
	if len(p.rows) == 0 {
		lines[0] = "      This server lists no tools."
	} else if len(p.shown) == 0 {
		lines[0] = "      Nothing matches. Esc clears the search."
	}
	return lines
}

func (m *model) line(r *row, current bool) string {
	cursor, changed, box := " ", " ", faint.render("[ ]")
	label, text := faint, faint // the styles of the name and of the other columns
	if r.checked {
		box, label, text = green.render("[✓]"), bold, plain
	}
	if current {
		cursor, label = accent.render("❯"), accent
	}
	if r.checked != r.On {
		changed = yellow.render("•")
	}
	hint := ""
	switch {
	case r.isSwitch:
		hint = cyan.render("switch")
	case r.Held != "":
		hint = yellow.render("held")
	case r.Destructive:
		hint = red.render("destructive")
	case r.ReadOnly:
		hint = green.render("read-only")
	}
	return cursor + changed + box + " " + m.columns(label.render(r.label), text.render(r.description), hint, text.render(formatCount(r.Tokens)))
}

// detail draws the current row's name and description, wrapped over several lines.
func (m *model) detail() []string {
	lines := make([]string, detailLines)
	r := m.page().current()
	if r == nil {
		return lines
	}
	wrapped := strings.SplitN(ansi.Wrap(r.label+": "+cmp.Or(r.description, "no description"), max(1, m.width-2), ""), "\n", detailLines)
	for i, line := range wrapped {
		if rest, ok := strings.CutPrefix(line, r.label); ok && i == 0 {
			line = bold.render(r.label) + rest
		}
		lines[i] = " " + fit(strings.ReplaceAll(line, "\n", " "), m.width-2)
	}
	return lines
}

// help draws the two lines that list the keys.
func (m *model) help() []string {
	const save = "enter:save"
	choose := helpLine("space:toggle", "a:all", "n:none", "r:read-only", "/:search")
	leave := "esc:cancel"
	if m.page().query != "" {
		choose, leave = helpLine("space:toggle", "a:all found", "n:none found", "r:read-only found", "/:search"), "esc:clear search"
	}
	if m.notice != "" {
		choose = " " + yellow.render(m.notice)
	}
	switch {
	case m.confirmingDiscard:
		return []string{" " + yellow.render("Discard your changes?"), helpLine("y:discard", "n:go back")}
	case m.typing:
		return []string{faint.render(" Type to search names and descriptions."), helpLine("↑↓:move", "enter:done", "esc:clear search")}
	case len(m.pages) > 1:
		return []string{choose, helpLine("↑↓:move", "←→:server", save, leave)}
	}
	return []string{choose, helpLine("↑↓:move", save, leave)}
}

// helpLine writes a line of help from pairs of the form key:action.
func helpLine(pairs ...string) string {
	for i, pair := range pairs {
		key, action, _ := strings.Cut(pair, ":")
		pairs[i] = cyan.render(key) + " " + faint.render(action)
	}
	return " " + strings.Join(pairs, "   ")
}
