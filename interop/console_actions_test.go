package interop

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A consoleFixture is a gateway with an MCP client, and a tab that is signed in to its console through
// a proxy.
type consoleFixture struct {
	tab
	client goSDK
	home   string
	origin string                           // the proxy's, with a final slash
	fault  atomic.Pointer[http.HandlerFunc] // if set, it answers in place of the gateway
}

// newConsoleFixture serves the servers, and signs in with a new tab of browser.
func newConsoleFixture(t *testing.T, browser tab, servers string) *consoleFixture {
	t.Helper()
	f := &consoleFixture{home: newHome(t, servers)}
	gateway := overHTTP(t, f.home)
	f.client = startGoSDK(t, handshakeEra, gateway)
	address, err := url.Parse(strings.TrimSuffix(gateway.URL, "mcp"))
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(address)
	forward.ErrorLog = log.New(io.Discard, "", 0) // Leaving a page cancels its poll.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := f.fault.Load(); fault != nil {
			(*fault)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	// A window of its own keeps the page visible, and so polling.
	ctx, stop := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	t.Cleanup(stop)
	must(t, chromedp.Do(ctx))
	f.tab, f.origin = tab{t, ctx}, proxy.URL+"/"
	toolNames(t, f.client) // This waits until the servers have listed.
	token := strings.TrimPrefix(gateway.Headers["Authorization"], "Bearer ")
	f.do("signing in", chromedp.Navigate(f.origin), typeIn("#token", token+kb.Enter), see(".server"))
	return f
}

// open loads a page, and counts the forms that it submits in the variable "submitted".
func (f *consoleFixture) open(page string) {
	f.t.Helper()
	f.do("opening "+page, chromedp.Navigate(f.origin+page))
	f.evaluate(`(window.submitted = 0, addEventListener('submit', () => submitted++))`)
}

// await waits until a JavaScript expression is true.
func (b tab) await(condition string) {
	b.t.Helper()
	eventually(b.t, condition, func() bool { return b.evaluate(condition) == "true" })
}

// awaitText waits until the first element that selector finds has the text.
func (b tab) awaitText(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

// centre returns the middle of the first element that selector finds.
func (b tab) centre(selector string) (x, y float64) {
	b.t.Helper()
	const script = "(box => `${box.x + box.width / 2} ${box.y + box.height / 2}`)(document.querySelector(%q).getBoundingClientRect())"
	_, err := fmt.Sscan(b.evaluate(fmt.Sprintf(script, selector)), &x, &y)
	must(b.t, err)
	return x, y
}

// holdPauses keeps the pauses of buttons from ending, so that a test does not race with them. The
// script's other timers are either shorter or longer.
func (b tab) holdPauses() (release func()) {
	b.t.Helper()
	b.evaluate(`(real => {
		const held = [];
		window.setTimeout = (run, delay, ...rest) => delay > 300 && delay < 1500 ? void held.push(run) : real(run, delay, ...rest);
		window.releasePauses = () => { window.setTimeout = real; held.forEach(run => run()); };
	})(setTimeout.bind(window))`)
	return func() { b.evaluate("releasePauses()") }
}

func (f *consoleFixture) run(args ...string) {
	f.t.Helper()
	output, err := command(stepContext(f.t), program("talaria"), append([]string{"--home", f.home}, args...)...).CombinedOutput()
	if err != nil {
		f.t.Fatalf("talaria %v: %v\n%s", args, err, output)
	}
}

func describedTool(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}`, name, description)
}

func TestConsoleActsOnlyOnWhatWasMeant(t *testing.T) {
	t.Parallel()
	browser := openTab(t)
	for name, test := range map[string]func(*testing.T, tab){
		"a second click on a switch": testSecondClickOnASwitch,
		"a second click on Revoke":   testSecondClickOnRevoke,
		"the choice of a server":     testChoiceOfAServer,
		"a name that passes":         testNameThatPasses,
		"lost requests":              testLostRequests,
		"a definition that changes":  testDefinitionThatChanges,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func testSecondClickOnASwitch(t *testing.T, browser tab) {
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"one", "two", "write_file"}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  a: {url: %q, tools: {exclude: [one, two, write_file]}}\n", server.URL))
	f.open("tools?show=hidden")
	x, y := f.centre(".switch")
	release := f.holdPauses()
	f.do("turning on the first tool", chromedp.MouseClickXY(x, y))
	f.awaitText(".tools li", "mcp_a_two")
	wantEqual(t, "the next row has the focus", f.evaluate(`document.activeElement.matches('.tools li:first-child')`), "true")
	f.do("pressing again", chromedp.MouseClickXY(x, y), chromedp.TapXY(x, y), typeIn(".switch", " "+kb.Enter))
	release()
	f.do("ending a slow double click", chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	wantEqual(t, "the forms that were sent", f.evaluate("submitted"), "1")

	f.do("turning on the second tool by keyboard", typeIn(".switch", " "), see(".tools li:only-child"), chromedp.KeyEvent(" "+kb.Enter))
	wantEqual(t, "the forms that were sent by then", f.evaluate("submitted"), "2")
	wantEqual(t, "the tools", toolNames(t, f.client), []string{"mcp_a_one", "mcp_a_two"})
}

func testSecondClickOnRevoke(t *testing.T, browser tab) {
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"one", "two"}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  a: {url: %q, approve: [one, two]}\n", server.URL))
	answered, ctx := make(chan error, 2), stepContext(t)
	for _, name := range []string{"mcp_a_one", "mcp_a_two"} {
		go func() {
			_, err := f.client.session.CallTool(ctx, &mcp.CallToolParams{Name: name})
			answered <- err
		}()
	}
	f.open("approvals")
	for _, left := range []string{"2", "1"} {
		f.await(`document.querySelectorAll('.request').length === ` + left)
		f.do("always allowing a call", click("button[value=always]"))
		must(t, <-answered)
	}
	const revoke = `[action^="revoke"] button`
	f.open("approvals")
	f.await(fmt.Sprintf("document.querySelectorAll(%q).length === 2", unpaused(revoke)))
	x, y := f.centre(revoke)
	f.holdPauses()
	f.do("revoking a grant", chromedp.MouseClickXY(x, y))
	f.await(fmt.Sprintf("document.querySelectorAll(%q).length === 1", revoke))
	f.do("clicking again", chromedp.MouseClickXY(f.centre(revoke)))
	wantEqual(t, "the forms that were sent", f.evaluate("submitted"), "1")
}

func testChoiceOfAServer(t *testing.T, browser tab) {
	big := mcptest.HTTP(t, mcptest.Spec{Tools: []string{describedTool("long", strings.Repeat("Words. ", 100)), "x"}})
	small := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"one", "two", "three"}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  big: {url: %q}\n  small: {url: %q}\n", big.URL, small.URL))
	f.open("tools")
	// A browser ignores the selected attribute of an option that has been chosen by hand, so choose both.
	for _, step := range []struct{ key, rows string }{{kb.ArrowDown, "2"}, {kb.ArrowDown, "3"}, {kb.ArrowUp, "2"}} {
		f.do("choosing a server", typeIn("select[name=server]", step.key))
		f.await(`document.querySelectorAll('.tools li').length === ` + step.rows)
	}
	f.do("turning off its costly tool", click(".tools li:first-child .switch"))
	f.awaitText(".costs li", "small")
	wantEqual(t, "the chosen server", f.evaluate(`document.querySelector('select[name=server]').value`), "big")
	wantEqual(t, "the switch has the focus", f.evaluate(`document.activeElement.matches('li:first-child .switch')`), "true")

	f.run("tools", "disable", "big")
	f.run("reload")
	f.do("seeing its tools go", see(".empty"))
	wantEqual(t, "the chosen server once it is off", f.evaluate(`document.querySelector('select[name=server]').value`), "big")
}

func testNameThatPasses(t *testing.T, browser tab) {
	home, work := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"write_file"}}), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"write_file"}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  home: {url: %q, tool_name: '{tool}'}\n  work: {url: %q, tool_name: '{tool}'}\n", home.URL, work.URL))
	f.open("tools")
	f.awaitText(".tools .owner", "home")
	const first = ".tools li:first-child .switch"
	f.do("turning off the first", click(first), see("dialog[open] #cancel:focus"))
	f.awaitText("dialog", "work:write_file")
	f.do("cancelling", chromedp.KeyEvent(kb.Enter), see(first+":focus"))
	call(t, f.client, "write_file", object{})
	wantEqual(t, "the calls of home and work", []int{len(home.Calls()), len(work.Calls())}, []int{1, 0})

	f.do("agreeing", click(first), click("dialog[open] button"), see(first+"[aria-checked=false]"))
	call(t, f.client, "write_file", object{})
	wantEqual(t, "their calls after that", []int{len(home.Calls()), len(work.Calls())}, []int{1, 1})
}

func testLostRequests(t *testing.T, browser tab) {
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  a: {url: %q}\n", server.URL))
	f.open("tools")
	f.do("running a tool", chromedp.Navigate(f.evaluate(`document.querySelector('.name a').href`)), click("#run"), see("#result .pill.good"))

	f.fault.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	f.do("running it again", click("#run"), see("#result .pill.bad"))
	f.awaitText("#result", "may have run")
	wantEqual(t, "signs of success", f.evaluate(`document.querySelectorAll('#result .good').length`), "0")
	f.do("using its switch", click(".switch"), see(".toast.bad"))
	f.awaitText(".toast", "does not answer")

	f.fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "HTTP is paused", http.StatusServiceUnavailable)
	})))
	f.do("using its switch again", click(".switch"))
	f.awaitText(".toast.bad", "503: HTTP is paused")
	f.awaitText("#offline:not([hidden])", "503: HTTP is paused")
}

func testDefinitionThatChanges(t *testing.T, browser tab) {
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"set_tools", describedTool("add", "Adds two.")}})
	f := newConsoleFixture(t, browser, fmt.Sprintf("  a: {url: %q, pin: hold}\n", server.URL))
	change := func(tools ...string) {
		call(t, f.client, "mcp_a_set_tools", object{"tools": append(tools, "set_tools")})
	}
	f.open("tools?q=mcp_a_add")
	f.do("filling in a form", chromedp.Navigate(f.evaluate(`document.querySelector('.name a').href`)), typeIn("#argument-0", "half"))
	change(describedTool("add", "Adds three."))
	f.awaitText("#description", "Adds three.")
	wantEqual(t, "the text in the focused field", f.evaluate(`document.activeElement.value`), "half")

	f.open("findings")
	f.do("opening the definition", click(".case summary"), see(".case details[open]"))
	change(describedTool("add", "Adds four."))
	f.awaitText(".case", "four")
	const approve = `.case [action^="approve"] button`
	f.do("approving what has just changed", click(approve))
	f.awaitText(".toast.bad", "Nothing was approved")
	wantEqual(t, "the tools", toolNames(t, f.client), []string{"mcp_a_set_tools"})

	change(describedTool("add", "Adds three."))
	f.do("seeing the first change come back, still open", see(".case details[open]"), click(approve))
	f.awaitText(".toast", "Approved a:add")
}
