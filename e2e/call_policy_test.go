package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const writeTool = `{"name":"write","description":"Writes a file.","inputSchema":{"type":"object","required":["path","encoding"],` +
	`"properties":{"path":{"type":"string"},"encoding":{"type":"string"},"api_key":{"type":"string"}}}}`

// newRulesHome returns a home whose tool write is reshaped, and may write only in the folder that it returns.
func newRulesHome(t *testing.T, moreKeys string) (h *home, server *mcptest.Server, folder string) {
	t.Helper()
	server, folder = mcptest.Stdio(t, mcptest.Spec{Tools: []string{writeTool, "pid"}}), filepath.ToSlash(t.TempDir())
	return newHome(t, entry("a", server, "overrides: {write: {name: save, description: Save a note., fixed: {encoding: utf8, api_key: key-in-the-config}, "+
		"require: {path: {under: "+toJSON(folder)+"}}"+moreKeys+"}}")), server, folder
}

func TestOverridesAndRulesHoldForEveryClient(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		h, server, folder := newRulesHome(t, "")
		c := h.connect(w)
		tool := c.tool("mcp_a_save")
		wantEqual(t, "the tool", tool.str("description")+" "+string(tool.at("inputSchema")), `Save a note. {"type":"object","required":["path"],"properties":{"path":{"type":"string"}}}`)
		c.call("mcp_a_save", toJSON(obj{"path": folder + "/x", "encoding": "hex"})).wantText(`"name":"write"`, `"encoding":"utf8"`)
		c.call("mcp_a_save", toJSON(obj{"path": folder + "/../x"})).wantFailure("did not run", "must be a path under")
		c.call("mcp_a_save", toJSON(obj{"path": folder + "/x", "Encoding": "hex"})).wantFailure("could be taken for")
		c.call("mcp_a_write", toJSON(obj{"path": "/x"})).wantError(-32602)
		wantCalls(t, server, "write")
		denied := h.awaitRecords(4)[1]
		wantEqual(t, "the record", denied.str("tool")+" "+denied.str("outcome"), "write denied")
	})
}

func TestRulesHoldThroughToolSearchOneServerAndTheConsole(t *testing.T) {
	t.Parallel()
	h, server, _ := newRulesHome(t, "")
	search := h.connect(overStdio, "--tool-search")
	search.call("tool_search", `{"query":"save note"}`).wantText("mcp_a_save(path")
	search.call("tool_call", `{"name":"mcp_a_save","arguments":{"path":"/x"}}`).wantFailure("must be a path under")
	h.connect(overStdio, "--server", "a").call("save", `{"path":"/x"}`).wantFailure("must be a path under")
	page := h.serveHTTP("--no-auth").admin().tool("mcp_a_save").want(http.StatusOK, "Save a note.", "must be a path under", `"encoding":"utf8"`)
	wantLacks(t, page.text(), "key-in-the-config")
	h.run("call", "a:write", "path=/x").want(1, "must be a path under")
	wantCalls(t, server)
}

func TestADryRunAndToolsShowExplainThePolicy(t *testing.T) {
	t.Parallel()
	h, server, folder := newRulesHome(t, "")
	allowed := value(h.run("call", "mcp_a_save", "path="+folder+"/x", "--dry-run", "--json").want(0).stdout)
	wantEqual(t, "the dry run", allowed.str("verdict")+" "+allowed.str("arguments", "encoding")+" "+allowed.str("arguments", "api_key"), "allow utf8 [REDACTED]")
	h.run("call", "a:write", "path=x", "--dry-run").want(1, "Verdict: deny", "not an absolute path")
	wantLacks(t, h.run("tools", "show", "a:write").want(0, "mcp_a_save", "or else the call is denied").all(), "key-in-the-config")
	wantCalls(t, server)

	h.configure(entry("a", server, "overrides: {writ: {require: {paht: {const: x}}}, gone: {labels: private}}"))
	h.run("check").want(0, `nearly names "write"`, `"paht", which the tool "write" does not have`, `did you mean "path"?`, `overrides entry "gone" matches no tool`)
	h.run("call", "a:write", "path=x").want(1, "missing")
}

func TestABrokenRuleCanAskAndAlwaysDoesNotCoverIt(t *testing.T) {
	t.Parallel()
	h, server, folder := newRulesHome(t, ", otherwise: ask")
	c := h.connect(overStdio)
	c.call("mcp_a_save", toJSON(obj{"path": folder + "/x"})).wantText()
	call := c.startCall("mcp_a_save", `{"path":"/elsewhere"}`)
	id := h.awaitRequest(false).str("id")
	wantLacks(t, h.run("approvals", "list").want(0, "Why it waits", `"/elsewhere" is outside`, `"encoding": "utf8"`).all(), "key-in-the-config")
	h.run("approvals", "allow", "--always", id).want(0, "Allowed once", "does not cover")
	call.await().wantText("key-in-the-config")

	// An approval covers only the arguments that the person saw.
	call = c.startCall("mcp_a_save", `{"path":"/elsewhere"}`)
	id = h.awaitRequest(false).str("id")
	h.configure(entry("a", server, "overrides: {write: {name: save, fixed: {encoding: hex}}}"))
	c.await("notifications/tools/list_changed")
	h.run("approvals", "allow", id).want(0)
	call.await().wantFailure("new approval")
	wantCalls(t, server, "write", "write")
}

func TestAProjectAddsToAGeneralServersPolicy(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: []string{writeTool}}), "overrides: {write: {fixed: {encoding: utf8}}}", "results: {max_chars: 5000}"),
		"talaria: {projects: {"+toJSON(project)+": {mcp_servers: {a: {overrides: {write: {fixed: {path: here}}}, results: {max_chars: 9000, secrets: redact}}}}}}\n")
	policy := value(h.run("tools", "show", "a:write", "--json", "--project", project).want(0).stdout).at("policy")
	wantEqual(t, "the policy", strings.Join(strings.Fields(string(policy)), ""),
		`{"approval":false,"fixed":{"encoding":"utf8","path":"here"},"results":{"secrets":"redact","max_chars":5000}}`)
}

func TestAFixedArgumentThatAToolLacksNeverLetsTheCallerChoose(t *testing.T) {
	t.Parallel()
	const other = `{"name":"list","inputSchema":{"type":"object","properties":{"query":{"type":"string"}}}}`
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{writeTool, other}})
	h := newHome(t, entry("a", server, `overrides: {"*": {fixed: {encoding: utf8}}}`))
	h.run("check").want(0, "overrides are not checked")
	h.run("call", "a:list", `{"query":"q","encoding":"hex"}`).want(0, `"arguments":{"query":"q"}`)
	for _, mistyped := range []string{`"*": {fixed: {Encoding: utf8}}`, "write: {fixed: {charset: utf8}}"} {
		h.configure(entry("a", server, "overrides: {"+mistyped+"}"))
		h.run("call", "a:write", "{}").want(3, "which it does not have")
		h.run("check").want(0, `tool "write" is hidden`)
	}
	h.configure(entry("a", server, "overrides: {write: {name: list}}"))
	h.run("check").want(0, `tool "list" is offered as`)
}
