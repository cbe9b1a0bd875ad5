package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const scripting = "--scripts"

func scriptArguments(code string) string { return toJSON(obj{"code": code}) }

func (c *client) startScript(code string, extra ...string) pending {
	c.t.Helper()
	return c.startCall("tool_script", scriptArguments(code), extra...)
}

func (c *client) script(code string) reply {
	c.t.Helper()
	return c.startScript(code).await()
}

// resultOf returns the JavaScript that makes the server s answer with a raw result.
func resultOf(raw string) string { return "await tools.mcp_s_result(" + toJSON(obj{"raw": raw}) + ")" }

func TestAScriptGetsEachKindOfResult(t *testing.T) {
	t.Parallel()
	const image = `{"type":"image","data":"QUJD","mimeType":"image/png"}`
	const both = `{"content":[{"type":"text","text":"[1]"}],"structuredContent":{"n":12345678901234567890}}`
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}))).connect(overStdio, scripting)
	c.wantTools("tool_search", "tool_describe", "tool_call", "tool_script")
	for code, want := range map[string]string{
		"return " + resultOf(both): `{"n":12345678901234567890}`,
		"return (" + resultOf(`{"content":[{"type":"text","text":"[1,\n2]"}]}`) + ")[1]":                     "2",
		"return " + resultOf(`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`):          "a\nb",
		"return (await tools.mcp_s_result.raw(" + toJSON(obj{"raw": both}) + ")).content[0].text":            "[1]",
		"return (await tools.mcp_s_echo({n: 2n ** 63n})).arguments.n + 1n":                                   "9223372036854775809",
		`return JSON.parse("[9007199254740993, 0.12345678901234568, 7]").map(n => typeof n)`:                 `["bigint","number","number"]`,
		`try { await tools.mcp_s_fail({text: "no"}) } catch (e) { return e.message }`:                        "mcp_s_fail: no",
		`console.log("a", {b: new Set([1])}); console.error(2); return "c"`:                                  "a {\"b\":[1]}\n2\nc",
		`tools.mcp_s_fail({text: "late"})`:                                                                   "A call of mcp_s_fail failed after the script had returned: late",
		`tools.mcp_s_fail({text: "lost"}); await tools.mcp_s_echo(); await tools.mcp_s_echo()`:               "A call that the script did not await has failed: mcp_s_fail: lost",
		`const p = tools.mcp_s_fail({text: "no"}); await tools.mcp_s_echo(); return p.catch(() => "caught")`: "caught",
		"```js\r\nreturn `a`\r\n```\n":                                                                       "a",
		"#!/usr/bin/env -S talaria run\nreturn 1":                                                            "1",
		"// only a comment": "The script returned nothing.",
	} {
		wantEqual(t, code, c.script(code).wantText(), want)
	}
	blocks := c.script("return {shot: (" + resultOf(`{"content":[`+image+`]}`) + ")[0]}").result().at("content")
	wantEqual(t, "a result with an image", blocks, value(`[{"type":"text","text":"{\"shot\":\"[image 1]\"}"},`+image+`]`))
	c.script(`return {type: "image", data: "?", mimeType: "image/png"}`).wantFailure("not base64")
	c.script("```ts\nconst a: number = 1\n```").wantFailure("line 2", "plain JavaScript")
	c.call("tool_script", "{}").wantFailure("did not run", "'code'")
}

func TestAFailedScriptGivesItsLineAndItsCalls(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	c := h.connect(overStdio, scripting)
	c.script("console.log('before')\nawait tools.mcp_s_echo({note: 'private'})\nawait tools.mcp_s_fail({text: 'no'})\nawait tools.mcp_s_pid()").
		wantFailure("at line 3: Error: mcp_s_fail: no", `1. mcp_s_echo({"note":"private"}): ok`, `2. mcp_s_fail({"text":"no"}): failed`, "before")
	wantCalls(t, s, "echo", "fail")

	records := h.awaitRecords(3)
	script := records[2]
	wantEqual(t, "the script's record", script.str("tool")+" "+script.str("outcome"), "tool_script error")
	wantEqual(t, "its reason", script.str("reason"), "The script failed at line 3: Error: mcp_s_fail: no")
	for _, inner := range records[:2] {
		wantEqual(t, "the script of a call", inner.str("script_id"), script.str("id"))
		wantEqual(t, "the client of a call", inner.str("client"), script.str("client"))
	}
	wantLacks(t, h.run("activity", "--script", script.str("id")).want(0, "s:echo", "s:fail").stdout, "tool_script")
	h.run("activity", "show", records[0].str("id")).want(0, script.str("id"))

	c.script("await tools.mcp_s_echo()\nlet = = 1").wantFailure("at line 2: SyntaxError", "None of its calls ran")
	c.script("\nJSON.parse('{')").wantFailure("at line 2: SyntaxError")
	c.script("for (let i = 0; i < 33; i++) await tools.mcp_s_pid()\nnull.x").wantFailure("at line 2: TypeError", "3 more of mcp_s_pid: ok")
}

func TestAScriptsCallsRunSideBySideAsFarAsEachServerAllows(t *testing.T) {
	t.Parallel()
	serial, parallel := mcptest.Stdio(t, mcptest.Spec{}), mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("serial", serial), entry("parallel", parallel, "supports_parallel_tool_calls: true")).connect(overStdio, scripting)
	g := newGate(t)
	call := c.startScript(fmt.Sprintf("await Promise.all([1, 2, 3].flatMap(() => [tools.mcp_serial_wait(%s), tools.mcp_parallel_wait(%[1]s)]))", g.args()))
	awaitCount(t, parallel, "tools/call", 3)
	awaitCount(t, serial, "tools/call", 1)
	wantCalls(t, serial, "wait")
	g.open()
	call.await().wantText()

	// These are more calls than a client may have in a server's queue.
	c.script("await Promise.all(Array.from({length: 300}, (_, n) => tools.mcp_serial_echo({n})))").wantText()
	for n, entry := range serial.Journal("tools/call")[3:] {
		wantEqual(t, "the order of the calls", value(entry.Params()).at("arguments", "n"), value(fmt.Sprint(n)))
	}
	wantEqual(t, "the number of calls", len(serial.Calls()), 303)
}

func TestAScriptReachesOnlyWhatItsCallerMay(t *testing.T) {
	t.Parallel()
	const appOnly = `{"name":"for_pages","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`
	s, other := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo", "hidden", "risky", "ruled", appOnly}}), mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "tools: {exclude: hidden}", "approve: risky", "overrides: {ruled: {require: {n: {maximum: 1}}}}"), entry("other", other))
	ann, slow := h.token("ann", "--toolsets", "s"), h.token("slow", "--rate", "3")
	p := h.serveTeam(scripting, "--read-only-call", "--approval-wait", "0")
	c := p.connect(overHTTP.withToken(ann))
	for _, name := range []string{"mcp_s_hidden", "hidden", "mcp_other_echo", "mcp_s_for_pages", "for_pages", "mcp_s_absent", "tool_script", "tool_call"} {
		c.script(fmt.Sprintf("await tools.%s({code: '1', name: 'mcp_s_echo'})", name)).wantFailure("Unknown tool: "+name, "None of its calls ran")
	}
	c.script("await tools.mcp_s_risky()").wantFailure("needs a person's approval", "None of its calls ran")
	c.script("await tools.mcp_s_ruled({n: 2})").wantFailure("rules forbid it")
	c.call(readOnlyCall, callParams("tool_script", scriptArguments("await tools.mcp_s_echo()"))).wantFailure("did not run")
	wantCalls(t, s)
	wantCalls(t, other)

	p.connect(overHTTP.withToken(slow)).script("for (;;) await tools.mcp_other_echo()").wantFailure("3 calls a minute")
	wantCalls(t, other, "echo", "echo")
	h.connect(overStdio, searching).call("tool_script", scriptArguments("1")).wantError(-32602, "Unknown tool")
}

func TestAScriptUsesItsClientsOwnConnection(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "isolate: caller"), entry("s", mcptest.Stdio(t, mcptest.Spec{}), "isolate: client"))
	p := h.serveHTTP(scripting)
	first, second := p.connect(overHTTP), p.connect(overHTTP)
	first.pid("a") // Its script then begins in the caller's hub, which has no connection to s for it.
	own := first.script("return await tools.mcp_s_pid()").wantNumber()
	wantEqual(t, "the process of a direct call", first.pid("s"), own)
	wantEqual(t, "another session shares it", second.script("return await tools.mcp_s_pid()").wantNumber() == own, false)
}

func TestTheGuardsApplyToAScriptsCalls(t *testing.T) {
	t.Parallel()
	t.Run("flow", func(t *testing.T) {
		t.Parallel()
		h, mail := newFlowHome(t)
		h.run("call", "mail:send", "--answer", "decision=always").want(0)
		h.connect(overStdio, scripting, "--approval-wait", "0").
			script("await tools.mcp_mail_send(); await tools.mcp_web_echo(); await tools.mcp_mail_send(await tools.mcp_files_echo())").
			wantFailure("private data from files:echo", "untrusted text from web:echo")
		wantCalls(t, mail, "send", "send")
	})
	t.Run("results", func(t *testing.T) {
		t.Parallel()
		const secret = "key-from-the-config"
		c := newHome(t,
			entry("s", mcptest.Stdio(t, mcptest.Spec{}), "env: {API_KEY: "+secret+"}", "results: {secrets: redact, scan: warn, max_chars: 100}"),
			entry("strict", mcptest.Stdio(t, mcptest.Spec{}), "results: {scan: block}")).connect(overStdio, scripting)
		c.script("return [...(await tools.mcp_s_env()).API_KEY].join(' ')").wantText("R E D A C T E D")
		order := toJSON(obj{"text": plantedOrder})
		c.script("return (await tools.mcp_s_echo("+order+")).arguments.text").wantText("Talaria warning", plantedOrder)
		c.script("await tools.mcp_s_error(" + toJSON(obj{"raw": toJSON(obj{"code": 1, "message": plantedOrder})}) + ").catch(() => {})").wantText("Talaria warning")
		c.script("await tools.mcp_strict_echo(" + order + ")").wantFailure("withheld its result")

		wantEqual(t, "the length in a script", c.script("return (await tools.mcp_s_big({bytes: 800})).length").wantNumber(), 800)
		id := value(readOnArguments(t, c.call("mcp_s_big", `{"bytes":900}`).wantText())).at("id")
		wantEqual(t, "the length of a cut result", c.script(fmt.Sprintf("return (await tools.talaria_read_result({id: %s, offset: 0})).length", id)).wantNumber(), 900)
	})
}

func TestAScriptsQuestionsReachItsClient(t *testing.T) {
	t.Parallel()
	eachEraPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, mcptest.Spec{})
		c := newHome(t, entry("s", s, "approve: pid")).connect(w.declaring(canAnswer), scripting)
		code := "await tools.mcp_s_echo(); await tools.mcp_s_pid(); return await tools.mcp_s_elicit()"
		final, questions := c.requestAndAnswer("tools/call", callParams("tool_script", scriptArguments(code)), `{"action":"accept","content":{}}`)
		final.wantText("accept")
		wantEqual(t, "the number of questions", len(questions), 2)
		wantEqual(t, "the first calls, which are not repeated", strings.Join(s.Calls()[:3], " "), "echo pid elicit")
	})
}

func TestAScriptReportsProgressAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		c := newHome(t, entry("s", s), "talaria: {limits: {scripts: 1}}").connect(w, scripting)
		code := "await tools.mcp_s_progress({count: 2}); await tools.mcp_s_progress({count: 1}); await tools.mcp_s_wait().catch(() => tools.mcp_s_echo())"
		call := c.startScript(code, `"_meta":{"progressToken":"p"}`)
		for i := range 5 {
			params := c.await("notifications/progress").at("params")
			wantEqual(t, "the token and the progress", params.str("progressToken")+string(params.at("progress")), fmt.Sprint("p", i+1))
			wantContains(t, params.str("message"), "mcp_s_progress")
		}
		awaitCount(t, s, "tools/call", 3)
		call.cancel()
		awaitCount(t, s, mcptest.Aborted, 1)
		eventually(t, "the script to give up its place", func() bool { return c.script("return 7").text() == "7" })
		wantCalls(t, s, "progress", "progress", "wait")
	})
}

func TestSearchShowsTypeScriptUnderScripts(t *testing.T) {
	t.Parallel()
	const tool = `{"name":"count","description":"Count rows.","inputSchema":{"type":"object","properties":{"table":{"type":"string","description":"Its name"}}},` +
		`"outputSchema":{"type":"object","properties":{"rows":{"type":"integer"}},"required":["rows"]}}`
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{Tools: []string{tool}}))).connect(overStatelessStdio, scripting)
	c.call("tool_search", `{"query":"count"}`).wantText("tools.mcp_s_count(args: {table?: string}): Promise<{rows: number}> // Count rows.")
	c.call("tool_describe", `{"name":"mcp_s_count"}`).wantText("/** Count rows. */", "/** Its name */", "rows: number")
}

func TestRunRunsAScriptFromTheShell(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "approve: pid"))
	file := h.write("script.js", "\ufeffconsole.log('a')\r\nreturn (await tools.mcp_s_echo({n: 1})).arguments")
	wantEqual(t, "stdout", h.run("run", file).want(0).stdout, "a\n{\"n\":1}\n")
	wantEqual(t, "the result", value(h.runWithInput("return 1", "run", "-", "--json").want(0).stdout).at("content").each("text")[0], "1")
	denied := h.runWithInput("await tools.mcp_s_pid()", "run", "-", "--answer", "decision=deny").want(1, "at line 1", "denied")
	wantEqual(t, "the stdout of a failure", denied.stdout, "")
	h.run("run", h.path("absent.js")).want(1, "absent.js")
	h.run("serve", scripting, "--server", "s").want(2, "--scripts can't go with --server")
	wantCalls(t, s, "echo")
}
