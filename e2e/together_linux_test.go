package e2e

import (
	"regexp"
	"testing"

	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAWrappedProjectServerKeepsItsSandboxAndRulesInAScript(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo", "env", "fail"}})
	d := newSetupHome(t).inProject("shop")
	project := d.machine.Dir
	d.write("shop/.mcp.json", toJSON(obj{"mcpServers": obj{"s": stdioEntry(s)}}))
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes").want(0)
	d.run("mcp", "sandbox", "s", "--project", project, "--write", s.Dir()).want(0, "confined by namespaces")
	d.run("tools", "disable", "s:fail", "--project", project).want(0)
	const rule = `overrides: {echo: {require: {text: {pattern: "^good"}}}}`
	d.write("config.yaml", regexp.MustCompile(`(?m)^( +)sandbox:`).ReplaceAllString(d.configText(), "${1}"+rule+"\n${0}"))

	wrapped := d.startEntry(d.entryNamed(clientconfig.ClaudeCode, "s")).connect(overStdio)
	wrapped.wantTools("echo", "env")
	wrapped.call("echo", `{"text":"bad"}`).wantFailure("did not run")
	privateHome := value(wrapped.call("env", `{}`).wantText()).str("HOME")
	wantContains(t, privateHome, "sandbox/homes")

	scripted := d.start("serve", "--shared", scripting, "--project", project).connect(overStdio)
	scripted.script(`return (await tools.mcp_s_env()).HOME`).wantText(privateHome)
	scripted.script(`return await tools.mcp_s_echo({text: "good one"})`).wantText("good one")
	scripted.script(`await tools.mcp_s_echo({text: "bad"})`).wantFailure("did not run")
	scripted.script(`await tools.mcp_s_fail()`).wantFailure("mcp_s_fail")
	d.start("serve", "--shared", scripting).connect(overStdio).script(`await tools.mcp_s_env()`).wantFailure("mcp_s_env")
	wantEqual(t, "calls that reached the server", s.Count("tools/call"), 3)
}
