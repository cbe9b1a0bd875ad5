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

// A row is a tool, or the switch for a server's resources or prompts. Option.On is its state
// in the config, and checked is its state on the screen.
type row struct {
	setup.Option
	isSwitch bool
	checked  bool

	label, description string // the name and description, made safe for a terminal
	searchText         string // both in lower case, for the search
}

// A page is one server's list.
type page struct {
	server, title string
	rows          []*row
	labelWidth    int                 // of the widest label, in cells
	newTools      setup.NewToolPolicy // whether tools that the server adds later are on

	query       string
	shown       []*row // the rows that match the query
	cursor, top int    // indexes in shown of the current row and the first visible one
}

func newPage(selection setup.Selection) *page {
	p := &page{server: selection.Server, title: redact.OneLine(selection.Server, maxText)}
	for i, option := range slices.Concat(selection.Switches, selection.Tools) {
		r := &row{
			Option: option, isSwitch: i < len(selection.Switches), checked: option.On,
			label: redact.OneLine(option.Name, maxText), description: redact.OneLine(option.Description, maxText),
		}
		if r.Held != "" {
			r.description = redact.OneLine("Held: "+r.Held+". "+option.Description, maxText)
		}
		r.searchText = strings.ToLower(r.label + " " + r.description)
		p.rows = append(p.rows, r)
		p.labelWidth = max(p.labelWidth, ansi.StringWidth(r.label))
	}
	p.search("")
	return p
}

// search shows the rows that have every word of the query in their name or description.
func (p *page) search(query string) {
	words := strings.Fields(strings.ToLower(query))
	p.query, p.shown = query, nil
	p.cursor, p.top = 0, 0
	for _, r := range p.rows {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.searchText, word) }) {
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

// move moves the cursor by a number of rows, and scrolls so that it is visible in a list of
// that height.
func (p *page) move(by, height int) {
	p.cursor = max(0, min(p.cursor+by, len(p.shown)-1))
	p.top = max(0, min(p.top, p.cursor, len(p.shown)-height), p.cursor-height+1)
}

// checkShown checks or unchecks every tool that is shown. The policy for new tools is set only
// if there is no search query, because only then is the choice about the whole server.
func (p *page) checkShown(newTools setup.NewToolPolicy, isChecked func(*row) bool) {
	for _, r := range p.shown {
		if !r.isSwitch {
			r.checked = isChecked(r)
		}
	}
	if strings.TrimSpace(p.query) == "" {
		p.newTools = newTools
	}
}

// totals sums up one or more pages.
type totals struct {
	offered int // tools that would be offered: checked, and not held
	tools   int // all tools
	tokens  int // estimated size of the tools and switches that would be offered
	changes int // rows that differ from the config
}

func totalsOf(pages ...*page) (t totals) {
	for _, p := range pages {
		for _, r := range p.rows {
			offered := r.checked && r.Held == ""
			if offered {
				t.tokens += r.Tokens
			}
			if r.checked != r.On {
				t.changes++
			}
			if !r.isSwitch {
				t.tools++
				if offered {
					t.offered++
				}
			}
		}
	}
	return t
}

// choice returns the rows that the person changed.
func (p *page) choice() setup.Choice {
	c := setup.Choice{Server: p.server, Tools: map[string]bool{}, Switches: map[string]bool{}, NewTools: p.newTools}
	for _, r := range p.rows {
		switch {
		case r.checked == r.On:
		case r.isSwitch:
			c.Switches[r.Name] = r.checked
		default:
			c.Tools[r.Name] = r.checked
		}
	}
	return c
}
