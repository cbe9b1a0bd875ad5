package interop

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// echoServer returns the config entry of peers/zod-server.mjs or peers/pydantic_server.py.
func echoServer(t *testing.T, library string) string {
	t.Helper()
	peers, err := filepath.Abs("peers")
	must(t, err)
	if library == "zod" {
		return fmt.Sprintf("  a: {command: node, args: [%q]}\n", filepath.Join(peers, "zod-server.mjs"))
	}
	return fmt.Sprintf("  a: {command: fastmcp-python, args: [-B, %q], env: {FASTMCP_CHECK_FOR_UPDATES: \"off\"}}\n", filepath.Join(peers, "pydantic_server.py"))
}

// wantEcho checks that an echo server got the arguments that both tests below type.
func wantEcho(t *testing.T, echoed string) {
	t.Helper()
	var got object
	if err := json.Unmarshal([]byte(echoed), &got); err != nil {
		t.Fatalf("the server did not echo its arguments: %s", echoed)
	}
	wantEqual(t, "the arguments", got, object{
		"code": "12", "zips": []any{"10023"}, "titles": []any{"[WIP] fix", "2"}, "ratio": 0.5, "order": "desc", "level": 3.0,
		"limit": 5.0, "paths": []any{"a", "b"}, "address": object{"zip": "10023", "floor": 4.0},
		"tree": object{"label": "1", "child": object{"label": "2"}},
	})
}

func TestCallTypesArgumentsForZodAndPydantic(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"zod", "pydantic"} {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			cmd := command(stepContext(t), program("talaria"), "--home", newHome(t, echoServer(t, library)), "call", "a:echo",
				"code=12", "zips=10023", "titles=[WIP] fix", "titles=2", "ratio=.5", "order=desc", "level=3", "limit=5", "paths=a", "paths=b",
				`address={"zip":"10023","floor":4}`, `tree={"label":"1","child":{"label":"2"}}`)
			cmd.Stderr = newTranscript(t, "talaria call")
			echoed, err := cmd.Output()
			must(t, err)
			wantEcho(t, string(echoed))
		})
	}
}

func TestTheFormTypesArgumentsForZodAndPydantic(t *testing.T) {
	t.Parallel()
	gateways := []target{overHTTP(t, newHome(t, echoServer(t, "zod"))), overHTTP(t, newHome(t, echoServer(t, "pydantic")))}
	b := openTab(t)
	for _, gateway := range gateways {
		origin, token := strings.TrimSuffix(gateway.URL, "mcp"), strings.TrimPrefix(gateway.Headers["Authorization"], "Bearer ")
		b.do("signing in", chromedp.Navigate(origin), typeIn("#token", token+kb.Enter), see(".server .pill.good"))
		b.do("listing the tool", chromedp.Navigate(origin+"tools?q=echo"), see(".name a"))
		b.do("opening it", chromedp.Navigate(b.evaluate(`document.querySelector('.name a').href`)), see("#run"))

		options := func(id string) string {
			return b.evaluate(fmt.Sprintf("[...document.getElementById(%q).options].map(option => option.text)", id))
		}
		wantEqual(t, "the choices of order", options("argument-4"), "Not set,asc,desc,null")
		wantText(t, options("argument-5"), "Not set,1,2,3")
		wantEqual(t, "the controls that the browser insists on", b.evaluate(`[...document.querySelectorAll('#try :is(input, select, textarea):invalid')].map(control => control.id)`), "argument-0")

		b.do("filling in the form",
			typeIn("#argument-0", "12"), typeIn("#argument-1", "10023"), typeIn("#argument-2", "[WIP] fix"+kb.Enter+"2"), typeIn("#argument-3", ".5"),
			typeIn("#argument-4", "d"), typeIn("#argument-5", "3"), typeIn("#argument-6", "5"), typeIn("#argument-7", `["a","b"]`),
			click("#argument-8 > summary"), typeIn("#argument-8-0", "10023"), typeIn("#argument-8-1", "4"),
			click("#argument-9 > summary"), typeIn("#argument-9-0", "1"), click("#argument-9-1 > summary"), typeIn("#argument-9-1-0", "2"),
			click("#run"), see("#result pre"))
		wantEcho(t, b.evaluate(`document.querySelector('#result pre').textContent`))
	}
}
