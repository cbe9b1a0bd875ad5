package checklist

import (
	"slices"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// maxQuery limits the length of a search, in characters.
const maxQuery = 100

// model is the [tea.Model] of the checklist. Only Bubble Tea's event loop uses it while the
// program runs.
type model struct {
	pages         []*page
	active        int // index of the page that is shown
	width, height int

	check     Check               // may be nil
	handovers []registry.Handover // if there are any, the next key answers whether to save anyway

	typing            bool   // keys edit the search query
	confirmingDiscard bool   // the next key answers whether to discard the changes
	notice            string // a message that is shown until the next key
	saved             bool   // the person chose to save
	done              bool   // the program is quitting, so keys that were typed ahead are ignored
}

func newModel(selections []setup.Selection) *model {
	m := &model{width: 80, height: 24}
	for _, selection := range selections {
		m.pages = append(m.pages, newPage(selection))
	}
	return m
}

// page returns the page that is shown.
func (m *model) page() *page { return m.pages[m.active] }

// choices returns what the person changed on each page.
func (m *model) choices() (choices []setup.Choice) {
	for _, p := range m.pages {
		choices = append(choices, p.choice())
	}
	return choices
}

// save ends the program with the choices, unless the person must first agree to handovers.
func (m *model) save() {
	if m.check != nil {
		m.handovers = m.check(m.choices())
	}
	m.saved = len(m.handovers) == 0
	m.done = m.saved
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	if m.done {
		return m, nil
	}
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		if msg.Width > 0 && msg.Height > 0 {
			m.width, m.height = msg.Width, msg.Height
		}
	case tea.PasteMsg:
		if m.typing {
			m.extendQuery(msg.Content)
		}
	case tea.KeyPressMsg:
		m.press(msg)
	}
	m.page().move(0, m.listHeight()) // Keep the cursor visible after a resize or a search.
	if m.done {
		return m, tea.Quit
	}
	return m, nil
}

func (m *model) press(key tea.KeyPressMsg) {
	m.notice = ""
	name := key.String()
	switch {
	case name == "ctrl+c":
		m.done = true
	case m.confirmingDiscard:
		m.done, m.confirmingDiscard = name == "y", false
	case len(m.handovers) > 0:
		m.saved, m.handovers = name == "y", nil
		m.done = m.saved
	case m.typing && key.Text != "":
		m.extendQuery(key.Text)
	case m.navigate(name): // The key has moved the cursor.
	case m.typing:
		m.editQuery(name)
	default:
		m.command(name)
	}
}

// navigate moves the cursor if the key is one for that, and reports whether it is.
func (m *model) navigate(key string) bool {
	p := m.page()
	height := m.listHeight()
	by, ok := map[string]int{
		"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -height, "pgdown": height,
		"home": -len(p.rows), "g": -len(p.rows), "end": len(p.rows), "G": len(p.rows),
	}[key]
	p.move(by, height)
	return ok
}

// extendQuery appends typed or pasted text to the search query. Unprintable characters become
// spaces.
func (m *model) extendQuery(text string) {
	query := []rune(m.page().query + strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
	m.page().search(string(query[:min(len(query), maxQuery)]))
}

// editQuery handles a key without text while the search query is being typed.
func (m *model) editQuery(key string) {
	p := m.page()
	switch key {
	case "enter", "ctrl+j", "tab":
		m.typing = false
	case "esc":
		m.typing = false
		p.search("")
	case "ctrl+u":
		p.search("")
	case "backspace", "ctrl+h":
		query := []rune(p.query)
		p.search(string(query[:max(len(query)-1, 0)]))
	}
}

// command handles a key while no search query is being typed.
func (m *model) command(key string) {
	p := m.page()
	switch key {
	case "space", "x":
		if r := p.current(); r != nil {
			r.checked = !r.checked
		}
	case "a":
		p.checkShown(setup.NewToolsOn, func(*row) bool { return true })
	case "n":
		p.checkShown(setup.NewToolsOff, func(*row) bool { return false })
	case "r":
		readOnly := func(r *row) bool { return r.ReadOnly }
		p.checkShown(setup.NewToolsOff, readOnly)
		if !slices.ContainsFunc(p.shown, readOnly) {
			m.notice = "The server marks none of these tools as read-only."
		}
	case "/":
		m.typing = true
	case "tab", "right", "l":
		m.active = (m.active + 1) % len(m.pages)
	case "shift+tab", "left", "h":
		m.active = (m.active + len(m.pages) - 1) % len(m.pages)
	case "enter", "ctrl+j":
		m.save()
	case "esc", "q":
		if key == "esc" && p.query != "" {
			p.search("")
			return
		}
		m.confirmingDiscard = totalsOf(m.pages...).changes > 0
		m.done = !m.confirmingDiscard
	}
}
