package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// shop has tools, a resource and a prompt.
func shop() mcptest.Spec {
	return mcptest.Spec{
		Name: "shop", Tools: []string{"add_order", "list_orders", "drop_order", "stock-level.v2"},
		Resources: []string{"shop://terms"}, Prompts: []string{"greet"},
	}
}

// offeredNames returns the names under which a server's space-separated tools are offered.
func offeredNames(server, tools string) (names []string) {
	for tool := range strings.FieldsSeq(tools) {
		names = append(names, "mcp_"+server+"_"+tool)
	}
	return names
}

func TestFiltersDecideWhatIsListedAndWhatCanBeCalled(t *testing.T) {
	t.Parallel()
	const (
		native    = "add_order list_orders drop_order stock_level_v2 "
		resources = "list_resources read_resource "
		prompts   = "list_prompts get_prompt "
		bare      = "resources: false, prompts: false"
	)
	type filter struct{ policy, offered string }
	each(t, map[string]filter{
		"none":                    {"", native + resources + prompts},
		"null include":            {"include: ~, exclude: []", native + resources + prompts},
		"include spares wrappers": {"include: [add_order, list_orders]", "add_order list_orders " + resources + prompts},
		"allow list alone":        {"include: [add_order, list_orders], " + bare, "add_order list_orders"},
		"exclude":                 {"exclude: [drop_order, add_order], " + bare, "list_orders stock_level_v2"},
		"include beats exclude":   {"include: [add_order], exclude: [add_order, drop_order], " + bare, "add_order"},
		"string for a list":       {"include: list_orders, " + bare, "list_orders"},
		"glob":                    {`exclude: "*_order", ` + bare, "list_orders stock_level_v2"},
		"original name":           {"include: stock-level.v2, " + bare, "stock_level_v2"},
		"sanitised include":       {"include: stock_level_v2, " + bare, ""},
		"exposed name excluded":   {"exclude: [mcp_shop_drop_order, stock_level_v2], " + bare, "add_order list_orders"},
		"resources off":           {"resources: false", native + prompts},
		"prompts off":             {`prompts: "No"`, native + resources},
		"resources only":          {"include: [], resources: true, prompts: false", resources},
		"nothing left":            {"include: [], " + bare, ""},
	}, func(t *testing.T, f filter) {
		s := mcptest.HTTP(t, shop())
		c := newHome(t, entry("shop", s, "tools: {"+f.policy+"}")).connect(overStdio)
		c.wantTools(offeredNames("shop", f.offered)...)
		var ran []string
		for tool := range strings.FieldsSeq(native + resources + prompts) {
			r := c.call("mcp_shop_"+tool, `{"uri":"shop://terms","name":"greet"}`)
			if !strings.Contains(f.offered+" ", tool+" ") {
				r.wantError(-32602, "Unknown tool")
				continue
			}
			r.wantText()
			if strings.Contains(native, tool) {
				ran = append(ran, strings.Replace(tool, "stock_level_v2", "stock-level.v2", 1))
			}
		}
		wantCalls(t, s, ran...)
	})
}

func TestAnEntryWithEveryKeySpeltOutAndAnEmptyIncludeSaysWhatItHides(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("shop", mcptest.Stdio(t, shop()), "env: {}", "enabled: true", "timeout: 120", "connect_timeout: 60",
		"supports_parallel_tool_calls: false", "tools:", "  include: []", "  exclude: []", "  resources: true", "  prompts: true"))
	c := h.connect(overStdio)
	c.wantTools(offeredNames("shop", "list_resources read_resource list_prompts get_prompt")...)
	c.awaitLog("hides all 4", "delete that line")
}

func TestAFilterEntryThatMatchesNothingSuggestsTheName(t *testing.T) {
	t.Parallel()
	c := newHome(t, entry("shop", mcptest.HTTP(t, shop()), "tools: {include: [add_ordr, stock_level_v2]}")).connect(overStdio)
	c.awaitLog("matches no tool", `add_order\"?`, `stock-level.v2\"?`)
}

func TestWrappersNeedTheServersCapability(t *testing.T) {
	t.Parallel()
	on := "tools: {resources: true, prompts: true}"
	c := newHome(t,
		entry("plain", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"a"}}), on),
		entry("files", mcptest.HTTP(t, mcptest.Spec{Capabilities: `{"resources":{}}`}), on),
		entry("texts", mcptest.HTTP(t, mcptest.Spec{Capabilities: `{"prompts":{}}`}), on),
	).connect(overStdio)
	c.wantTools("mcp_plain_a", "mcp_files_list_resources", "mcp_files_read_resource", "mcp_texts_list_prompts", "mcp_texts_get_prompt")
}

func TestWrappersReachResourcesAndPrompts(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, shop())
	c := newHome(t, entry("shop", s)).connect(overStdio)
	c.call("mcp_shop_list_resources", "").wantText("shop://terms")
	c.call("mcp_shop_read_resource", `{"uri":"shop://terms"}`).wantText("shop: shop://terms")
	c.call("mcp_shop_read_resource", `{"uri":"shop://missing"}`).wantFailure("not found")
	c.call("mcp_shop_read_resource", "").wantFailure("uri")
	c.call("mcp_shop_list_prompts", "").wantText("greet")
	c.call("mcp_shop_get_prompt", `{"name":"greet","arguments":{"topic":"tea"}}`).wantText("greet", "tea")
	wantCalls(t, s)
}

func TestASwitchThatIsOffClosesTheProtocolsOwnMethodsToo(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, shop())
	c := newHome(t, entry("shop", s, "tools: {resources: false, prompts: false}")).connect(overStdio)
	wantEqual(t, "resources", c.request("resources/list", "").result().at("resources"), "[]")
	wantEqual(t, "prompts", c.request("prompts/list", "").result().at("prompts"), "[]")
	c.request("resources/read", `{"uri":"shop://terms"}`).wantError(-32002)
	c.request("resources/subscribe", `{"uri":"shop://terms"}`).wantError(-32002)
	c.request("prompts/get", `{"name":"mcp_shop_greet"}`).wantError(-32602)
	wantEqual(t, "requests that got through", len(s.Journal("resources/read", "resources/subscribe", "prompts/get")), 0)
}

func TestEachServerWithSomethingToOfferIsAToolset(t *testing.T) {
	t.Parallel()
	spec := mcptest.Spec{Tools: []string{"a"}, Instructions: "Mind the gap."}
	h := newHome(t, entry("my-api", mcptest.HTTP(t, mcptest.Spec{Tools: spec.Tools})), entry("emptied", mcptest.HTTP(t, spec), "tools: {exclude: a}"))
	listed := h.run("tools", "list", "--json").want(0, `"mcp-my-api"`, "mcp_my_api_a")
	wantLacks(t, listed.stdout, "mcp-emptied")
}

func TestAHiddenToolCannotBeReached(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		s := mcptest.HTTP(t, shop())
		c := newHome(t, entry("shop", s, "tools: {exclude: drop_order}")).connect(w)
		for _, guess := range []string{"mcp_shop_drop_order", "drop_order", "shop:drop_order", "mcp__shop__drop_order", "MCP_SHOP_DROP_ORDER", "mcp_shop_never_was"} {
			r := c.call(guess, "")
			r.wantError(-32602)
			wantEqual(t, "the refusal", r.str("error", "message"), "Unknown tool: "+guess)
		}
		for _, params := range []string{
			`{"name":"mcp_shop_add_order","name":"drop_order"}`,
			`{"name":"mcp_shop_drop_order","name":"mcp_shop_add_order"}`,
			`{"name":"mcp_shop_add_order","n\u0061me":"drop_order"}`,
			`{"name":"mcp_shop_add_order","Name":"drop_order"}`,
			`{"NAME":"drop_order","name":"mcp_shop_add_order"}`,
			`{"Name":"mcp_shop_drop_order"}`,
			`{"name":"mcp_shop_add_order"},"params":{"name":"drop_order"}`,
			`{"name":"mcp_shop_add_order","arguments":{},"argumentſ":{"all":true}}`,
		} {
			c.sendRaw(fmt.Sprintf(`%s%s}`, strings.TrimSuffix(c.frame(`"probe"`, "tools/call", `{"x":0}`), `"x":0}}`), params[1:]))
			if r := c.take("a refusal", func(e envelope) bool { return e.method == "" }); r.at("error") == "" {
				t.Errorf("%s was answered with %s", params, r)
			}
		}
		c.call("mcp_shop_list_orders", "").wantText()
		wantCalls(t, s, "list_orders")
	})
}

func TestFiltersHoldAfterTheServerChangesItsList(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"set_tools", "old"}})
	c := newHome(t, entry("s", s, `tools: {exclude: "drop_*"}`)).connect(overStdio)
	c.call("mcp_s_set_tools", `{"tools":["new","drop_all"]}`).wantText()
	c.awaitTools("mcp_s_new")
	c.call("mcp_s_drop_all", "").wantError(-32602)
	c.call("mcp_s_old", "").wantError(-32602)
	wantCalls(t, s, "set_tools")
}

func TestWhatIsSwitchedOffIsNeverTouched(t *testing.T) {
	t.Parallel()
	type way struct {
		key, topLevel string
		flags         []string
	}
	each(t, map[string]way{
		"enabled false":     {key: "enabled: false"},
		"enabled off":       {key: `enabled: "Off"`},
		"misspelt filter":   {key: "tools: {exlude: [a]}"},
		"unset variable":    {key: `env: {A: "${NOT_SET}"}` + "\n" + `headers: {A: "${NOT_SET}"}`},
		"disabled toolsets": {topLevel: "agent: {disabled_toolsets: [mcp-local, remote]}"},
		"other toolsets":    {flags: []string{"--toolsets", "mcp-kept"}},
		"bare toolset":      {flags: []string{"--toolsets", "kept"}},
		"disabled though chosen": {
			topLevel: "agent: {disabled_toolsets: [local, remote]}", flags: []string{"--toolsets", "kept,local,remote"},
		},
	}, func(t *testing.T, w way) {
		spec := mcptest.Spec{Tools: []string{"a"}}
		local, remote := mcptest.Stdio(t, spec), mcptest.HTTP(t, spec)
		h := newHome(t, entry("local", local, w.key), entry("remote", remote, w.key), entry("kept", mcptest.HTTP(t, spec)), w.topLevel)
		c := h.connect(overStdio, w.flags...)
		c.wantTools("mcp_kept_a")
		c.call("mcp_local_a", "").wantError(-32602)
		c.call("mcp_remote_a", "").wantError(-32602)
		c.stop()
		h.run(append([]string{"tools", "list", "--all"}, w.flags...)...)
		if w.flags == nil {
			h.run("check")
			h.run("mcp", "list").want(0, "local", "remote")
			h.run("call", "mcp_local_a")
		}
		wantEqual(t, "what the servers saw", fmt.Sprint(local.Journal(), remote.Journal()), "[] []")
	})
}

func TestSafeModeStartsNothing(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("s", s)).setenv("HERMES_SAFE_MODE", "1").connect(overStdio)
	c.wantTools()
	c.awaitLog("HERMES_SAFE_MODE")
	c.stop()
	wantEqual(t, "starts", s.Count(mcptest.Started), 0)
}

func TestAKeyLevelWithTheServerNamesIsCalledMisindented(t *testing.T) {
	t.Parallel()
	h := newHome(t, "    tracker:", "    supports_parallel_tool_calls: true  # meant for tracker", "    files:", "    # one call at a time")
	h.run("check").want(1, "config.yaml:3", "supports_parallel_tool_calls is mis-indented", "tracker")
}
