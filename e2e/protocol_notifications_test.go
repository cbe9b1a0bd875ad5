package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const (
	progressReport = "notifications/progress"
	logMessage     = "notifications/message"
	toolsChange    = "notifications/tools/list_changed"
)

// takeNext takes the oldest message of any kind.
func (c *client) takeNext() value {
	c.t.Helper()
	return c.take("any message", func(envelope) bool { return true })
}

func TestProgressComesInOrderBeforeTheResult(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		c := newHome(t, entry("s", k.start(t, mcptest.Spec{}))).connect(w)
		for _, token := range []value{"9007199254740993", `"text"`} {
			c.startCall("mcp_s_progress", `{"count":20}`, `"_meta":{"progressToken":`+string(token)+`}`)
			for step := 1; step <= 20; step++ {
				params := c.takeNext().at("params")
				wantEqual(t, "token", params.at("progressToken"), token)
				wantEqual(t, "step", params.str("progress"), fmt.Sprint(step))
			}
			reply{c.takeNext(), t}.wantText("done")
		}
		c.call("mcp_s_progress", `{"count":3}`).wantText()
		wantEqual(t, "progress that nobody asked for", len(c.unread("")), 0)
	})
}

func TestClientsWithTheSameIDsAndTokensAreKeptApart(t *testing.T) {
	t.Parallel()
	each(t, serverKinds(), func(t *testing.T, k serverKind) {
		s, g := k.start(t, mcptest.Spec{}), newGate(t)
		p := newHome(t, entry("s", s, inParallel)).serveHTTP()
		var calls []pending
		for i, w := range []clientMode{overHTTP, overHTTP, overStatelessHTTP} {
			c := p.connect(w)
			calls = append(calls, c.startCall("mcp_s_progress", toJSON(obj{"count": i + 1, "file": g.path}), `"_meta":{"progressToken":1}`))
			wantEqual(t, "total", c.await(progressReport).str("params", "total"), fmt.Sprint(i+1))
		}
		calls[0].cancel()
		awaitCount(t, s, mcptest.Aborted, 1)
		g.open()
		for i, call := range calls[1:] {
			call.await().wantText("done")
			wantEqual(t, "further reports", len(call.client.unread(progressReport)), i+1)
		}
		wantEqual(t, "messages after cancelling", len(calls[0].client.unread("")), 0)
	})
}

func TestCancellationReachesTheServerAndGetsNoAnswer(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, mcptest.Spec{})
		c := newHome(t, entry("s", s)).connect(w.declaring(canAnswer))
		running := c.startCall("mcp_s_progress", `{"file":"never"}`, `"_meta":{"progressToken":1}`)
		c.await(progressReport)
		running.cancel()
		awaitCount(t, s, mcptest.Aborted, 1)
		c.call("mcp_s_echo", "").wantText()
		wantEqual(t, "answered", running.answered(), false)
	})
}

func TestACallCancelledInTheQueueNeverRuns(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": overStdio, "stateless": overStatelessStdio}, func(t *testing.T, w clientMode) {
		s, g := mcptest.HTTP(t, mcptest.Spec{}), newGate(t)
		c := newHome(t, entry("s", s)).connect(w)
		running := c.startCall("mcp_s_wait", g.args())
		c.startCall("mcp_s_pid", "").cancel()
		c.tools()
		g.open()
		running.await().wantText()
		c.call("mcp_s_echo", "").wantText()
		wantCalls(t, s, "wait", "echo")
	})
}

func TestLogsFollowTheLevelThatTheClientAskedFor(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, mcptest.Spec{})
		c := newHome(t, entry("s", s)).connect(w)
		c.call("mcp_s_log", `{"level":"error","text":"unasked"}`).wantText()
		if !w.stateless() {
			wantEqual(t, "a log without a level", c.takeNext().str("params", "data"), "unasked")
		}
		level := c.askForLogs("warning")
		c.call("mcp_s_log", `{"level":"info","text":"quiet"}`, level).wantText()
		c.startCall("mcp_s_log", `{"level":"error","text":"loud"}`, level)
		wantEqual(t, "log", c.takeNext().at("params"), `{"data":"loud","level":"error","logger":"s"}`)
		reply{c.takeNext(), t}.wantText("done")
		if k.stateless {
			wantEqual(t, "level", value(s.Journal("tools/call")[2].Params()).str("_meta", reservedKey+"logLevel"), "warning")
		} else {
			wantEqual(t, "level", s.Journal("logging/setLevel")[0].Params(), `{"level":"warning"}`)
		}
	})
}

func TestOneClientsLogsNeverReachAnother(t *testing.T) {
	t.Parallel()
	each(t, serverKinds(), func(t *testing.T, k serverKind) {
		s, g := k.start(t, mcptest.Spec{}), newGate(t)
		p := newHome(t, entry("s", s, inParallel)).serveHTTP()
		bystander, caller := p.connect(overHTTP), p.connect(overHTTP)
		bystander.askForLogs("debug")
		caller.call("mcp_s_log", `{"text":"alone"}`).wantText()
		wantEqual(t, "logs of the only call", len(caller.unread(logMessage)), 1)
		waiting := bystander.startCall("mcp_s_wait", g.args())
		awaitCount(t, s, "tools/call", 2)
		caller.call("mcp_s_log", `{"text":"in company"}`).wantText()
		wantEqual(t, "told apart by the stream", len(caller.unread(logMessage)) == 2, k.http)
		g.open()
		waiting.await().wantText()
		wantEqual(t, "the bystander's logs", len(bystander.unread(logMessage)), 0)
	})
}

func TestAStormOfListChangesBecomesOneNotice(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, mcptest.Spec{Tools: []string{"set_tools"}})
		c := newHome(t, entry("s", s, "tools: {exclude: hidden}")).connect(w)
		c.awaitTools("mcp_s_set_tools")
		c.followTools()
		before := s.Count("tools/list")
		c.call("mcp_s_set_tools", `{"tools":["set_tools","hidden"],"count":200}`).wantText()
		awaitCount(t, s, "tools/list", before+1)
		c.call("mcp_s_set_tools", `{"tools":["set_tools","added"],"count":200}`).wantText()
		c.await(toolsChange)
		c.wantTools("mcp_s_set_tools", "mcp_s_added")
		wantEqual(t, "further notices", len(c.unread("")), 0)
		if fetches := s.Count("tools/list") - before; fetches > 40 {
			t.Errorf("400 notices caused %d fetches", fetches)
		}
	})
}

func TestAServerThatAnnouncesEveryListIsNotEchoedToClients(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{NotifyOnList: true})
	c := newHome(t, entry("s", s)).connect(overStdio)
	c.tools()
	awaitCount(t, s, "tools/list", 4)
	c.call("mcp_s_echo", "").wantText()
	wantEqual(t, "notices", len(c.unread("")), 0)
}

func TestAListenIsNotifiedOnlyOfTheListsInItsFilter(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"stdio": overStatelessStdio, "http": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		s := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"one"}})
		c := newHome(t, entry("s", s)).connect(w)
		c.awaitTools("mcp_s_one")
		prompts, agreed := c.listenFor(`{"promptsListChanged":true,"toolsListChanged":false,"novel":true}`)
		wantEqual(t, "agreed", agreed, `{"promptsListChanged":true}`)
		resources, _ := c.listenFor(`{"resourcesListChanged":true}`)
		s.SetSpec(librarySpec("s"))
		c.call("mcp_s_one", "")
		for list, listen := range map[string]pending{"prompts": prompts, "resources": resources} {
			wantEqual(t, list, c.await("notifications/"+list+"/list_changed").str("params", "_meta", reservedKey+"subscriptionId"), listen.id)
		}
		wantEqual(t, "other notices", strings.Contains(fmt.Sprint(c.unread("")), "list_changed"), false)
	})
}

func TestAChangeWaitsForTheSessionsStream(t *testing.T) {
	t.Parallel()
	c := newHome(t, entry("s", mcptest.HTTP(t, mcptest.Spec{}))).connect(clientMode{http: true, noStream: true})
	c.call("mcp_s_set_tools", `{"tools":["added"]}`).wantText()
	c.awaitTools("mcp_s_added")
	c.openStream()
	c.await(toolsChange)
}
