package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// scrape returns the samples whose names begin with prefix.
func scrape(t *testing.T, m *Metrics, prefix string) []string {
	t.Helper()
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	return slices.DeleteFunc(strings.Split(w.Body.String(), "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func wantSamples(t *testing.T, m *Metrics, prefix string, want ...string) {
	t.Helper()
	if got := scrape(t, m, prefix); !slices.Equal(got, want) {
		t.Errorf("%s:\ngot  %q\nwant %q", prefix, got, want)
	}
}

func noServers() []hub.ServerTotals { return nil }

func TestCallsAreCountedAndTimed(t *testing.T) {
	m := NewMetrics(noServers)
	for _, r := range []activity.Record{
		{Server: "git", Method: wire.CallTool, Outcome: activity.OK, Milliseconds: 250},
		{Server: "git", Method: wire.CallTool, Outcome: activity.OK, Milliseconds: 500},
		{Server: "git", Method: wire.GetPrompt, Outcome: activity.Error, Milliseconds: 2000},
		{Method: wire.CallTool, Outcome: activity.Refused, Milliseconds: 1},
	} {
		m.Add(&r)
	}
	wantSamples(t, m, "talaria_calls_total",
		`talaria_calls_total{method="prompts/get",outcome="error",server="git"} 1`,
		`talaria_calls_total{method="tools/call",outcome="ok",server="git"} 2`,
		`talaria_calls_total{method="tools/call",outcome="refused",server=""} 1`)
	wantSamples(t, m, "talaria_call_duration_seconds_sum", `talaria_call_duration_seconds_sum{server="git"} 2.75`)
	for bound, count := range map[string]int{"0.1": 0, "0.25": 1, "1": 2, "600": 3} {
		bucket := fmt.Sprintf(`talaria_call_duration_seconds_bucket{server="git",le=%q}`, bound)
		wantSamples(t, m, bucket, fmt.Sprint(bucket, " ", count))
	}
}

func TestToolsAndCallersAddNoSeries(t *testing.T) {
	m := NewMetrics(noServers)
	for i := range 100 {
		m.Add(&activity.Record{Method: wire.CallTool, Outcome: activity.Refused, Tool: fmt.Sprint("tool", i), Caller: fmt.Sprint("caller", i)})
	}
	wantSamples(t, m, "talaria_", `talaria_calls_total{method="tools/call",outcome="refused",server=""} 100`)
}

func TestEachScrapeReadsTheServersStates(t *testing.T) {
	var servers []hub.ServerTotals
	m := NewMetrics(func() []hub.ServerTotals { return servers })
	for _, tt := range []struct{ up, open int }{{1, 0}, {0, 1}} {
		servers = []hub.ServerTotals{{Name: `a"b`, Up: tt.up == 1, BreakerOpen: tt.open == 1, Starts: 2, FailedStarts: 3, Queued: 4, Tools: 5}}
		wantSamples(t, m, "talaria_server_",
			fmt.Sprint(`talaria_server_breaker_open{server="a\"b"} `, tt.open),
			`talaria_server_failed_starts_total{server="a\"b"} 3`,
			`talaria_server_queued_calls{server="a\"b"} 4`,
			`talaria_server_starts_total{server="a\"b"} 2`,
			`talaria_server_tools{server="a\"b"} 5`,
			fmt.Sprint(`talaria_server_up{server="a\"b"} `, tt.up))
	}
	servers = nil
	wantSamples(t, m, "talaria_server_")
}
