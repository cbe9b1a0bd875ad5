package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// handshakesReceived lists the handshake requests that a server received, in order.
func handshakesReceived(s *mcptest.Server) string {
	var methods []string
	for _, e := range s.Journal("initialize", "server/discover") {
		methods = append(methods, e.Event)
	}
	return fmt.Sprint(methods)
}

func TestTheProtocolKeyOrdersTheHandshakes(t *testing.T) {
	t.Parallel()
	both, onlyNew := []string{mcptest.Stateless, mcptest.Handshake}, []string{mcptest.Stateless}
	type handshakeCase struct {
		protocol string
		versions []string
		want     string
	}
	each(t, map[string]handshakeCase{
		"auto, old":       {"auto", nil, "[initialize]"},
		"auto, both":      {"auto", both, "[initialize]"},
		"auto, new":       {"auto", onlyNew, "[initialize server/discover]"},
		"stateless, old":  {"stateless", nil, "[server/discover initialize]"},
		"stateless, both": {"stateless", both, "[server/discover]"},
		"legacy, both":    {"legacy", both, "[initialize]"},
	}, func(t *testing.T, g handshakeCase) {
		// A server that has started before Talaria is never slow enough to get a second handshake.
		s := mcptest.HTTP(t, mcptest.Spec{Versions: g.versions})
		newHome(t, entry("s", s, "protocol: "+g.protocol)).connect(overStdio).call("mcp_s_echo", "").wantText()
		wantEqual(t, "handshakes", handshakesReceived(s), g.want)
	})
}

func TestLegacyNeverFallsForward(t *testing.T) {
	t.Parallel()
	each(t, map[string]serverKind{"stdio": {false, true}, "http": {true, true}}, func(t *testing.T, k serverKind) {
		s := k.start(t, mcptest.Spec{})
		newHome(t, entry("s", s, "protocol: legacy")).run("mcp", "test", "s").want(1, "initialize")
		wantEqual(t, "probes", s.Count("server/discover"), 0)
	})
}

func TestAutoNeverProbesAnOldServer(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{OnUnknown: mcptest.Exit})
	newHome(t, entry("s", s)).connect(overStatelessStdio).call("mcp_s_echo", "").wantText()
	wantEqual(t, "handshakes", handshakesReceived(s), "[initialize]")
	wantEqual(t, "starts", s.Count(mcptest.Started), 1)
}

func TestAServerThatDislikesTheFirstHandshakeGetsTheOther(t *testing.T) {
	t.Parallel()
	reactions := map[string]mcptest.Reaction{"exit": mcptest.Exit, "silence": mcptest.Silence, "odd error": `"error":{"code":-32602,"message":"no"}`}
	each(t, serverKinds(), func(t *testing.T, k serverKind) {
		protocol := "stateless"
		if k.stateless {
			protocol = "auto"
		}
		each(t, reactions, func(t *testing.T, reaction mcptest.Reaction) {
			s := k.start(t, mcptest.Spec{OnUnknown: reaction, Tools: []string{"echo"}})
			c := newHome(t, entry("s", s, "protocol: "+protocol, "connect_timeout: 3")).connect(overStdio)
			c.awaitTools("mcp_s_echo")
			c.call("mcp_s_echo", "").wantText()
		})
	})
}

func TestTheEraIsRememberedAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := serverKind{stateless: true}.start(t, mcptest.Spec{OnUnknown: mcptest.Exit})
	c := newHome(t, entry("s", s)).connect(overStdio)
	c.call("mcp_s_echo", "").wantText()
	c.call("mcp_s_crash", "").wantFailure()
	c.call("mcp_s_echo", "").wantText()
	wantEqual(t, "handshakes", handshakesReceived(s), "[initialize server/discover server/discover]")
}

func TestEachSideSeesOnlyItsOwnEra(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, w clientMode, k serverKind) {
		s := k.start(t, mcptest.Spec{Prompts: []string{"p"}, Resources: []string{"doc://a"}})
		c := newHome(t, entry("s", s)).connect(w.declaring(`{"sampling":{}}`))
		echo := c.call("mcp_s_echo", "", `"_meta":{"traceparent":"00-1-2-01"}`)
		meta := value(echo.wantText()).at("_meta")
		wantEqual(t, "the client's own _meta", meta.str("traceparent"), "00-1-2-01")
		if k.stateless {
			wantEqual(t, "version", meta.str(reservedKey+"protocolVersion"), mcptest.Stateless)
			wantEqual(t, "capabilities", meta.at(reservedKey+"clientCapabilities"), `{"sampling":{}}`)
			wantEqual(t, "client", meta.str(reservedKey+"clientInfo", "name"), "talaria")
		} else {
			wantLacks(t, string(meta), reservedKey)
		}

		cacheable := []value{c.handshake, c.request("resources/read", `{"uri":"doc://a"}`).result()}
		for _, list := range []string{"tools", "prompts", "resources", "resources/templates"} {
			cacheable = append(cacheable, c.request(list+"/list", "").result())
		}
		for i, result := range append(cacheable, echo.result(), c.request("prompts/get", `{"name":"mcp_s_p"}`).result()) {
			if !w.stateless() {
				wantEqual(t, "stateless members", result.at("resultType")+result.at("ttlMs")+result.at("cacheScope")+result.at("_meta", reservedKey+"serverInfo"), "")
				continue
			}
			wantEqual(t, "resultType", result.str("resultType"), "complete")
			wantEqual(t, "server", result.str("_meta", reservedKey+"serverInfo", "name"), "talaria")
			hints, want := result.str("ttlMs")+" "+result.str("cacheScope"), "0 private"
			if i == 1 && k.stateless {
				want = "60000 public"
			} else if i >= len(cacheable) {
				want = " "
			}
			wantEqual(t, fmt.Sprint("cache hints of result ", i), hints, want)
		}
	})
}

func TestCacheHintsOfAReadAreMadeValid(t *testing.T) {
	t.Parallel()
	each(t, map[string][2]string{
		"negative": {`"ttlMs":-5,"cacheScope":"public"`, "0 private"},
		"text":     {`"ttlMs":"long"`, "0 private"},
		"scope":    {`"ttlMs":7,"cacheScope":"world"`, "7 private"},
	}, func(t *testing.T, c [2]string) {
		hints, want := c[0], c[1]
		s := serverKind{true, true}.start(t, mcptest.Spec{Resources: []string{"doc://a"}, On: map[string]mcptest.Reaction{
			"resources/read": mcptest.Reaction(`"result":{"contents":[],` + hints + `}`),
		}})
		result := newHome(t, entry("s", s)).connect(overStatelessStdio).request("resources/read", `{"uri":"doc://a"}`).result()
		wantEqual(t, "hints", result.str("ttlMs")+" "+result.str("cacheScope"), want)
	})
}

func TestAListThatIsNeverAnnouncedIsFetchedAgainOnceStale(t *testing.T) {
	t.Parallel()
	listing := func(name string, ttl int) mcptest.Spec {
		return mcptest.Spec{Versions: []string{mcptest.Stateless}, Capabilities: `{"tools":{}}`, On: map[string]mcptest.Reaction{
			"tools/list": mcptest.Reaction(fmt.Sprintf(`"result":{"tools":[{"name":%q,"inputSchema":{"type":"object"}}],"ttlMs":%d,"cacheScope":"public"}`, name, ttl)),
		}}
	}
	brief, lasting := mcptest.HTTP(t, listing("old", 50)), mcptest.HTTP(t, listing("old", 3_600_000))
	c := newHome(t, entry("brief", brief), entry("lasting", lasting)).connect(overStdio)
	c.awaitTools("mcp_brief_old", "mcp_lasting_old")
	brief.SetSpec(listing("new", 50))
	c.awaitTools("mcp_brief_new", "mcp_lasting_old")
	wantEqual(t, "fetches of a fresh list", lasting.Count("tools/list"), 1)
}

func TestOutputThatIsNoObjectIsWrappedForAnOldClient(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		s := serverKind{true, true}.start(t, mcptest.Spec{Tools: []string{`{"name":"result","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`}})
		c := newHome(t, entry("s", s)).connect(w)
		schema := c.tool("mcp_s_result").at("outputSchema")
		output := c.call("mcp_s_result", toJSON(obj{"raw": `{"content":[],"structuredContent":[1]}`})).result().at("structuredContent")
		if !w.stateless() {
			schema, output = schema.at("properties", "result"), output.at("result")
		}
		wantEqual(t, "schema", schema, `{"type":"array"}`)
		wantEqual(t, "output", output, "[1]")
	})
}

func TestAnUnknownResultTypeIsNotPassedOffAsComplete(t *testing.T) {
	t.Parallel()
	c := newHome(t, entry("s", serverKind{true, true}.start(t, mcptest.Spec{}))).connect(overStdio)
	c.call("mcp_s_result", toJSON(obj{"raw": `{"resultType":"hologram"}`})).wantFailure("hologram")
}

const mirroringTool = `{"name":"locate","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"},` +
	`"page":{"type":"object","properties":{"size":{"type":"integer","x-mcp-header":"Size"}}}}}}`

func inBase64(text string) string {
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
}

func TestHeadersAreWrittenForTheServersOwnNames(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		invalid := `{"name":"bad","inputSchema":{"type":"object","properties":{"n":{"type":"number","x-mcp-header":"N"}}}}`
		s := serverKind{true, true}.start(t, mcptest.Spec{Tools: []string{mirroringTool, invalid}})
		c := newHome(t, entry("s", s)).connect(w)
		c.wantTools("mcp_s_locate")
		c.mode.header = http.Header{"Mcp-Param-Region": {inBase64("Zürich")}, "Mcp-Param-Size": {"42"}}
		c.call("mcp_s_locate", `{"region":"Zürich","page":{"size":42}}`).wantText()
		c.mode.header = nil
		c.call("mcp_s_locate", `{"region":null}`).wantText()
		calls := s.Journal("tools/call")
		for name, want := range map[string]string{
			"Mcp-Protocol-Version": mcptest.Stateless, "Mcp-Method": "tools/call", "Mcp-Name": "locate",
			"Mcp-Param-Region": inBase64("Zürich"), "Mcp-Param-Size": "42", "Mcp-Session-Id": "",
		} {
			wantEqual(t, name, calls[0].Header.Get(name), want)
		}
		wantEqual(t, "headers for null", len(calls[1].Header.Values("Mcp-Param-Region")), 0)
	})
}
