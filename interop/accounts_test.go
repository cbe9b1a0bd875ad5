package interop

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func getText(t *testing.T, address string) string {
	t.Helper()
	res, err := http.Get(address)
	must(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return string(body)
}

// logInAtProvider fills in the login and consent pages of oidc-provider.
func (b tab) logInAtProvider(name string) {
	b.t.Helper()
	b.do("logging in at the provider", typeIn("input[name=login]", name), typeIn("input[name=password]", "any"+kb.Enter),
		see("input[name=prompt][value=consent] ~ button"), click("input[name=prompt][value=consent] ~ button"))
}

func TestAccountPageInChromium(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	origin := "http://" + address
	issuer := startDaemon(t, node(t.Context(), "peers/team-provider.mjs", origin)).origin(t)
	notes, tracker := startProtected(t, "3600", "").origin, mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, "config.yaml"), fmt.Appendf(nil, `
talaria:
  http:
    public_url: %s/mcp
    oidc: {issuer: %q, scopes: {tools: all}, client_id: talaria, client_secret: talaria-secret-4711}
mcp_servers:
  notes: {url: %s/mcp, auth: oauth, isolate: caller}
  tracker: {url: %q, headers: {X-Key: "${caller:TRACKER_KEY}"}}
`, origin, issuer, notes, tracker.URL), 0o600))
	startDaemon(t, command(t.Context(), program("talaria"), "--home", home, "serve", "--http", address)).origin(t)
	connectAs := func(name string) *sdkClient {
		headers := map[string]string{"Authorization": "Bearer " + getText(t, issuer+"/token-for?sub="+name)}
		return startTypeScript(t, handshakeEra, target{URL: origin + "/mcp", Headers: headers}, nil)
	}
	linkOf := func(c client) string {
		return regexp.MustCompile(`http://\S+/account\?for=\w+&server=notes`).FindString(call(t, c, "mcp_notes_connect", nil))
	}
	ann, bob, b := connectAs("ann"), connectAs("bob"), openTab(t)
	wantEqual(t, "ann's tools at first", toolNames(t, ann), []string{"mcp_notes_connect", "mcp_tracker_connect"})

	b.do("following bob's link", chromedp.Navigate(linkOf(bob)), click("button.primary"))
	b.logInAtProvider("ann")
	b.do("being refused", see(".banner.bad"))
	wantText(t, b.evaluate("document.body.innerText"), "made for someone else")

	b.do("following her own link", chromedp.Navigate(linkOf(ann)), click(`form[action^="account-connect"] button`))
	b.logInAtProvider("ann-at-notes")
	b.do("coming back", see(".banner.good"), see(".pill.good"))
	ann.awaitMessage(t, "notifications/tools/list_changed")
	b.do("storing a secret", typeIn("input[type=password]", "key-of-ann"+kb.Enter), see("section:first-child .secrets small"))
	wantEqual(t, "cookies that a script can read", strings.Contains(b.evaluate("document.cookie"), "talaria"), false)

	awaitThat(t, "ann's tools", func() bool { return fmt.Sprint(toolNames(t, ann)) == "[mcp_notes_whoami mcp_tracker_echo]" })
	wantText(t, call(t, ann, "mcp_notes_whoami", nil), "you are ann-at-notes")
	call(t, ann, "mcp_tracker_echo", nil)
	wantEqual(t, "the key", tracker.Journal("tools/call")[0].Header.Get("X-Key"), "key-of-ann")
	wantEqual(t, "bob's tools", toolNames(t, bob), []string{"mcp_notes_connect", "mcp_tracker_connect"})

	b.do("removing an account on a phone", chromedp.EmulateViewport(390, 800), click(`form[action^="account-remove"][action$="notes"] button`), see("section:first-child .pill:not(.good)"))
	wantEqual(t, "whether the page is wider than the screen", b.evaluate("document.documentElement.scrollWidth > innerWidth"), "false")
	awaitThat(t, "ann's connect tool", func() bool { return fmt.Sprint(toolNames(t, ann)) == "[mcp_notes_connect mcp_tracker_echo]" })
}
