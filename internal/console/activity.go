package console

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

const (
	maxCallsShown = 100
	// maxSearchedBytes limits how much of the log is read, because the page is polled every few
	// seconds.
	maxSearchedBytes = 2 << 20
)

// An activityPage is the data of the "activity" template.
type activityPage struct {
	Server, Tool, Outcome string // the filters that were chosen
	Servers               []*config.Server
	Outcomes              []activity.Outcome
	Rows                  []callRow
	Enabled               bool // whether calls are being recorded
	Err                   error
}

// A callRow is one recorded call or, if Dropped is not 0, stands for that many calls that were not
// recorded.
type callRow struct {
	activity.Record
	ID      string
	Dropped int
	Shown   string // the formatted arguments, if the log has them
}

// Tone returns the CSS class that colours the outcome.
func (r callRow) Tone() string {
	switch r.Outcome {
	case activity.OK:
		return "good"
	case activity.Error, activity.Failed:
		return "bad"
	case activity.Denied, activity.Refused:
		return "warn"
	}
	return "quiet"
}

func (c *Console) serveActivity(req adminRequest) {
	cfg := c.Hub.Config()
	page := activityPage{
		Server: req.FormValue("server"), Tool: strings.TrimSpace(req.FormValue("tool")), Outcome: req.FormValue("outcome"),
		Servers: cfg.Servers, Outcomes: activity.Outcomes(), Enabled: cfg.Activity.Enabled,
	}
	filter := activity.Filter{Server: page.Server}
	if page.Tool != "" {
		filter.Tool = "*" + page.Tool + "*"
	}
	if page.Outcome != "" {
		filter.Outcomes = []string{page.Outcome}
	}
	var entries []logfile.Entry
	entries, page.Err = logfile.Last(activity.Dir(cfg.Home), maxCallsShown, maxSearchedBytes, filter.Wants)
	for _, entry := range entries {
		row := callRow{ID: idOf(string(entry.JSON)), Dropped: entry.Dropped}
		if json.Unmarshal(entry.JSON, &row.Record) != nil {
			continue
		}
		if row.Arguments != nil {
			row.Shown = c.jsonText(row.Arguments)
		}
		page.Rows = append(page.Rows, row)
	}
	f := c.newFrame(req, "Activity", "activity")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "activity", f)
}
