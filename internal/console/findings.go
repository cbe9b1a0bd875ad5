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

// A findingsPage is the data of the "findings" template.
type findingsPage struct {
	Cards    []reportCard
	Pager    pager
	Approved int      // how many approved reports are left out
	All      bool     // whether approved reports are shown too
	Open     []string // the ids on this page that can be approved together
	High     int      // how many on this page have a high finding, and so must be approved one by one
	Err      error
}

// A reportCard is one of the guard's reports on that page.
type reportCard struct {
	*guard.Report
	ID     string
	Marks  []findingRow
	Lines  []diffLine
	Source string // the formatted definition
}

// marked is a text with one highlighted part. It has been through [Console.text].
type marked struct{ Before, Mark, After string }

// A findingRow is a finding, with its match highlighted in its excerpt.
type findingRow struct {
	scan.Finding
	Text marked
}

// reportID identifies a report in a form. It includes the digest, so that an approval applies only
// to the definition that was shown.
func reportID(c *guard.Report) string { return idOf(c.Server, c.Kind, c.Name, c.Digest) }

// urgency orders the reports on the page. It is highest for a definition that is held.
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
	page := findingsPage{All: req.FormValue("show") == "all", Err: err}
	only := req.FormValue("id") // If it is set, only this tool's reports are shown.
	reports = slices.DeleteFunc(reports, func(report *guard.Report) bool {
		if only != "" {
			return toolID(report.Server, report.Name, false) != only
		}
		if report.Approved && !page.All {
			page.Approved++
			return true
		}
		return false
	})
	slices.SortStableFunc(reports, func(a, b *guard.Report) int { return urgency(b) - urgency(a) })
	reports, page.Pager = paginate(req, reports, reportsPerPage)
	for _, report := range reports {
		card := reportCard{Report: report, ID: reportID(report), Lines: c.diffLines(report.Diff), Source: c.jsonText(report.Definition)}
		for _, f := range report.Findings {
			text := marked{Before: c.text(f.Excerpt)}
			if match := c.text(f.Match); match != "" {
				if before, after, ok := strings.Cut(text.Before, match); ok {
					text = marked{before, match, after}
				}
			}
			card.Marks = append(card.Marks, findingRow{f, text})
		}
		page.Cards = append(page.Cards, card)
		switch {
		case report.Approved:
		case report.HasHigh():
			page.High++
		default:
			page.Open = append(page.Open, card.ID)
		}
	}
	f := c.newFrame(req, "Findings", "findings")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "findings", f)
}

// approveReports approves the reports that the form names. It approves none if any of their
// definitions has changed since the page was shown.
func (c *Console) approveReports(req adminRequest) (string, error) {
	reports, err := c.Reports(req.Context())
	if err != nil {
		return "", err
	}
	ids := req.PostForm["case"]
	reports = slices.DeleteFunc(reports, func(report *guard.Report) bool { return !slices.Contains(ids, reportID(report)) })
	if len(reports) == 0 || len(reports) != len(ids) {
		return "", errors.New("nothing was approved, because a definition has changed since it was shown; look at it again")
	}
	what := count(len(reports), "definition")
	if len(reports) == 1 {
		what = c.line(200, reports[0].Target())
	}
	return "Approved " + what + ".", c.Guard.Approve(req.Context(), reports)
}
