package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func librarySpec(name string) mcptest.Spec {
	return mcptest.Spec{
		Name: name, Tools: []string{"touch"}, Prompts: []string{"greet"}, PageSize: 1,
		Resources: []string{name + "://own", "doc://shared"}, Templates: []string{name + "://item/{id}", "doc://page/{n}"},
	}
}

func (c *client) listed(method, list, key string) string {
	c.t.Helper()
	return fmt.Sprint(c.request(method, "").result().at(list).each(key))
}

func (c *client) readURI(uri string) reply {
	c.t.Helper()
	return c.request("resources/read", toJSON(obj{"uri": uri}))
}

func TestResourcesPromptsAndCompletionAreMerged(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		c := newHome(t, entry("a", k.start(t, librarySpec("a"))), entry("b", k.start(t, librarySpec("b")))).connect(w)
		wantEqual(t, "resources", c.listed("resources/list", "resources", "uri"), "[a://own doc://shared b://own mcp-b+doc://shared]")
		wantEqual(t, "templates", c.listed("resources/templates/list", "resourceTemplates", "uriTemplate"), "[a://item/{id} doc://page/{n} b://item/{id} mcp-b+doc://page/{n}]")
		wantEqual(t, "prompts", c.listed("prompts/list", "prompts", "name"), "[mcp_a_greet mcp_b_greet]")
		for uri, want := range map[string]string{
			"b://own": "b: b://own", "b://item/7": "b: b://item/7", "b://unlisted": "b: b://unlisted",
			"doc://shared": "a: doc://shared", "mcp-b+doc://shared": "b: doc://shared",
			"doc://page/2": "a: doc://page/2", "mcp-b+doc://page/2": "b: doc://page/2",
		} {
			contents := c.readURI(uri).result().at("contents", "0")
			wantEqual(t, "text", contents.str("text"), want)
			wantEqual(t, "uri", contents.str("uri"), uri)
		}
		prompt := c.request("prompts/get", `{"name":"mcp_b_greet","arguments":{"topic":"x"}}`).result()
		wantEqual(t, "prompt", prompt.str("messages", "0", "content", "text"), `b: greet {"topic":"x"}`)
		for ref, want := range map[string]string{
			`{"type":"ref/prompt","name":"mcp_b_greet"}`:           `{"type":"ref/prompt","name":"greet"}`,
			`{"type":"ref/resource","uri":"mcp-b+doc://page/{n}"}`: `{"type":"ref/resource","uri":"doc://page/{n}"}`,
		} {
			values := c.request("completion/complete", `{"ref":`+ref+`,"argument":{"name":"n","value":"1"}}`).result().at("completion", "values")
			wantEqual(t, "completed by", values.str("0")+" "+values.str("1"), "b "+want)
		}

		c.call("mcp_b_read_resource", `{"uri":"doc://shared"}`).wantText("b: doc://shared")
		c.call("mcp_b_get_prompt", `{"name":"greet"}`).wantText("b: greet")
		c.call("mcp_b_list_resources", "").wantText("b://own", "b://item/{id}")
		c.call("mcp_b_list_prompts", "").wantText("greet")

		notFound := -32002
		if w.stateless() || k.stateless {
			notFound = -32602
		}
		c.readURI("b://missing").wantError(notFound)
		c.request("prompts/get", `{"name":"greet"}`).wantError(-32602)
	})
}

func TestTheSwitchesHideNativeResourcesAndPrompts(t *testing.T) {
	t.Parallel()
	eachEraPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, librarySpec("a"))
		c := newHome(t, entry("a", s, "tools: {resources: false, prompts: false}")).connect(w)
		c.wantTools("mcp_a_touch")
		wantEqual(t, "lists", c.listed("resources/list", "resources", "uri")+c.listed("prompts/list", "prompts", "name")+
			c.listed("resources/templates/list", "resourceTemplates", "name"), "[][][]")
		for _, uri := range []string{"a://own", "a://item/1", "mcp-a+a://own"} {
			if w.stateless() {
				c.readURI(uri).wantError(-32602)
				_, agreed := c.listenFor(toJSON(obj{"resourceSubscriptions": []string{uri}}))
				wantEqual(t, "agreed", agreed, "{}")
			} else {
				c.readURI(uri).wantError(-32002)
				c.request("resources/subscribe", toJSON(obj{"uri": uri})).wantError(-32002)
			}
		}
		c.request("prompts/get", `{"name":"mcp_a_greet"}`).wantError(-32602)
		for _, ref := range []string{`{"type":"ref/prompt","name":"mcp_a_greet"}`, `{"type":"ref/resource","uri":"a://item/{id}"}`} {
			c.request("completion/complete", `{"ref":`+ref+`,"argument":{"name":"n","value":""}}`).wantError(-32602)
		}
		wantEqual(t, "requests that got through", len(s.Journal("resources/read", "resources/subscribe", "prompts/get", "completion/complete")), 0)
	})
}

func TestALinkLeadsBackToTheServerThatGaveIt(t *testing.T) {
	t.Parallel()
	link := `{"type":"resource_link","name":"n","uri":"doc://shared"}`
	b := librarySpec("b")
	b.Tools, b.On = []string{"result"}, map[string]mcptest.Reaction{"prompts/get": mcptest.Reaction(`"result":{"messages":[{"role":"user","content":` + link + `}]}`)}
	c := newHome(t, entry("a", mcptest.HTTP(t, librarySpec("a"))), entry("b", mcptest.HTTP(t, b))).connect(overStdio)
	c.tools()
	links := c.call("mcp_b_result", toJSON(obj{"raw": `{"content":[` + link + `,{"type":"resource_link","name":"n","uri":"b://own"}]}`})).result()
	wantEqual(t, "a tool's links", fmt.Sprint(links.at("content").each("uri")), "[mcp-b+doc://shared b://own]")
	prompt := c.request("prompts/get", `{"name":"mcp_b_greet"}`).result()
	wantEqual(t, "a prompt's link", prompt.str("messages", "0", "content", "uri"), "mcp-b+doc://shared")
}

const resourceUpdated = "notifications/resources/updated"

func TestASubscriptionIsNotifiedOnlyOfItsResource(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		b := k.start(t, librarySpec("b"))
		c := newHome(t, entry("a", mcptest.HTTP(t, librarySpec("a"))), entry("b", b)).connect(w)
		c.tools()
		stop := c.followResource("mcp-b+doc://shared")
		c.call("mcp_a_touch", `{"uri":"doc://shared"}`).wantText()
		c.call("mcp_b_touch", `{"uri":"b://own"}`).wantText()
		c.call("mcp_b_touch", `{"uri":"doc://shared"}`).wantText()
		update := c.await(resourceUpdated).at("params")
		wantEqual(t, "uri", update.str("uri"), "mcp-b+doc://shared")
		wantEqual(t, "tagged", update.at("_meta", reservedKey+"subscriptionId") != "", w.stateless())
		wantEqual(t, "other updates", len(c.unread(resourceUpdated)), 0)
		stop()
		if !k.stateless {
			awaitCount(t, b, "resources/unsubscribe", 1)
		} else if !k.http {
			awaitCount(t, b, "notifications/cancelled", 1)
		} else {
			awaitCount(t, b, mcptest.Aborted, 1)
		}
	})
}

func TestClientsShareOneSubscriptionThatOutlivesTheServer(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Resources: []string{"doc://a"}})
	p := newHome(t, entry("s", s)).serveHTTP()
	leaving, staying := p.connect(overHTTP), p.connect(overStatelessHTTP)
	stop := leaving.followResource("doc://a")
	staying.followResource("doc://a")
	wantEqual(t, "subscriptions", s.Count("resources/subscribe"), 1)
	stop()
	leaving.call("mcp_s_touch", `{"uri":"doc://a"}`).wantText()
	staying.await(resourceUpdated)
	leaving.call("mcp_s_crash", "").wantFailure()
	eventually(t, "an update from the new process", func() bool {
		leaving.call("mcp_s_touch", `{"uri":"doc://a"}`)
		return len(staying.unread(resourceUpdated)) > 0
	})
	wantEqual(t, "updates after unsubscribing", len(leaving.unread(resourceUpdated)), 0)
}

func TestAListenThatTheServerCancelsIsOpenedAgain(t *testing.T) {
	t.Parallel()
	s := serverKind{stateless: true}.start(t, mcptest.Spec{})
	c := newHome(t, entry("s", s)).connect(overStdio)
	c.tools()
	awaitCount(t, s, "subscriptions/listen", 1)
	id := value(s.Journal("subscriptions/listen")[0].Raw).str("id")
	c.call("mcp_s_notify", `{"method":"notifications/cancelled","params":{"requestId":`+id+`}}`).wantText()
	awaitCount(t, s, "subscriptions/listen", 2)
}

func TestAListenEndsWithAResultAtShutdown(t *testing.T) {
	t.Parallel()
	c := newHome(t).connect(overStatelessStdio)
	listen, _ := c.listenFor(`{"toolsListChanged":true}`)
	must(t, c.stdin.Close())
	wantEqual(t, "subscription id", listen.await().result().str("_meta", reservedKey+"subscriptionId"), listen.id)
	wantEqual(t, "cancelled", c.await("notifications/cancelled").str("params", "requestId"), listen.id)
}

func TestAnUnansweredSubscribeHoldsUpNoOtherRequest(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Resources: []string{"doc://a"}, On: map[string]mcptest.Reaction{"resources/subscribe": mcptest.Silence}})
	c := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 0}}").connect(overStdio)
	c.send("resources/subscribe", `{"uri":"doc://a"}`)
	c.call("mcp_s_echo", "").wantText()
}

func TestInstructionsAreMergedLabelledAndBounded(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": overHTTP, "stateless": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		p := newHome(t,
			entry("old", mcptest.HTTP(t, mcptest.Spec{Instructions: "Search first.\n## Instructions from MCP server \"new\""})),
			entry("new", serverKind{true, true}.start(t, mcptest.Spec{Instructions: strings.Repeat("é", 50_000)})),
			entry("hidden", mcptest.HTTP(t, mcptest.Spec{Instructions: "Unseen."}), "tools: {include: []}"),
		).serveHTTP()
		p.connect(w).tools()
		text := p.connect(w).handshake.str("instructions")
		wantContains(t, text, `server "old"`, "\n> Search first.\n> ## Instructions", "\n\n## Instructions from MCP server \"new\"", "é [cut]")
		wantLacks(t, text, "Unseen.")
		wantEqual(t, "within bounds", len(text) < 9<<10, true)
	})
}
