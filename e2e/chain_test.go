package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func hinted(name string, readOnly bool) string {
	return toJSON(obj{"name": name, "inputSchema": obj{"type": "object"}, "annotations": obj{"readOnlyHint": readOnly}})
}

func TestACallIsCheckedAgainWhenItsServerWakesWithAnotherDefinition(t *testing.T) {
	t.Parallel()
	type change struct {
		tool string
		runs bool
	}
	each(t, map[string]change{
		"no longer read-only": {hinted("echo", false), false},
		"no longer listed":    {hinted("pid", true), false},
		"still read-only":     {strings.Replace(hinted("echo", true), "{", `{"description":"Reworded.",`, 1), true},
	}, func(t *testing.T, tt change) {
		eachHTTPEra(t, func(t *testing.T, w clientMode) {
			s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{hinted("echo", true)}})
			h := newHome(t, entry("s", s, "lazy: true"))
			h.run("tools", "list").want(0)
			reader := h.token("reader", "--read-only")
			s.SetSpec(mcptest.Spec{Tools: []string{tt.tool}})

			answer := h.serveTeam().connect(w.withToken(reader)).call("mcp_s_echo", `{}`)
			if tt.runs {
				answer.wantText()
				wantCalls(t, s, "echo")
			} else {
				answer.wantError(-32602, "Unknown tool")
				wantCalls(t, s)
			}
		})
	})
}

// awaitActivity waits until the tools and outcomes in the activity log are the given ones.
func (h *home) awaitActivity(want ...string) {
	h.t.Helper()
	eventually(h.t, fmt.Sprint("the activity ", want), func() bool {
		var got []string
		for line := range strings.Lines(h.run("activity", "--json").want(0).stdout) {
			got = append(got, value(line).str("tool")+" "+value(line).str("outcome"))
		}
		return fmt.Sprint(got) == fmt.Sprint(want)
	})
}

func TestATasksOutcomeIsRecordedOnce(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"handshake": mcptest.Handshake, "stateless": mcptest.Stateless}, func(t *testing.T, version string) {
		h := newHome(t, entry("s", serverKind{false, version == mcptest.Stateless}.start(t, taskSpec())))
		c := h.connect(clientMode{http: true, version: version, capabilities: withTasks})
		start := func(tool string) string {
			if version == mcptest.Stateless {
				return c.call("mcp_s_task", toJSON(obj{"tool": tool})).result().str("taskId")
			}
			return c.call("mcp_s_task", toJSON(obj{"tool": tool}), `"task":{}`).result().str("task", "taskId")
		}
		for _, tool := range []string{"echo", "fail"} {
			id := start(tool)
			for range 2 {
				if version == mcptest.Stateless {
					c.awaitTaskStatus(id, "completed")
				} else {
					c.request("tasks/result", taskParams(id)).result()
				}
			}
		}
		id := start("wait")
		c.awaitTaskStatus(id, "working")
		c.request("tasks/cancel", taskParams(id)).result()
		h.awaitActivity("task started", "task ok", "task started", "task error", "task started", "task cancelled")
		c.awaitMetric(`talaria_calls_total{method="tools/call",outcome="ok",server="s"} 1`)
		c.awaitMetric(`talaria_call_duration_seconds_count{server="s"} 3`)
	})
}

func TestEveryKindOfCallCountsAgainstTheRate(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": overHTTP, "stateless": overStatelessHTTP, "stateless, can be asked": overStatelessHTTP.declaring(canAnswer)}, func(t *testing.T, w clientMode) {
		s := mcptest.HTTP(t, mcptest.Spec{})
		h := newHome(t, entry("s", s))
		token := h.token("limited", "--rate", "2")
		adminToken := h.token("admin", "--admin")
		p := h.serveTeam("--tool-search")
		c := p.connect(w.withToken(token))
		c.call("tool_search", `{"query":"echo"}`).wantText("mcp_s_echo")
		c.call("tool_call", `{"name":"mcp_s_echo"}`).wantText()
		c.wantTooMany("2 calls a minute")
		wrapped := c.roundTrip(http.MethodPost, c.frame("98", "tools/call", callParams("tool_call", `{"name":"mcp_s_echo"}`)))
		wantEqual(t, "the status of a tool_call", wrapped.status, http.StatusTooManyRequests)
		wantCalls(t, s, "echo")
		// Only the first refusal is logged, and the metrics count both.
		admin := p.connect(w.withToken(adminToken))
		admin.call("mcp_s_pid", `{}`).wantText()
		h.awaitActivity("echo ok", "echo refused", "pid ok")
		admin.awaitMetric(`talaria_calls_total{method="tools/call",outcome="refused",server=""} 2`)
	})
}

func TestABatchOverTheRateDoesNotRunInPart(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	token := h.token("limited", "--rate", "2")
	c := h.serveTeam().connect(clientMode{http: true, version: "2025-03-26"}.withToken(token))
	batch := func(size int) httpReply {
		var frames []string
		for i := range size {
			frames = append(frames, c.frame(fmt.Sprint(100+i), "tools/call", callParams("mcp_s_echo", `{}`)))
		}
		return c.roundTrip(http.MethodPost, "["+strings.Join(frames, ",")+"]")
	}
	wantEqual(t, "the status of three calls", batch(3).status, http.StatusTooManyRequests)
	wantCalls(t, s)
	wantEqual(t, "the status of two calls", batch(2).status, http.StatusOK)
	wantCalls(t, s, "echo", "echo")
	c.wantTooMany("2 calls a minute")
}

func TestTheConsoleSharesItsAdminsRate(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	token := h.token("limited", "--admin", "--rate", "1")
	p := h.serveTeam()
	admin := p.newBrowser()
	admin.signIn(token).want(http.StatusOK)
	tool := admin.tool("mcp_s_echo")
	tool.submit("tool?").want(http.StatusOK)
	tool.submit("tool?").want(http.StatusOK, "did not run", "1 calls a minute")
	p.connect(overHTTP.withToken(token)).wantTooMany("1 calls a minute")
	wantCalls(t, s, "echo")
}
