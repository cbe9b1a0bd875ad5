package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAHostileScriptEndsWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	const memory, stack = "talaria.limits.script_memory_bytes", "stack overflow"
	run := func(t *testing.T, limits string, reasons map[string]string) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("s", s), "talaria: {limits: {scripts: 16, "+limits+"}}")
		hostileToken, otherToken := h.token("hostile"), h.token("other")
		p := h.serveTeam(scripting)
		hostile, other := p.connect(overHTTP.withToken(hostileToken)), p.connect(overHTTP.withToken(otherToken))
		calls := map[string]pending{}
		for code := range reasons {
			calls[code] = hostile.startScript(code)
		}
		for code, call := range calls {
			other.call("mcp_s_echo", "{}").wantText()
			call.await().wantFailure(reasons[code])
		}
		other.call("mcp_s_echo", "{}").wantText()
	}
	t.Run("time", func(t *testing.T) {
		t.Parallel()
		const limit = "talaria.limits.script_seconds"
		run(t, "script_seconds: 1", map[string]string{
			"for (;;) {}":                                      limit,
			"for (;;) await 1":                                 limit,
			`/(a+)+$/.test("a".repeat(60) + "b")`:              limit,
			"Array.prototype.indexOf.call({length: 2**50}, 1)": limit,
		})
	})
	t.Run("others", func(t *testing.T) {
		t.Parallel()
		run(t, "script_memory_bytes: 4000000, script_calls: 5, script_media_bytes: 10", map[string]string{
			"const f = () => f() + 1; f()":                                          stack,
			`JSON.parse("[".repeat(1e5))`:                                           stack,
			`"x".repeat(1e9)`:                                                       memory,
			"const a = []; for (;;) a.push({})":                                     memory,
			"globalThis.a = 0; await 1; for (;;) a = {a}":                           memory,
			"await tools.mcp_s_big({bytes: 2100000})":                               memory,
			"for (;;) tools.absent().catch(() => {})":                               "talaria.limits.script_calls",
			"await new Promise(() => {})":                                           "a promise that nothing can resolve",
			`return {type: "audio", mimeType: "audio/wav", data: "QUJD".repeat(9)}`: "talaria.limits.script_media_bytes",
		})
	})
}

func TestAScriptsOutputIsCut(t *testing.T) {
	t.Parallel()
	c := newHome(t, "talaria: {limits: {script_output_bytes: 9}}").connect(overStdio, scripting)
	const note = "\n[The output was cut after 9 bytes (talaria.limits.script_output_bytes). The script's calls have run.]"
	wantEqual(t, "a value that fits", c.script(`return "123456789"`).wantText(), "123456789")
	wantEqual(t, "a long value", c.script(`return "é".repeat(1e5)`).wantText(), "éééé"+note)
	wantEqual(t, "a long log", c.script(`for (let i = 0; i < 1e4; i++) console.log(i); return "answer"`).wantText(), "0\n1\nanswer"+note)
}

func TestScriptsAtOnceAreLimitedForEachCallerAndForAll(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "supports_parallel_tool_calls: true"), "talaria: {limits: {scripts: 1, total_scripts: 2}}")
	tokens := []string{h.token("ann"), h.token("bob"), h.token("eve")}
	p, g := h.serveTeam(scripting), newGate(t)
	var running []pending
	for i, token := range tokens[:2] {
		c := p.connect(overHTTP.withToken(token))
		running = append(running, c.startScript("await tools.mcp_s_wait("+g.args()+")"))
		awaitCount(t, s, "tools/call", i+1)
		wantContains(t, string(c.script("1").value), "did not run", "talaria.limits.scripts")
	}
	eve := p.connect(overHTTP.withToken(tokens[2]))
	wantContains(t, string(eve.script("1").value), "did not run", "talaria.limits.total_scripts")
	g.open()
	running[0].await().wantText()
	eve.script("return 7").wantText("7")
}

func TestWaitingForAPersonDoesNotCountAgainstAScript(t *testing.T) {
	t.Parallel()
	const limit = 4 * time.Second
	start := func(t *testing.T, code string) (*client, pending) {
		h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}), "approve: pid"), fmt.Sprintf("talaria: {limits: {script_seconds: %v}}", limit.Seconds()))
		c := h.connect(overStdio.declaring(canAnswer), scripting)
		c.call("mcp_s_echo", "{}").wantText() // The server's start is not part of the script's time.
		return c, c.startScript(code)
	}
	each(t, map[string]string{"an approval": "pid", "a server's question": "elicit"}, func(t *testing.T, tool string) {
		c, call := start(t, "await tools.mcp_s_"+tool+"(); return 'done'")
		question := c.await("elicitation/create")
		time.Sleep(limit + time.Second)
		c.respond(question, `"result":{"action":"accept","content":{}}`)
		call.await().wantText("done")
	})
	t.Run("unless it computes meanwhile", func(t *testing.T) {
		t.Parallel()
		_, call := start(t, "tools.mcp_s_pid(); await tools.mcp_s_echo(); for (;;) {}")
		call.await().wantFailure("talaria.limits.script_seconds")
	})
}

func TestAScriptHasNoWayOutButTools(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	decoy := h.write("decoy.js", "export default 'decoy'")
	c := h.connect(overStdio, scripting)
	for _, module := range []string{"std", "os", "node:fs", decoy} {
		c.script("await import(" + toJSON(module) + ")").wantFailure("could not load module")
	}
	const globals = `["std", "os", "process", "require", "fetch", "scriptArgs", "print", "setTimeout", "Worker", "sendCall"]`
	wantEqual(t, "the globals", c.script("globalThis.kept = 1; return "+globals+".filter(name => name in globalThis)").wantText(), "[]")
	wantEqual(t, "what an earlier script left", c.script("return typeof kept").wantText(), "undefined")
}
