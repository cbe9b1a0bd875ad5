package messaging

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

var (
	errLost    = errors.New("the answer was lost")
	errDown    = platform.Errorf(platform.NotSent, "no connection")
	errRefused = platform.Errorf(platform.Refused, "no such chat")
)

func TestAPartIsRepeatedOnlyIfThatCannotDoubleIt(t *testing.T) {
	limited := platform.RateLimitError(7 * time.Second)
	for name, c := range map[string]struct {
		outcomes       []error
		idempotent     bool
		attempts, sent int
		unsure         bool
		took           time.Duration
	}{
		"rate limits":          {outcomes: []error{limited, limited}, attempts: 3, sent: 1, took: 14 * time.Second},
		"endless rate limits":  {outcomes: []error{limited, limited, limited, limited, limited}, attempts: 5, took: 28 * time.Second},
		"a long rate limit":    {outcomes: []error{platform.RateLimitError(time.Hour)}, attempts: 1},
		"briefly down":         {outcomes: []error{errDown}, attempts: 2, sent: 1, took: time.Second / 2},
		"down":                 {outcomes: []error{errDown, errDown, errDown}, attempts: 3, took: 3 * time.Second / 2},
		"refused":              {outcomes: []error{errRefused}, attempts: 1},
		"lost":                 {outcomes: []error{errLost}, attempts: 1, unsure: true},
		"lost, but idempotent": {outcomes: []error{errLost}, idempotent: true, attempts: 2, sent: 1, took: time.Second / 2},
		"lost, then refused":   {outcomes: []error{errLost, errRefused}, idempotent: true, attempts: 2, unsure: true, took: time.Second / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &scripted{limit: 10, outcomes: c.outcomes}
			a, began := &account{Adapter: s, kind: platform.Kind{Idempotent: c.idempotent}}, time.Now()
			p, err := a.post(t.Context(), platform.Address{Chat: "1"}, "hello")
			if len(s.attempts) != c.attempts || len(p.ids) != c.sent || p.unsure != c.unsure || (err == nil) != (c.sent == 1) || time.Since(began) != c.took {
				t.Errorf("%s: %d attempts in %v gave %+v, %v", name, len(s.attempts), time.Since(began), p, err)
			}
			if s.attempts[0].Key != s.attempts[len(s.attempts)-1].Key {
				t.Errorf("%s: the key changed", name)
			}
		})
	}
}

func TestALongRateLimitIsRememberedForItsChat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{limit: 10, outcomes: []error{platform.RateLimitError(time.Hour)}}
		a := &account{Adapter: s}
		for _, chat := range []string{"1", "2", "1"} {
			if _, err := a.post(t.Context(), platform.Address{Chat: chat}, "hello"); (err == nil) != (chat == "2") {
				t.Errorf("chat %s: %v", chat, err)
			}
		}
		if len(s.attempts) != 2 {
			t.Errorf("attempts: %v", s.attempts)
		}
	})
}

func TestThePartsOfTwoMessagesDoNotMix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{limit: 1, outcomes: []error{nil, errDown}}
		a, to := &account{Adapter: s}, platform.Address{Chat: "1"}
		var posts sync.WaitGroup
		posts.Go(func() { _, _ = a.post(t.Context(), to, "abc") })
		synctest.Wait()
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		posts.Go(func() { _, _ = a.post(hasty, to, "!") })
		posts.Go(func() { _, _ = a.post(t.Context(), to, "xy") })
		posts.Wait()
		var order strings.Builder
		for _, part := range s.attempts {
			order.WriteString(part.Text)
		}
		want(t, order.String(), "abbcxy", "!!")
	})
}

func TestAFailedSendSaysWhatWentOut(t *testing.T) {
	f := newFixture(t, "", "DISCORD_HOME_CHANNEL=1")
	f.adapter.limit, f.adapter.outcomes = 4, []error{errRefused, errLost, nil, errRefused, nil, errLost}
	want(t, f.sendTo("discord", "aaaabbbbcc"), "isError", "Nothing was sent", `"parts_sent":0`, "!unsent", "!mirrored")
	want(t, f.sendTo("discord", "aaaabbbbcc"), "isError", "Part 1 of 3 may have gone out", `"unsent":"bbbbcc"`, "!Nothing")
	want(t, f.sendTo("discord", "aaaabbbbcc"), "isError", "The first 1 of 3 parts went out", `"message_ids":["sent3"]`, `"unsent":"bbbbcc"`)
	want(t, f.sendTo("discord", "aaaabbbbcc"), "isError", `"parts_sent":1,"unsure_part":2,"unsent":"cc"`)
	want(t, f.call("events_poll", `{}`), `"role":"assistant","content":"aaaa"`, "!bbbb")
	want(t, f.sendTo("discord", " \n"), "isError", "Both target and message are required")
	want(t, f.sendTo("discord", strings.Repeat("a", maxSendBytes+1)), "isError", "the most is 65536")
}
