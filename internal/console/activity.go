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
	callsShown = 100
	// searchedBytes bounds the work of a page that is fetched every few seconds.
	searchedBytes = 2 << 20
)

type activityView struct {
	Server, Tool, Outcome string
	Servers               []*config.Server
	Outcomes              []activity.Outcome
	Rows                  []callRow
	Enabled               bool
	Trouble               error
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

func (c *Console) activityPage(v visit) {
	cfg := c.Hub.Config()
	view := activityView{
		Server: v.FormValue("server"), Tool: strings.TrimSpace(v.FormValue("tool")), Outcome: v.FormValue("outcome"),
		Servers: cfg.Servers, Outcomes: activity.Outcomes(), Enabled: cfg.Activity.Enabled,
	}
	filter := activity.Filter{Server: view.Server}
	if view.Tool != "" {
		filter.Tool = "*" + view.Tool + "*"
	}
	if view.Outcome != "" {
		filter.Outcomes = []string{view.Outcome}
	}
	var entries []logfile.Entry
	entries, view.Trouble = logfile.Last(activity.Dir(cfg.Home), callsShown, searchedBytes, filter.Wants)
	for _, entry := range entries {
		row := callRow{ID: idOf(string(entry.JSON)), Dropped: entry.Dropped}
		if json.Unmarshal(entry.JSON, &row.Record) != nil {
			continue
		} else if row.Arguments != nil {
			row.Shown = c.jsonText(row.Arguments)
		}
		view.Rows = append(view.Rows, row)
	}
	f := c.newFrame(v, "Activity", "activity")
	f.Live, f.Page = true, view
	c.render(v.ResponseWriter, http.StatusOK, "activity", f)
}
