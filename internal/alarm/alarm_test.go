package alarm

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAlarmRingsOnceForTheEarliestDeadlineUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, rings := time.Now(), make(chan time.Duration, 10)
		a := New(func() { rings <- time.Since(began) })
		set := func(seconds ...time.Duration) {
			for _, s := range seconds {
				a.RingBy(began.Add(s * time.Second))
			}
		}
		set(5, 2, 7)
		time.Sleep(10 * time.Second)
		set(12)
		time.Sleep(10 * time.Second)
		set(1) // it has passed
		synctest.Wait()
		set(25)
		a.Stop()
		set(22)
		time.Sleep(time.Minute)
		close(rings)

		var got []time.Duration
		for ring := range rings {
			got = append(got, ring/time.Second)
		}
		if want := []time.Duration{2, 12, 20}; !slices.Equal(got, want) {
			t.Errorf("it rang in seconds %d, want %d", got, want)
		}
	})
}
