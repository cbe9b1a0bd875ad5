package e2e

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// originals calls every listed tool, and maps its name to the one that its server was sent.
func originals(c *client) map[string]string {
	c.t.Helper()
	sent := map[string]string{}
	for _, name := range c.tools() {
		sent[name] = value(c.call(name, "").wantText()).str("name")
	}
	return sent
}

func TestNamesAreSanitisedAndServersGetTheOriginal(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"find-rows.v3", "with space", "ns:get/x", "größe"}})
	c := newHome(t, entry("our-db.eu", s)).connect(overStdio)
	wantEqual(t, "names", fmt.Sprint(originals(c)), fmt.Sprint(map[string]string{
		"mcp_our_db_eu_find_rows_v3": "find-rows.v3", "mcp_our_db_eu_with_space": "with space",
		"mcp_our_db_eu_ns_get_x": "ns:get/x", "mcp_our_db_eu_gr__e": "größe",
	}))
}

func TestLongNamesAreCutAndHashed(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("long_", 14)
	fits := long[:64-len("mcp_s_")]
	h := newHome(t, entry("s", mcptest.HTTP(t, mcptest.Spec{Tools: []string{long + "a", long + "b", fits}})))
	cut := func(tool string, limit int) string {
		sum := sha256.Sum256([]byte("mcp_s_" + tool))
		return fmt.Sprintf("%s_%x", ("mcp_s_" + tool)[:limit-9], sum[:4])
	}
	wantEqual(t, "names", fmt.Sprint(originals(h.connect(overStdio))),
		fmt.Sprint(map[string]string{cut(long+"a", 64): long + "a", cut(long+"b", 64): long + "b", "mcp_s_" + fits: fits}))
	h.connect(overStdio, "--max-name", "40").wantTools(cut(long+"a", 40), cut(long+"b", 40), cut(fits, 40))
	h.run("call", cut(long+"b", 64)).want(0, long+"b")
}

func TestToolsThatSanitiseAlikeAllStayCallable(t *testing.T) {
	t.Parallel()
	tools := []string{"a-b", "a_b", "a.b"}
	s := mcptest.HTTP(t, mcptest.Spec{Tools: tools})
	h := newHome(t, entry("s", s))
	first := originals(h.connect(overStdio))
	wantEqual(t, "tools", len(first), 3)
	wantEqual(t, "owner of the plain name", first["mcp_s_a_b"], "a_b")
	wantEqual(t, "tools reached", fmt.Sprint(slices.Sorted(slices.Values(s.Calls()))), "[a-b a.b a_b]")

	s.SetSpec(mcptest.Spec{Tools: []string{"a.b", "a_b", "a-b"}})
	wantEqual(t, "names after the server reordered its list", fmt.Sprint(originals(h.connect(overStdio))), fmt.Sprint(first))
}

func TestTheConfigDecidesACollisionAndNotWhoConnectsFirst(t *testing.T) {
	t.Parallel()
	late := newGate(t)
	first := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"x"}, StartAfter: late.path})
	second := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"x"}})
	c := newHome(t, entry("a-b", first), entry("a_b", second), "talaria: {limits: {first_list_seconds: 0.05}}").connect(overStdio)
	eventually(t, "the second server's tool", func() bool { return len(c.tools()) == 1 })
	suffixed := c.tools()[0]
	if !regexp.MustCompile(`^mcp_a_b_x_[0-9a-f]{8}$`).MatchString(suffixed) {
		t.Fatalf("the second server's tool is offered as %s", suffixed)
	}
	late.open()
	c.awaitTools("mcp_a_b_x", suffixed)
	c.call("mcp_a_b_x", "").wantText()
	wantCalls(t, first, "x")
	wantCalls(t, second)
	c.call(suffixed, "").wantText()
	wantCalls(t, second, "x")
}

func TestNamesAreRoutedByTableAndNotBySplitting(t *testing.T) {
	t.Parallel()
	git, hub := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"hub_push", "search"}}), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"pull", "search"}})
	h := newHome(t, entry("git", git), entry("git_hub", hub))
	h.connect(overStdio).wantTools("mcp_git_hub_push", "mcp_git_search", "mcp_git_hub_pull", "mcp_git_hub_search")
	h.run("call", "mcp_git_hub_push").want(0)
	h.run("call", "mcp_git_hub_pull").want(0)
	wantCalls(t, git, "hub_push")
	wantCalls(t, hub, "pull")
}

func TestAllowToolOverrideReplacesTheOtherServersTool(t *testing.T) {
	t.Parallel()
	stock, patched := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"search", "other"}}), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"search"}})
	c := newHome(t, entry("stock", stock), entry("patched", patched, "allow_tool_override: true"), `talaria: {tool_name: "{tool}"}`).connect(overStdio)
	c.wantTools("search", "other")
	c.call("search", "").wantText()
	wantCalls(t, patched, "search")
	wantCalls(t, stock)
}

func TestAServersOwnToolKeepsItsNameAgainstAWrapper(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"read_resource"}, Resources: []string{"x://1"}})
	c := newHome(t, entry("s", s)).connect(overStdio)
	wantEqual(t, "tools", len(c.tools()), 3)
	c.call("mcp_s_read_resource", "").wantText()
	wantCalls(t, s, "read_resource")
}

func TestAValidDefinitionIsPassedOnUnchanged(t *testing.T) {
	t.Parallel()
	rest := `"zeta":{"novel":1.0},"description":"a <b> & \u00e9","inputSchema":{"properties":{"z":{"maximum":9223372036854775807,"type":"integer"},` +
		`"a":{"anyOf":[{"$ref":"#/$defs/x"},{"type":"null"}]},"list":{"type":"array"}},"type":"object","$defs":{"x":{"const":1.10}},"oneOf":[{"required":["z"]}]},` +
		`"annotations":{"vendorHint":true},"_meta":{"n":9007199254740993}}`
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{`{"name":"t",` + rest}})
	eachClientMode(t, func(t *testing.T, w clientMode) {
		wantEqual(t, "definition", newHome(t, entry("s", s)).connect(w).tool("mcp_s_t"), value(`{"name":"mcp_s_t",`+rest))
	})
}

func TestABadDefinitionIsRepairedOrCostsOnlyItself(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{
		`{"name":"absent"}`, `{"name":"null","inputSchema":null}`, `{"name":"empty","inputSchema":{}}`,
		`{"name":"untyped","inputSchema":{"type":null,"properties":{"a":{"type":"string"}}}}`,
		`{"name":"nullable","inputSchema":{"type":["object","null"]}}`,
		`{"name":"slips","inputSchema":{"type":"object","properties":{"n":{"type":"int"}},"additionalProperties":"false"}}`,
		`{"name":"number","inputSchema":7}`, `{"name":"array","inputSchema":{"type":"array"}}`,
		`{"name":"deep","inputSchema":` + strings.Repeat(`{"not":`, 500) + "{}" + strings.Repeat("}", 501),
		`{"description":"nameless"}`, `{"name":7}`, "fine", "fine",
	}})
	h := newHome(t, entry("s", s))
	c := h.connect(overStdio)
	c.wantTools(offeredNames("s", "absent null empty untyped nullable slips fine")...)
	for _, name := range c.tools() {
		wantEqual(t, name+"'s type", c.tool(name).str("inputSchema", "type"), "object")
		c.call(name, "").wantText()
	}
	wantEqual(t, "repaired schema", c.tool("mcp_s_slips").at("inputSchema"), `{"type":"object","properties":{"n":{"type":"integer"}},"additionalProperties":false}`)
	wantEqual(t, "kept property", c.tool("mcp_s_untyped").str("inputSchema", "properties", "a", "type"), "string")
	c.call("mcp_s_number", "").wantError(-32602)
	h.run("tools", "list", "--all").want(0, "mcp_s_array", "does not describe an object")
}

func numberedTools(n int) (tools []string) {
	for i := range n {
		tools = append(tools, fmt.Sprint("t", i))
	}
	return tools
}

func TestPagesAreFollowedAndServedAsOne(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, newServer serverMaker) {
		s := newServer(t, mcptest.Spec{Tools: numberedTools(48), PageSize: 20})
		list := newHome(t, entry("s", s)).connect(overStdio).request("tools/list", "").result()
		wantEqual(t, "tools, in the server's order", fmt.Sprint(list.at("tools").each("name")), fmt.Sprint(offeredNames("s", strings.Join(numberedTools(48), " "))))
		wantEqual(t, "cursor", list.at("nextCursor"), "")
	})
}
