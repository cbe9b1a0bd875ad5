package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
)

const reportsPerPage = 20

type findingsPage struct {
	Cards    []reportCard
	Pager    pager
	Approved int // and left out
	All      bool
	Open     []string // the ids on this page that can be approved
	Err      error
}

type reportCard struct {
	*guard.Report
	ID     string
	Marks  []findingRow
	Lines  []diffLine
	Source string
}

// marked is a text with one part that stands out. It is fit to show.
type marked struct{ Before, Mark, After string }

type findingRow struct {
	scan.Finding
	Text marked
}

type diffLine struct {
	Added bool
	Text  marked
}

// reportID covers the digest, so that a yes is for the definition that was shown.
func reportID(c *guard.Report) string { return idOf(c.Server, c.Kind, c.Name, c.Digest) }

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

func (c *Console) serveFindings(req adminRequest) {
	reports, err := c.Reports(req.Context())
	page, only := findingsPage{All: req.FormValue("show") == "all", Err: err}, req.FormValue("id")
	reports = slices.DeleteFunc(reports, func(found *guard.Report) bool {
		if only != "" {
			return toolID(found.Server, found.Name, false) != only
		} else if found.Approved && !page.All {
			page.Approved++
			return true
		}
		return false
	})
	slices.SortStableFunc(reports, func(a, b *guard.Report) int { return urgency(b) - urgency(a) })
	reports, page.Pager = paginate(req, reports, reportsPerPage)
	for _, found := range reports {
		card := reportCard{Report: found, ID: reportID(found), Lines: c.diffLines(found.Diff), Source: c.jsonText(found.Definition)}
		for _, f := range found.Findings {
			text := marked{Before: c.text(f.Excerpt)}
			if match := c.text(f.Match); match != "" {
				if before, after, ok := strings.Cut(text.Before, match); ok {
					text = marked{before, match, after}
				}
			}
			card.Marks = append(card.Marks, findingRow{f, text})
		}
		if page.Cards = append(page.Cards, card); !found.Approved {
			page.Open = append(page.Open, card.ID)
		}
	}
	f := c.newFrame(req, "Findings", "findings")
	f.Page = page
	c.render(req.ResponseWriter, http.StatusOK, "findings", f)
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

func (c *Console) approveReports(req adminRequest) (string, error) {
	reports, err := c.Reports(req.Context())
	if err != nil {
		return "", err
	}
	ids := req.PostForm["case"]
	reports = slices.DeleteFunc(reports, func(found *guard.Report) bool { return !slices.Contains(ids, reportID(found)) })
	if len(reports) == 0 || len(reports) != len(ids) {
		return "", errors.New("nothing was approved, because a definition has changed since it was shown; look at it again")
	}
	what := count(len(reports), "definition")
	if len(reports) == 1 {
		what = c.line(200, reports[0].Target())
	}
	return "Approved " + what + ".", c.Guard.Approve(req.Context(), reports)
}
