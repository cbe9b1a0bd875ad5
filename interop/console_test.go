package interop

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A tab is a page of headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(waitTimeout), chromedp.WindowSize(1200, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium, which .ci/install installs: %v", err)
	}
	return tab{t, ctx}
}

func (b tab) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%s: %v\nThe page says:\n%s", what, err, b.evaluate("document.body.innerText"))
	}
}

// evaluate returns the value of a JavaScript expression, as a string.
func (b tab) evaluate(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

func see(selector chromedp.CSS) chromedp.Action[chromedp.Void] { return chromedp.WaitVisible(selector) }

// unpaused narrows a selector to elements that the console has not paused because they just moved.
func unpaused(selector chromedp.CSS) chromedp.CSS {
	return ":is(" + selector + "):not([aria-disabled])"
}

func click(selector chromedp.CSS) chromedp.Action[chromedp.Void] {
	return chromedp.Click(unpaused(selector))
}

func typeIn(selector chromedp.CSS, keys string) chromedp.Action[chromedp.Void] {
	return chromedp.SendKeys(selector, keys)
}

func TestConsoleInChromium(t *testing.T) {
	t.Parallel()
	const markup = `<b id="bold">Bold</b> <img src="x" onerror="document.title='ran'"> </p><script>document.title='ran'</script> &amp; {{.}}`
	const pixel = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{
		"echo", "remove",
		fmt.Sprintf(`{"name":"result","description":%q,"inputSchema":{"type":"object","properties":{"raw":{"type":"string"}}}}`, markup),
	}})
	gateway := overHTTP(t, newHome(t, fmt.Sprintf("  a: {url: %q, approve: [remove], scan: warn}\n", server.URL)))
	origin, token := strings.TrimSuffix(gateway.URL, "mcp"), strings.TrimPrefix(gateway.Headers["Authorization"], "Bearer ")
	c, b := startGoSDK(t, handshakeEra, gateway), openTab(t)
	wantEqual(t, "the tools at first", toolNames(t, c), []string{"mcp_a_echo", "mcp_a_remove", "mcp_a_result"})

	b.do("signing in", chromedp.Navigate(origin), typeIn("#token", token+kb.Enter), see(".server .pill.good"))
	wantEqual(t, "cookies that a script can read", b.evaluate("document.cookie"), "")

	b.do("opening the tools", chromedp.Navigate(origin+"tools"))
	b.do("disabling a tool by keyboard", chromedp.KeyEvent("/"), chromedp.KeyEvent("echo"), see(".tools li:only-child"),
		typeIn(unpaused(".switch"), " "), see(".switch[aria-checked=false]:focus"))
	wantEqual(t, "the tools after that", toolNames(t, c), []string{"mcp_a_remove", "mcp_a_result"})

	b.do("opening the approvals", chromedp.Navigate(origin+"approvals"), see(".empty"))
	answered, ctx := make(chan error, 1), stepContext(t)
	go func() {
		result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Name: "mcp_a_remove", Arguments: object{"path": markup}})
		if err == nil && result.IsError {
			err = fmt.Errorf("the call failed: %+v", result.Content[0])
		}
		answered <- err
	}()
	b.do("seeing the call come", see(".request"), see("#waiting-count"))
	wantText(t, b.evaluate(`document.querySelector('.request').innerText`), "a:remove", "path")
	wantEqual(t, "the calls that ran unasked", len(server.Calls()), 0)
	b.do("approving it", click(`button[value=once]`), see(".empty"))
	must(t, <-answered)
	wantEqual(t, "the calls that ran", server.Calls(), []string{"remove"})

	b.do("watching the activity", chromedp.Navigate(origin+"activity?tool=result"), see(".empty"))
	call(t, c, "mcp_a_result", object{"raw": `{"content":[]}`})
	b.do("seeing a call end", see(".calls .pill.good"))

	wantPlain := func(selector string) {
		t.Helper()
		wantEqual(t, "the text of "+selector, b.evaluate(fmt.Sprintf("document.querySelector(%q).textContent", selector)), markup)
		wantEqual(t, "elements made from markup", b.evaluate(`document.querySelectorAll('#bold, [onerror], body script').length`), "0")
	}
	b.do("listing a description full of markup", chromedp.Navigate(origin+"tools?q=mcp_a_result"))
	wantPlain(".description")
	b.do("opening its tool", chromedp.Navigate(b.evaluate(`document.querySelector('.name a').href`)))
	wantPlain("#description")
	result := fmt.Sprintf(`{"content":[{"type":"text","text":%q},{"type":"image","mimeType":"image/gif","data":%q}]}`, markup, pixel)
	b.do("trying it", typeIn("#argument-0", result), click("#run"), see("#result img"))
	wantPlain("#result pre")
	wantEqual(t, "the image's width", b.evaluate(`(image => image.decode().then(() => image.naturalWidth))(document.querySelector('#result img'))`), "1")

	for _, page := range []string{"", "tools", "findings", "approvals", "activity"} {
		b.do("using a phone", chromedp.EmulateViewport(360, 700), chromedp.Navigate(origin+page), see("h1"))
		wantEqual(t, "scrolling sideways on /"+page, b.evaluate("document.documentElement.scrollWidth > innerWidth"), "false")
	}
}
