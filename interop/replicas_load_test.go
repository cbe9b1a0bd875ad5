package interop

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A load is callers of both eras, each making calls that carry a mark of their own.
type load struct {
	t     *testing.T
	url   string
	marks *regexp.Regexp
	// Only a call that is in flight at some time between these two may be lost.
	killing, killed atomic.Bool

	mu       sync.Mutex // guards the fields below
	answered map[string]bool
	byKind   map[string]int
	lost     int
}

// resend repeats what is safe to repeat, while the database is away or a replica dies under it.
func resend(ctx context.Context, send func() (done bool)) {
	for !send() && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
}

// check fails for another call's mark, and reports whether text has this one's.
func (l *load) check(mark, text string) bool {
	found := l.marks.FindAllString(text, -1)
	for _, other := range found {
		if other != mark {
			l.t.Errorf("%s was crossed with %s: %s", mark, other, text)
		}
	}
	return found != nil
}

func (l *load) call(ctx context.Context, c caller, asks bool, mark string) (string, error) {
	if !asks {
		return c.request(ctx, l.url, mark, "tools/call", tool("mcp_local_echo", object{"text": "yes " + mark}), nil)
	}
	call := elicitingCall("remote", mark)
	answer, err := c.request(ctx, l.url, mark, "tools/call", call, func(m rpc) {
		if m.ID != nil && l.check(mark, string(m.Params)) {
			resend(ctx, func() bool {
				return c.send(ctx, http.MethodPost, l.url, object{"id": m.ID, "result": accept("yes " + mark)}) == nil
			})
		}
	})
	if retry := retryOf(call, answer, "yes "+mark); retry != nil && l.check(mark, answer) {
		resend(ctx, func() bool {
			answer, err = c.request(ctx, l.url, mark, "tools/call", retry, nil)
			return !strings.Contains(answer, "did not run")
		})
	}
	return answer, err
}

func (l *load) work(stop <-chan struct{}, c caller, worker int, kind string) {
	for n := 0; ; n++ {
		select {
		case <-stop:
			return
		default:
		}
		ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
		mark, late := fmt.Sprintf("mark-%d-%d", worker, n), l.killed.Load()
		answer, err := l.call(ctx, c, strings.HasSuffix(kind, "question"), mark)
		l.mu.Lock()
		l.check(mark, answer)
		switch {
		case err == nil && strings.Contains(answer, "yes "+mark):
			l.answered[mark] = true
			l.byKind[kind]++
		case late || !l.killing.Load() || ctx.Err() != nil || errors.Is(err, errWrongAnswer) || err == nil && !strings.Contains(answer, "outcome is unknown"):
			l.t.Errorf("%s, a %s: got %s, %v", mark, kind, answer, err)
		default:
			l.lost++
		}
		l.mu.Unlock()
		cancel()
	}
}

// advance waits until each kind of call has been answered many more times.
func (l *load) advance(phase string, kinds ...string) {
	count := func(kind string) int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.byKind[kind]
	}
	for _, kind := range kinds {
		goal := count(kind) + 60
		awaitThat(l.t, kind+"s "+phase, func() bool { return count(kind) >= goal || l.t.Failed() })
	}
}

func TestThreeReplicasBehindNginxOutliveAKillAndADatabaseCrash(t *testing.T) {
	local, remote := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}}), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"ask"}})
	const parallel = "supports_parallel_tool_calls: true"
	c := newCluster(t, "mcp_servers:\n"+mockEntry("local", local, parallel)+mockEntry("remote", remote, parallel))
	tokens := []string{c.run("token", "create", "alpha"), c.run("token", "create", "beta"), c.run("token", "create", "gamma")}
	replicas := []replica{c.start(), c.start(), c.start()}
	l := &load{
		t: t, url: startLoadBalancer(t, replicas...), marks: regexp.MustCompile(`mark-\d+-\d+`),
		answered: map[string]bool{}, byKind: map[string]int{},
	}

	kinds := []string{"stateless call", "session call", "stateless question", "session question"}
	stop := make(chan struct{})
	var workers sync.WaitGroup
	finish := sync.OnceFunc(func() {
		close(stop)
		workers.Wait()
	})
	defer finish()
	for worker := range 12 {
		who, kind := caller{token: tokens[worker%3]}, kinds[worker%4]
		if strings.HasPrefix(kind, "session") { // these sessions outlive the replica that opened them
			who = who.inSession(t, replicas[0].url, object{"elicitation": object{}})
		}
		workers.Go(func() { l.work(stop, who, worker, kind) })
	}
	l.advance("at first", kinds...)
	l.killing.Store(true)
	replicas[0].kill(t)
	l.killed.Store(true)
	l.advance("after the kill", kinds...)
	must(t, c.database.Crash())
	l.advance("without the database", kinds[:2]...)
	must(t, c.database.Start())
	l.advance("after the restart", kinds...)
	finish()

	ran, processes := map[string]int{}, map[int]bool{}
	for _, e := range append(local.Journal("tools/call"), remote.Journal("tools/call")...) {
		mark := l.marks.FindString(e.Raw)
		ran[mark]++
		if ran[mark] > 1 {
			t.Errorf("%s ran twice", mark)
		}
		if e.Tool == "echo" {
			processes[e.PID] = true
		}
	}
	for mark := range l.answered {
		wantEqual(t, "runs of "+mark, ran[mark], 1)
	}
	wantEqual(t, "processes of the stdio server", len(processes), 3)
	t.Logf("answered %v; lost %v", l.byKind, l.lost)
}
