package activity

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestATrendKeepsHalfAnHourOfEachServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var trend Trend
		want := func(server string, age, calls, errors int, milliseconds float64) {
			t.Helper()
			if m := trend.Of(server)[TrendMinutes-1-age]; m.Calls != calls || m.Errors != errors || m.Milliseconds != milliseconds {
				t.Errorf("%s, %d minutes ago: %+v", server, age, m)
			}
		}
		for _, outcome := range Outcomes() {
			trend.Add(&Record{Server: "a", Outcome: outcome, Milliseconds: 2})
		}
		calls := len(Outcomes())
		want("a", 0, calls, 2, float64(2*calls))
		want("b", 0, 0, 0, 0)
		time.Sleep((TrendMinutes - 1) * time.Minute)
		want("a", TrendMinutes-1, calls, 2, float64(2*calls))
		time.Sleep(time.Minute)
		want("a", 0, 0, 0, 0)
		trend.Add(&Record{Server: "a", Outcome: OK, Milliseconds: 5})
		want("a", 0, 1, 0, 5)
	})
}
