package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestTheConsoleAsksBeforeANamePassesToAnotherTool(t *testing.T) {
	t.Parallel()
	p := homeOfTwoFileServers(t).serveHTTP()
	v := p.admin()
	v.await("tools", "4 offered")
	question := v.tool("write_file").submit("switch-tool").want(http.StatusConflict, "Turn home:write_file off?", "work:write_file")
	v.get("tools").want(pageOK, "4 offered")

	// The answer about one name does not cover a change that passes two.
	answer := url.Values{"handovers": {question.find(`name="handovers" value="(\w+)"`)}}
	whole := v.request(http.MethodPost, "switch-server?server=home&to=off", answer).want(http.StatusConflict, "work:read_file")
	off := whole.submit("./switch-server").want(pageOK, "Turned home off")
	off.submit("switch-server?server=home").want(http.StatusConflict, "Turn home on?", "home:write_file").
		submit("./switch-server").want(pageOK, "Turned home on")
	v.await("tools", "4 offered")
	question.submit("./switch-tool").want(pageOK, "Turned home:write_file off", "can't be called")
}

func TestANoticeOfTheConsoleStaysInItsTab(t *testing.T) {
	t.Parallel()
	v := newHome(t, entry("a", mcptest.HTTP(t, mcptest.Spec{}))).serveHTTP().admin()
	v.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	next := v.request(http.MethodPost, "restart?server=a", nil, "Referer", "tools?notice=old").header.Get("Location")
	wantLacks(t, v.get("tools").text(), "Restarting")
	v.get(next).want(pageOK, "Restarting a")
}

func TestTheListOfToolsShowsTheirKindCostAndHealth(t *testing.T) {
	t.Parallel()
	annotated := func(name, hint string) string {
		return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"},"annotations":{%q:true}}`, name, hint)
	}
	tools := []string{"crash", annotated("wipe", "destructiveHint"), annotated("look", "readOnlyHint")}
	for i := range 101 {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":"Lists invoices.","inputSchema":{"type":"object"}}`, i))
	}
	s := mcptest.Stdio(t, mcptest.Spec{Tools: tools})
	h := newHome(t, entry("a", s))
	v := h.serveHTTP("--tool-search").admin()
	all := v.await("tools", "104 offered").want(pageOK, "with tool search")
	if searched, listed := all.find(`≈ ([\d,]+) context tokens`), all.find(`would take ≈ ([\d,]+)`); len(searched) >= len(listed) {
		t.Errorf("tool search costs %s tokens, and the whole list %s", searched, listed)
	}
	wantLacks(t, all.text(), "server down", "More tools match")
	for kind, name := range map[string]string{"destructive": "mcp_a_wipe", "read-only": "mcp_a_look"} {
		wantEqual(t, kind+" rows", strings.Count(v.get("tools?show="+kind).want(pageOK, name).html, `role="switch"`), 1)
	}
	v.get("tools?q=invoices").want(pageOK, "More tools match than the best 100")

	s.SetSpec(mcptest.Spec{ExitAtStart: true})
	v.tool("mcp_a_crash").submit("tool?")
	v.await("tools", "server down")
}

func TestTheSignInPageSaysWhyASessionEnded(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	token := strings.TrimSpace(h.run("token", "create", "boss", "--admin").want(0).stdout)
	v := h.start("serve", "--http", "127.0.0.1:0").awaitListening().newBrowser()
	wantLacks(t, v.get("new-link").want(pageOK, "Admin token").text(), "has ended")
	v.signIn(token).submit("sign-out")
	v.get("tools").want(http.StatusUnauthorized, "you signed out")
	v.signIn(token).want(pageOK, "Sign out")
	h.run("token", "revoke", "boss").want(0)
	v.await("", "Your session has ended: the token was revoked")
}
