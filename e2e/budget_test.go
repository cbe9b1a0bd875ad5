package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// smallBudget lets a caller have two unread results of resultBytes, which is more than a pipe holds.
const (
	smallBudget = "talaria: {limits: {in_flight_bytes: 5000000}}"
	resultBytes = 1_400_000
)

// stopReading makes a stdio client leave its output unread until resume is called.
func (c *client) stopReading() (resume func()) {
	c.t.Helper()
	c.tools() // After the first list, no notification comes unasked.
	resumed := make(chan struct{})
	c.pause.Store(&resumed)
	c.request("ping", "") // The read that is in progress ends with this answer.
	return func() { close(resumed) }
}

// awaitOutput waits until Talaria has begun to write to a client that has stopped reading.
func (c *client) awaitOutput() {
	c.t.Helper()
	_, err := c.stdout.Peek(1)
	must(c.t, err)
}

func (c *client) startBigCalls(count, bytes int) (calls []pending) {
	for range count {
		calls = append(calls, c.startCall("mcp_s_big", toJSON(obj{"bytes": bytes})))
	}
	return calls
}

// parallelServers are servers that take parallel calls, one for each way in which results arrive.
func parallelServers() map[string]serverMaker {
	return map[string]serverMaker{
		"stdio": mcptest.Stdio,
		"events": func(t testing.TB, spec mcptest.Spec) *mcptest.Server {
			return mcptest.HTTP(t, spec)
		},
		"json": func(t testing.TB, spec mcptest.Spec) *mcptest.Server {
			spec.JSONReplies = true
			return mcptest.HTTP(t, spec)
		},
	}
}

func TestAClientThatReadsGetsManyTimesItsBudget(t *testing.T) {
	t.Parallel()
	each(t, parallelServers(), func(t *testing.T, newServer serverMaker) {
		c := newHome(t, entry("s", newServer(t, mcptest.Spec{}), "supports_parallel_tool_calls: true"), smallBudget).connect(overStdio)
		for _, call := range c.startBigCalls(10, resultBytes) {
			wantEqual(t, "size", len(call.await().wantText()), resultBytes)
		}
		padded := toJSON(obj{"pad": strings.Repeat("x", resultBytes)})
		var calls []pending
		for range 10 {
			calls = append(calls, c.startCall("mcp_s_pid", padded))
		}
		for _, call := range calls {
			call.await().wantNumber()
		}
	})
}

func TestCallsDoNotRunWhileUnreadResultsFillTheBudget(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s), smallBudget)
	c := h.connect(overStdio)
	resume := c.stopReading()
	calls := c.startBigCalls(6, resultBytes)
	h.awaitRecords(6)
	resume()

	for _, call := range calls[:2] {
		wantEqual(t, "size", len(call.await().wantText()), resultBytes)
	}
	for _, call := range calls[2:] {
		call.await().wantFailure("did not run", "talaria.limits.in_flight_bytes")
	}
	wantCalls(t, s, "big", "big")
	c.startBigCalls(1, resultBytes)[0].await().wantText()
}

func TestParallelResultsPastTheBudgetAreNotKept(t *testing.T) {
	t.Parallel()
	each(t, parallelServers(), func(t *testing.T, newServer serverMaker) {
		s := newServer(t, mcptest.Spec{})
		h := newHome(t, entry("s", s, "supports_parallel_tool_calls: true"), smallBudget)
		c := h.connect(overStdio)
		c.tools()
		resume := c.stopReading()
		calls := c.startBigCalls(6, resultBytes)
		h.awaitRecords(6)
		resume()

		var kept, discarded int
		for _, call := range calls {
			if answer := call.await(); !answer.isError() {
				kept++
			} else if strings.Contains(answer.wantFailure("talaria.limits.in_flight_bytes"), "The call ran") {
				discarded++
			}
		}
		wantEqual(t, "results kept", kept, 2)
		wantEqual(t, "calls that ran", s.Count("tools/call"), kept+discarded)
	})
}

func TestALargeAnswerOnHTTPPassesAFullBudgetAndOneTooLargeFailsItsQuestion(t *testing.T) {
	t.Parallel()
	busy := mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), entry("busy", busy), "talaria: {limits: {message_bytes: 500000, in_flight_bytes: 500000}}").
		connect(overHTTP.declaring(canAnswer))
	c.startCall("mcp_busy_wait", toJSON(obj{"pad": strings.Repeat("x", 400_000)}))
	awaitCount(t, busy, "tools/call", 1)
	answerWith := func(bytes, wantStatus int) reply {
		call := c.startCall("mcp_s_elicit", "")
		// The id comes last, as the TypeScript SDK writes it.
		body := fmt.Sprintf(`{"result":{"action":"accept","content":{"answer":%q}},"jsonrpc":"2.0","id":%s}`, strings.Repeat("y", bytes), c.await("elicitation/create").at("id"))
		wantEqual(t, "status", c.roundTrip(http.MethodPost, body).status, wantStatus)
		return call.await()
	}
	answerWith(200_000, http.StatusAccepted).wantText("yyy")
	answerWith(600_000, http.StatusRequestEntityTooLarge).wantFailure("talaria.limits.message_bytes")
}

func TestOneCallersUnreadResultsRefuseNoOther(t *testing.T) {
	t.Parallel()
	const moreThanASocketHolds = `{"bytes":16000000}`
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s), "talaria: {limits: {in_flight_bytes: 20000000}}")
	stalledToken, otherToken := h.token("stalled"), h.token("other")
	p := h.serveTeam()
	stalled, other := p.connect(overHTTP.withToken(stalledToken)), p.connect(overHTTP.withToken(otherToken))
	request := stalled.frame("50", "tools/call", `{"name":"mcp_s_big","arguments":`+moreThanASocketHolds+"}")
	unread, err := http.DefaultClient.Do(stalled.newRequest(t.Context(), http.MethodPost, request))
	must(t, err)
	defer unread.Body.Close()

	stalled.call("mcp_s_echo", "").wantFailure("did not run", "talaria.limits.in_flight_bytes")
	other.call("mcp_s_big", toJSON(obj{"bytes": resultBytes})).wantText()
	wantCalls(t, s, "big", "big")

	unread.Body.Close()
	eventually(t, "the budget to be given back", func() bool { return !stalled.call("mcp_s_echo", "").isError() })
}

func TestAQuestionWaitsBehindALargeResult(t *testing.T) {
	t.Parallel()
	asking := mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), entry("asking", asking)).connect(overStdio.declaring(canAnswer))
	call := c.startCall("mcp_asking_ask", `{"method":"elicitation/create","params":{"message":"Go on?","requestedSchema":{"type":"object","properties":{}}},"count":2}`)
	first := c.await("elicitation/create")
	resume := c.stopReading()
	big := c.startBigCalls(1, 5<<20)[0]
	c.awaitOutput()
	c.respond(first, `"result":{"action":"decline"}`)
	awaitCount(t, asking, mcptest.Response, 1)
	time.Sleep(200 * time.Millisecond) // This gives the second question time to find the output full.
	resume()

	c.answer("elicitation/create", `{"action":"accept","content":{}}`)
	call.await().wantText("accept")
	big.await().wantText()
}
