package checklist

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// maxText is how much of a server's text is shown and searched, in characters.
const maxText = 1000

// A row is a tool or a switch. Option.On is how it was found.
type row struct {
	setup.Option
	isSwitch bool
	ticked   bool

	label, about string // fit for a terminal
	searched     string
}

// A page is one server's list.
type page struct {
	server, title string
	rows          []*row
	labelWidth    int
	future        setup.NewToolPolicy

	query       string
	shown       []*row
	cursor, top int // in shown
}

func newPage(offer setup.Selection) *page {
	p := &page{server: offer.Server, title: redact.OneLine(offer.Server, maxText)}
	for i, option := range slices.Concat(offer.Switches, offer.Tools) {
		r := &row{
			Option: option, isSwitch: i < len(offer.Switches), ticked: option.On,
			label: redact.OneLine(option.Name, maxText), about: redact.OneLine(option.Description, maxText),
		}
		if r.Held != "" {
			r.about = redact.OneLine("Held: "+r.Held+". "+option.Description, maxText)
		}
		r.searched = strings.ToLower(r.label + " " + r.about)
		p.rows, p.labelWidth = append(p.rows, r), max(p.labelWidth, ansi.StringWidth(r.label))
	}
	p.search("")
	return p
}

// search shows the rows that have every word of the query in their name or description.
func (p *page) search(query string) {
	words := strings.Fields(strings.ToLower(query))
	p.query, p.shown, p.cursor, p.top = query, nil, 0, 0
	for _, r := range p.rows {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.searched, word) }) {
			p.shown = append(p.shown, r)
		}
	}
}

// current returns the row under the cursor, or nil.
func (p *page) current() *row {
	if len(p.shown) == 0 {
		return nil
	}
	return p.shown[p.cursor]
}

// move shifts the cursor, and scrolls a window of that height to hold it.
func (p *page) move(by, height int) {
	p.cursor = max(0, min(p.cursor+by, len(p.shown)-1))
	p.top = max(0, min(p.top, p.cursor, len(p.shown)-height), p.cursor-height+1)
}

// tickShown sets every tool that is shown. Only a choice about the whole server
// says anything about its future tools.
func (p *page) tickShown(future setup.NewToolPolicy, ticks func(*row) bool) {
	for _, r := range p.shown {
		if !r.isSwitch {
			r.ticked = ticks(r)
		}
	}
	if strings.TrimSpace(p.query) == "" {
		p.future = future
	}
}

// A tally counts tools, and the tokens of those that would be offered and of switches.
type tally struct{ ticked, tools, tokens, changes int }

func count(pages ...*page) (t tally) {
	for _, p := range pages {
		for _, r := range p.rows {
			offered := r.ticked && r.Held == ""
			if offered {
				t.tokens += r.Tokens
			}
			if r.ticked != r.On {
				t.changes++
			}
			if !r.isSwitch {
				if t.tools++; offered {
					t.ticked++
				}
			}
		}
	}
	return t
}

func (p *page) choice() setup.Choice {
	c := setup.Choice{Server: p.server, Tools: map[string]bool{}, Switches: map[string]bool{}, NewTools: p.future}
	for _, r := range p.rows {
		switch {
		case r.ticked == r.On:
		case r.isSwitch:
			c.Switches[r.Name] = r.ticked
		default:
			c.Tools[r.Name] = r.ticked
		}
	}
	return c
}
