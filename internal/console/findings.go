package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
)

const casesPerPage = 20

type findingsView struct {
	Cards    []caseCard
	Pager    pager
	Approved int // and left out
	All      bool
	Open     []string // the ids on this page that can be approved
	Trouble  error
}

type caseCard struct {
	*guard.Report
	ID     string
	Marks  []findingView
	Lines  []diffLine
	Source string
}

// marked is a text with one part that stands out. It is fit to show.
type marked struct{ Before, Mark, After string }

type findingView struct {
	scan.Finding
	Text marked
}

type diffLine struct {
	Added bool
	Text  marked
}

// caseID covers the digest, so that a yes is for the definition that was shown.
func caseID(c *guard.Report) string { return idOf(c.Server, c.Kind, c.Name, c.Digest) }

func urgency(c *guard.Report) int {
	switch {
	case c.Approved:
		return 0
	case c.Filtered:
		return 1
	case c.Held == "":
		return 2
	}
	return 3
}

func (c *Console) findingsPage(v visit) {
	cases, trouble := c.Reports(v.Context())
	view, only := findingsView{All: v.FormValue("show") == "all", Trouble: trouble}, v.FormValue("id")
	cases = slices.DeleteFunc(cases, func(found *guard.Report) bool {
		if only != "" {
			return toolID(found.Server, found.Name, false) != only
		} else if found.Approved && !view.All {
			view.Approved++
			return true
		}
		return false
	})
	slices.SortStableFunc(cases, func(a, b *guard.Report) int { return urgency(b) - urgency(a) })
	cases, view.Pager = paginate(v, cases, casesPerPage)
	for _, found := range cases {
		card := caseCard{Report: found, ID: caseID(found), Lines: c.diffLines(found.Diff), Source: c.jsonText(found.Definition)}
		for _, f := range found.Findings {
			text := marked{Before: c.text(f.Excerpt)}
			if match := c.text(f.Match); match != "" {
				if before, after, ok := strings.Cut(text.Before, match); ok {
					text = marked{before, match, after}
				}
			}
			card.Marks = append(card.Marks, findingView{f, text})
		}
		if view.Cards = append(view.Cards, card); !found.Approved {
			view.Open = append(view.Open, card.ID)
		}
	}
	f := c.newFrame(v, "Findings", "findings")
	f.Page = view
	c.render(v.ResponseWriter, http.StatusOK, "findings", f)
}

// diffLines marks the words that differ where one line takes the place of another.
func (c *Console) diffLines(diff []string) []diffLine {
	lines := make([]diffLine, len(diff))
	for i, line := range diff {
		lines[i] = diffLine{line[0] == '+', marked{Before: c.text(line[len("+ "):])}}
		if i > 0 && lines[i].Added && !lines[i-1].Added {
			lines[i-1].Text, lines[i].Text = markDifference(lines[i-1].Text.Before, lines[i].Text.Before)
		}
	}
	return lines
}

func markDifference(before, after string) (marked, marked) {
	words := func(s string) []string { return strings.SplitAfter(s+" ", " ") }
	a, b := words(before), words(after)
	start, end := 0, 0
	for start < min(len(a), len(b))-1 && a[start] == b[start] {
		start++
	}
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	mark := func(w []string) marked {
		return marked{strings.Join(w[:start], ""), strings.Join(w[start:len(w)-end], ""), strings.Join(w[len(w)-end:], "")}
	}
	return mark(a), mark(b)
}

func (c *Console) approveCases(v visit) (string, error) {
	cases, err := c.Reports(v.Context())
	if err != nil {
		return "", err
	}
	ids := v.PostForm["case"]
	cases = slices.DeleteFunc(cases, func(found *guard.Report) bool { return !slices.Contains(ids, caseID(found)) })
	if len(cases) == 0 || len(cases) != len(ids) {
		return "", errors.New("nothing was approved, because a definition has changed since it was shown; look at it again")
	}
	what := count(len(cases), "definition")
	if len(cases) == 1 {
		what = c.line(200, cases[0].Target())
	}
	return "Approved " + what + ".", c.Guard.Approve(v.Context(), cases)
}
