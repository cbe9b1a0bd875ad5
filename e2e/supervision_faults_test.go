//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

var (
	faultSeed  = flag.Uint64("faults.seed", 1, "decides the faults and calls of the fault run")
	faultCount = flag.Int("faults.count", 16, "how many faults the fault run causes at least")
)

const (
	faultCallers = 32
	faultServers = 8
)

// A faultRun makes calls while it injects faults into the servers. The seed fixes
// the order of the faults and of each caller's calls, but not how they interleave.
type faultRun struct {
	t          *testing.T
	home       *home
	servers    []*mcptest.Server
	revisions  [faultServers]int
	disabled   int // the server that is off, or -1
	answered   atomic.Int64
	callWasHit atomic.Bool
	thaws      sync.WaitGroup
}

// A faultCall is one call, identified by a unique token.
type faultCall struct {
	server      int
	tool, token string
	reply       reply
}

func TestUnderFaultsEachCallGetsItsOwnAnswerAndRunsAtMostOnce(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"one stdio client": overStdio, "an HTTP client each": overHTTP}, func(t *testing.T, w clientMode) {
		run := &faultRun{t: t, home: newHome(t), disabled: -1}
		for i := range faultServers {
			spec := mcptest.Spec{Tools: []string{"echo", "sleep", "print"}}
			if i%4 == 3 {
				spec.Versions = []string{mcptest.Stateless}
			}
			run.servers = append(run.servers, mcptest.Stdio(t, spec))
		}
		run.configure()
		first := run.home.connect(w)
		run.awaitHealth(first)

		var callers sync.WaitGroup
		var over atomic.Bool
		finish := func() { over.Store(true); callers.Wait(); run.thaws.Wait() }
		defer finish()
		clients, calls := []*client{first}, make([][]faultCall, faultCallers)
		for i := range faultCallers {
			c := first
			if w.http {
				c = first.connect([]clientMode{overHTTP, overStatelessHTTP}[i%2])
				clients = append(clients, c)
			}
			callers.Go(func() { calls[i] = run.keepCalling(c, i, &over) })
		}
		run.injectFaults(first)
		finish()
		run.disabled = -1
		run.reload()
		run.awaitHealth(first)

		wantEqual(t, "exit status", first.stop(), 0)
		for _, c := range clients {
			for _, message := range c.unread("") {
				if message.at("method") == "" {
					t.Errorf("an answer too many: %s", message)
				}
			}
		}
		run.checkOutcomes(slices.Concat(calls...))
	})
}

func (run *faultRun) configure() {
	var parts []string
	for i, s := range run.servers {
		keys := []string{
			"timeout: 1", fmt.Sprintf("env: {REVISION: r%d}", run.revisions[i]),
			fmt.Sprint("supports_parallel_tool_calls: ", i%2 == 0), fmt.Sprint("enabled: ", i != run.disabled),
		}
		if i >= faultServers-2 {
			keys = append(keys, "max_lifetime_seconds: 2")
		}
		parts = append(parts, entry(fmt.Sprint("s", i), s, keys...))
	}
	run.home.configure(append(parts, "talaria: {breaker: {cooldown_seconds: 0.1}}")...)
}

func (run *faultRun) reload() {
	run.configure()
	run.home.run("reload").want(0)
}

func (run *faultRun) awaitHealth(c *client) {
	for i := range run.servers {
		eventually(run.t, fmt.Sprint("an answer from server ", i), func() bool {
			r := c.call(fmt.Sprintf("mcp_s%d_echo", i), "")
			return r.at("result") != "" && !r.isError()
		})
	}
}

func (run *faultRun) keepCalling(c *client, caller int, over *atomic.Bool) (calls []faultCall) {
	random := rand.New(rand.NewPCG(*faultSeed, uint64(caller)+1))
	for !over.Load() {
		call := faultCall{server: random.IntN(faultServers), tool: "echo", token: fmt.Sprintf("<%d.%d>", caller, len(calls))}
		if random.IntN(3) == 0 {
			call.tool = "sleep"
		}
		call.reply = c.call(fmt.Sprintf("mcp_s%d_%s", call.server, call.tool), toJSON(obj{"token": call.token, "ms": random.IntN(40)}))
		calls = append(calls, call)
		run.answered.Add(1)
		if strings.Contains(string(call.reply.value), "outcome is unknown") {
			run.callWasHit.Store(true)
		}
	}
	return calls
}

// injectFaults causes each kind of fault equally often, with calls answered between any two.
func (run *faultRun) injectFaults(c *client) {
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	garbage := []string{
		"Traceback (most recent call last):", `{"jsonrpc":"2.0","result":{"content":[{"ty`, "\x00\x1b[31m", "[]", `{"id":3,"level":"info"}`,
		`{"jsonrpc":"2.0","id":987654321,"result":{"content":[{"type":"text","text":"stray"}]}}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"stray"}}`, strings.Repeat("[", 20000),
	}
	faults := []func(server int){
		func(server int) { run.signal(server, syscall.SIGKILL) },
		func(server int) {
			stopped, pause := run.signal(server, syscall.SIGSTOP), time.Duration(random.IntN(1600))*time.Millisecond
			run.thaws.Go(func() {
				time.Sleep(pause)
				_ = stopped.Signal(syscall.SIGCONT) // it may have been ended meanwhile
			})
		},
		func(server int) {
			random.Shuffle(len(garbage), func(i, j int) { garbage[i], garbage[j] = garbage[j], garbage[i] })
			c.call(fmt.Sprintf("mcp_s%d_print", server), toJSON(obj{"text": strings.Join(garbage, "\n")}))
		},
		func(server int) {
			run.revisions[server]++
			run.disabled = random.IntN(2*faultServers) - faultServers
			run.reload()
		},
	}
	for n := 0; n < *faultCount || !run.callWasHit.Load() && n < 10**faultCount; n += len(faults) {
		for _, kind := range random.Perm(len(faults)) {
			faults[kind](random.IntN(faultServers))
			due := run.answered.Load() + faultCallers
			eventually(run.t, "calls to be answered", func() bool { return run.answered.Load() >= due })
		}
	}
}

// signal signals a server's newest process, if that is still there.
func (run *faultRun) signal(server int, signal syscall.Signal) *os.Process {
	s := run.servers[server]
	started := s.Journal(mcptest.Started)
	p, err := os.FindProcess(started[len(started)-1].PID)
	must(run.t, err)
	// The id of a process that has ended may be another's by now.
	if args, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.Pid)); err == nil && !strings.Contains(string(args), s.Args[1]) {
		must(run.t, p.Release())
	}
	_ = p.Signal(signal)
	return p
}

// checkOutcomes compares each caller's reply with what the servers recorded.
func (run *faultRun) checkOutcomes(calls []faultCall) {
	t, ranOn, starts := run.t, map[string][]int{}, 0
	for i, s := range run.servers {
		for _, e := range s.Journal("tools/call") {
			token := value(e.Params()).str("arguments", "token")
			ranOn[token] = append(ranOn[token], i)
		}
		for _, e := range s.Journal(mcptest.Started) {
			starts++
			wantEqual(t, "a process outlived Talaria", mcptest.Alive(e.PID), false)
		}
	}
	tally := map[string]int{}
	for _, call := range calls {
		r, ran, text := call.reply, ranOn[call.token], call.reply.text()
		var verdict string
		var sound bool
		switch {
		case r.at("error") != "":
			verdict, sound = "switched off", len(ran) == 0 && strings.Contains(r.str("error", "message"), fmt.Sprintf("Unknown tool: mcp_s%d_", call.server))
		case !r.isError():
			verdict, sound = "succeeded", len(ran) == 1 && (call.tool == "sleep" && text == "done" || value(text).str("arguments", "token") == call.token)
		case strings.Contains(text, "outcome is unknown"):
			verdict, sound = "outcome unknown", len(ran) <= 1
		default:
			verdict, sound = "did not run", len(ran) == 0 && (strings.Contains(text, "did not run") || strings.Contains(text, "Do NOT retry"))
		}
		misplaced := len(ran) > 0 && ran[0] != call.server || r.isError() && !strings.Contains(text, fmt.Sprintf("'s%d'", call.server))
		tally[verdict]++
		if !sound || misplaced {
			t.Errorf("call %s of %s on server %d ran on %v, and got %s", call.token, call.tool, call.server, ran, r.value)
		}
	}
	t.Logf("seed %d: %d calls, %d processes: %v", *faultSeed, len(calls), starts, tally)
	if tally["succeeded"] == 0 || tally["outcome unknown"] == 0 {
		t.Errorf("the faults and the calls never met: only %v", slices.Collect(maps.Keys(tally)))
	}
}
