package activity

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Summary adds up the records that a filter selects, by tool.
type Summary struct {
	// From is the start of the time that the summary covers. It is zero if the log is empty.
	From    time.Time    `json:"from,omitzero"`
	Dropped int          `json:"dropped"` // the calls in that time that went unrecorded
	Tools   []ToolTotals `json:"tools"`   // those with the most calls first

	filter Filter
	used   map[target]bool
}

// ToolTotals are the figures of one tool. A prompt or a resource has its own too.
type ToolTotals struct {
	Server string `json:"server,omitempty"` // its ID
	Tool   string `json:"tool"`
	Method string `json:"method"`
	Calls  int    `json:"calls"`
	Errors int    `json:"errors"` // the calls whose outcome is Error or Failed
	Denied int    `json:"denied"` // the calls whose outcome is Denied, Withheld or Refused

	MedianMilliseconds float64 `json:"median_ms"`
	MaxMilliseconds    float64 `json:"max_ms"`
	MedianResultBytes  int     `json:"median_result_bytes"`
	MaxResultBytes     int     `json:"max_result_bytes"`
	TotalResultBytes   int64   `json:"total_result_bytes"`
}

// A target is what a call named.
type target struct{ serverID, name, method string }

// Summarize adds up those of a log's entries, which must be oldest first, that the filter selects. A task
// counts once.
func Summarize(entries []logfile.Entry, filter Filter) *Summary {
	s := &Summary{Tools: []ToolTotals{}, filter: filter, used: map[target]bool{}}
	anyOutcome := filter
	anyOutcome.Outcomes = nil
	var records []Record
	startedTasks := map[string]int{} // their positions in records, by id
	for _, entry := range entries {
		if filter.Since != 0 && time.Since(entry.Time) > filter.Since {
			continue
		}
		if s.From.IsZero() {
			s.From = entry.Time
		}
		s.Dropped += entry.Dropped
		var r Record
		if entry.Dropped > 0 || json.Unmarshal(entry.JSON, &r) != nil || !anyOutcome.matchesRecord(r) {
			continue
		}
		r.Arguments, r.Reason = nil, ""
		if i, started := startedTasks[r.ID]; started {
			records[i] = r
			continue
		}
		if r.Outcome == Started && r.ID != "" {
			startedTasks[r.ID] = len(records)
		}
		records = append(records, r)
	}
	byTarget := map[target][]*Record{}
	for i := range records {
		r := &records[i]
		key := target{r.ServerID(), r.Tool, r.Method}
		s.used[key] = true
		if filter.matchesRecord(*r) {
			byTarget[key] = append(byTarget[key], r)
		}
	}
	for key, calls := range byTarget {
		s.Tools = append(s.Tools, totalsOf(key, calls))
	}
	slices.SortFunc(s.Tools, func(a, b ToolTotals) int {
		return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Method, b.Method))
	})
	return s
}

func totalsOf(key target, calls []*Record) ToolTotals {
	totals := ToolTotals{Server: key.serverID, Tool: key.name, Method: key.method, Calls: len(calls)}
	var times []float64
	var sizes []int
	for _, r := range calls {
		times, sizes = append(times, r.Milliseconds), append(sizes, r.ResultBytes)
		totals.TotalResultBytes += int64(r.ResultBytes)
		switch r.Outcome {
		case Error, Failed:
			totals.Errors++
		case Denied, Withheld, Refused:
			totals.Denied++
		default:
		}
	}
	totals.MedianMilliseconds, totals.MaxMilliseconds = medianAndMax(times)
	totals.MedianResultBytes, totals.MaxResultBytes = medianAndMax(sizes)
	return totals
}

// medianAndMax sorts values, which must not be empty. Of two middle values, the median is the lower.
func medianAndMax[T cmp.Ordered](values []T) (median, largest T) {
	slices.Sort(values)
	return values[(len(values)-1)/2], values[len(values)-1]
}

// IsUnused reports whether the filter's server and tool select an offered tool, and the summary found no
// call of it, whatever the outcome.
func (s *Summary) IsUnused(e *registry.Entry) bool {
	r := Record{Server: e.Server, ServerProject: e.Project(), Tool: e.Item.Name, OfferedName: e.Name}
	byName := Filter{Server: s.filter.Server, ServerID: s.filter.ServerID, Tool: s.filter.Tool}
	return byName.matchesRecord(r) && !s.used[target{r.ServerID(), r.Tool, wire.CallTool}]
}
