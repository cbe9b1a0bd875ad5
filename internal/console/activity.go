package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

const (
	callsPerPage = 50
	// maxPolledBytes limits how much of the log is read for the first page, which is polled every few
	// seconds. The pages of older calls are not polled, and read as much as they need.
	maxPolledBytes = 2 << 20
)

// A period is a choice of the filter by time.
type period struct {
	Value, Label string
	age          time.Duration
}

func periods() []period {
	return []period{
		{"15m", "Last 15 minutes", 15 * time.Minute}, {"1h", "Last hour", time.Hour},
		{"24h", "Last 24 hours", 24 * time.Hour}, {"7d", "Last 7 days", 7 * 24 * time.Hour},
	}
}

// An activityPage is the data of the "activity" template.
type activityPage struct {
	Server, Tool, Outcome, Caller, Since string // the filters that were chosen
	Servers                              []*config.Server
	Outcomes                             []activity.Outcome
	Periods                              []period
	Rows                                 []callRow
	Latest, Older                        string // relative URLs; empty if there is no such page
	Enabled                              bool   // whether calls are being recorded
	Err                                  error
}

// Filtered reports whether any filter was chosen.
func (p activityPage) Filtered() bool { return p.Server+p.Tool+p.Outcome+p.Caller+p.Since != "" }

// A callRow is one recorded call or, if Dropped is not 0, stands for that many calls that were not
// recorded.
type callRow struct {
	activity.Record
	RowID   string // differs between the two records of a task
	Dropped int
	Shown   string // the formatted arguments, if the log has them
}

func (c *Console) newCallRow(r activity.Record) callRow {
	row := callRow{Record: r}
	if r.Arguments != nil {
		row.Shown = c.jsonText(r.Arguments)
	}
	return row
}

// Tone returns the CSS class that colours the outcome.
func (r callRow) Tone() string {
	switch r.Outcome {
	case activity.OK:
		return "good"
	case activity.Error, activity.Failed:
		return "bad"
	case activity.Denied, activity.Withheld, activity.Refused:
		return "warn"
	}
	return "quiet"
}

// filter returns the filter for the page's choices.
func (p activityPage) filter() activity.Filter {
	filter := activity.Filter{Server: p.Server, Search: p.Tool, CallerPart: p.Caller}
	if p.Outcome != "" {
		filter.Outcomes = []string{p.Outcome}
	}
	if i := slices.IndexFunc(p.Periods, func(choice period) bool { return choice.Value == p.Since }); i >= 0 {
		filter.Since = p.Periods[i].age
	}
	return filter
}

// serveActivity shows the latest calls, or those before the time in the parameter "before". Pages are
// divided by time and not by number, so that new calls do not shift them.
func (c *Console) serveActivity(req adminRequest) {
	cfg := c.Hub.Config()
	page := activityPage{
		Server: req.FormValue("server"), Tool: strings.TrimSpace(req.FormValue("tool")), Outcome: req.FormValue("outcome"),
		Caller: strings.TrimSpace(req.FormValue("caller")), Since: req.FormValue("since"),
		Servers: cfg.Servers, Outcomes: activity.Outcomes(), Periods: periods(), Enabled: cfg.Activity.Enabled,
	}
	query := req.URL.Query()
	filter, maxBytes := page.filter(), int64(maxPolledBytes)
	if before, err := time.Parse(time.RFC3339Nano, query.Get("before")); err == nil {
		filter.Before, maxBytes = before, math.MaxInt64
		query.Del("before")
		page.Latest = "activity?" + query.Encode()
	}
	entries, complete, err := logfile.Last(activity.Dir(cfg.Home), callsPerPage+1, maxBytes, filter.Wants)
	page.Err = err
	oldest := time.Now()
	for _, entry := range entries[:min(len(entries), callsPerPage)] {
		var r activity.Record
		if json.Unmarshal(entry.JSON, &r) == nil {
			row := c.newCallRow(r)
			row.RowID, row.Dropped = idOf(string(entry.JSON)), entry.Dropped
			page.Rows = append(page.Rows, row)
		}
		oldest = entry.Time
	}
	if err == nil && (len(entries) > callsPerPage || !complete) {
		query.Set("before", oldest.UTC().Format(time.RFC3339Nano))
		page.Older = "activity?" + query.Encode()
	}
	f := c.newFrame(req, "Activity", "activity")
	f.Live, f.Page = page.Latest == "", page
	c.render(req.ResponseWriter, http.StatusOK, "activity", f)
}

// A callPage is the data of the "call" template.
type callPage struct {
	callRow
	Log string // what was logged about its server at the time
	Err error
}

// serveCall shows one call.
func (c *Console) serveCall(req adminRequest) {
	call, err := activity.Find(c.Hub.Config().Home, req.FormValue("id"))
	f := c.newFrame(req, "Call", "activity")
	if errors.Is(err, activity.ErrNotFound) {
		c.render(req.ResponseWriter, http.StatusNotFound, "no-call", f)
		return
	}
	var log strings.Builder
	for _, line := range call.Log {
		source := "|"
		if line.Level != "" {
			source = "talaria " + line.Level + ":"
		}
		fmt.Fprintf(&log, "%+.3f s %s %s\n", line.Time.Sub(call.Began()).Seconds(), source, line.Text)
	}
	f.Page = callPage{c.newCallRow(call.Record), log.String(), err}
	c.render(req.ResponseWriter, http.StatusOK, "call", f)
}
