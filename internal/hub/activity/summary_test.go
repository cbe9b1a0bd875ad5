package activity

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// logged writes records to a new home's log, and reads them back.
func logged(t *testing.T, redactor *redact.Redactor, records ...Record) (config.Home, []logfile.Entry) {
	t.Helper()
	home := config.Home{Dir: t.TempDir()}
	log := NewLog(home, redactor, func(err error) { t.Error(err) })
	for _, r := range records {
		r.Server, r.Method = "db", wire.CallTool
		log.Add(&r, config.Activity{Enabled: true, Reasons: true})
	}
	log.Close()
	entries, err := logfile.NewReader(Dir(home)).Read()
	if err != nil {
		t.Fatal(err)
	}
	return home, entries
}

func TestASummaryCountsATaskOnce(t *testing.T) {
	_, entries := logged(t, nil,
		Record{ID: "1", Tool: "query", Outcome: Started, Milliseconds: 1},
		Record{ID: "2", Tool: "query", Outcome: OK, Milliseconds: 5, ResultBytes: 10},
		Record{ID: "3", Tool: "query", Outcome: Denied, Milliseconds: 2},
		Record{ID: "1", Tool: "query", Outcome: Error, Milliseconds: 900, ResultBytes: 30},
		Record{ID: "4", Tool: "tables", Outcome: OK},
	)
	want := ToolTotals{
		Server: "db", Tool: "query", Method: wire.CallTool, Calls: 3, Errors: 1, Denied: 1,
		MedianMilliseconds: 5, MaxMilliseconds: 900, MedianResultBytes: 10, MaxResultBytes: 30, TotalResultBytes: 40,
	}
	if got := Summarize(entries, Filter{}).Tools; len(got) != 2 || got[0] != want {
		t.Errorf("got %+v, want two tools, of which the first is %+v", got, want)
	}
	errorsOnly := Summarize(entries, Filter{Outcomes: []string{"error"}})
	for tool, want := range map[string]bool{"tables": false, "drop": true} {
		if got := errorsOnly.IsUnused(&registry.Entry{Server: "db", Item: &registry.Item{Name: tool}}); got != want {
			t.Errorf("whether %s is unused: got %v, want %v", tool, got, want)
		}
	}
}

func TestAReasonIsRedactedBeforeItIsCut(t *testing.T) {
	const secret = "correct-horse-battery-staple"
	reason := strings.Repeat("x", maxReasonRunes-15) + secret + strings.Repeat("y", 1<<20)
	home, _ := logged(t, redact.New([]string{secret}), Record{ID: "1", Outcome: Started}, Record{ID: "1", Outcome: Error, Reason: reason})
	call, err := Find(home, "1")
	if err != nil || !strings.HasSuffix(call.Reason, "x[REDACTED]yyyy…") {
		t.Errorf("got the reason %q, and %v", call.Reason, err)
	}
}
