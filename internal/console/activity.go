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
	// maxSearchedBytes bounds the work of a page that is fetched every few seconds.
	maxSearchedBytes = 2 << 20
)

type activityPage struct {
	Server, Tool, Outcome string
	Servers               []*config.Server
	Outcomes              []activity.Outcome
	Rows                  []callRow
	Enabled               bool
	Err                   error
}

type callRow struct {
	activity.Record
	ID      string
	Dropped int
	Shown   string // the arguments, if they are kept
}

// Tone is the colour of the outcome.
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
		} else if row.Arguments != nil {
			row.Shown = c.jsonText(row.Arguments)
		}
		page.Rows = append(page.Rows, row)
	}
	f := c.newFrame(req, "Activity", "activity")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "activity", f)
}
