package search

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func tool(name, description, schema string) *registry.Entry {
	definition := wire.Object{}.WithText("name", name).WithText("description", description)
	if schema != "" {
		definition = definition.With("inputSchema", json.RawMessage(schema))
	}
	item := registry.ParseItems(registry.Tool, []json.RawMessage{definition.JSON()})[0]
	return &registry.Entry{Name: "mcp_s_" + name, Server: "s", Toolset: "mcp-s", Item: item}
}

func everyTool(*registry.Entry) bool { return true }

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"list_pull-requests.v2": "list pull requests v 2 v2",
		"getHTTPStatus, URLs":   "get http status gethttpstatus urls",
		"Ｃafé Привет":           "cafe привет",
		"查询天气api":               "查 询 查询 天 询天 气 天气 api",
		"ﾃﾞｰﾀ":                  "デ ー デー タ ータ",
		strings.Repeat("a", 65): "",
		"\xff _ ":               "",
	} {
		if got := strings.Join(slices.Collect(words(text)), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTheBestHitComesFirst(t *testing.T) {
	index := NewIndex([]*registry.Entry{
		tool("help", "Explains how to create things, and how to delete them", ""),
		tool("createPullRequest", "Propose changes on GitHub", ""),
		tool("delete_repository", "Remove it for good", ""),
		tool("turn_on", "Switch a lamp", ""),
		tool("turn_off", "Switch a lamp", ""),
		tool("route", "Plan a trip", `{"properties":{"mode":{"enum":["cycling"]},"via":{"description":"A waypoint"}}}`),
		tool("zh", "查询城市的天气预报", ""),
		tool("zh2", "今天的空气质量", ""),
		tool("ja", "ファイルを検索します", ""),
		tool("ko", "이메일을 보냅니다", ""),
	})
	for query, want := range map[string]string{
		"creating pull requests": "createPullRequest", "create_pull_request": "createPullRequest", "github": "createPullRequest",
		"deleted": "delete_repository", "repo": "delete_repository", "turn the lamp off": "turn_off", "lamp": "turn_on",
		"waypoints": "route", "cycle": "route", "北京天气怎么样": "zh", "ファイル検索": "ja", "이메일 전송": "ko",
		"erase": "delete_repository", "what's a trip to 'Lamp Switch'": "route", `"waypoint`: "route",
		"help": "help", " mcp_s_zh2 ": "zh2", "the of and": "", "zebra": "", "": "",
	} {
		got := ""
		if hits := index.Search(query, 1, everyTool); len(hits) > 0 {
			got = hits[0].Item.Name
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", query, got, want)
		}
	}
}

// prose generates random words with a Zipf distribution, as in real text, where a few words are
// very common.
type prose struct {
	vocabulary []string
	ranks      *rand.Zipf
}

func newProse() prose {
	r := rand.New(rand.NewPCG(1, 2))
	p := prose{vocabulary: make([]string, 20_000), ranks: rand.NewZipf(r, 1.1, 2, 20_000-1)}
	for i := range p.vocabulary {
		for range 2 + r.IntN(3) {
			p.vocabulary[i] += string([]byte{"bcdfglmnprst"[r.IntN(12)], "aeiou"[r.IntN(5)]})
		}
	}
	return p
}

func (p prose) words(n int, separator string) string {
	drawn := make([]string, n)
	for i := range drawn {
		drawn[i] = p.vocabulary[p.ranks.Uint64()]
	}
	return strings.Join(drawn, separator)
}

func (p prose) tools(n int) []*registry.Entry {
	tools := make([]*registry.Entry, n)
	for i := range tools {
		schema := fmt.Sprintf(`{"properties":{"a":{"description":%q},"b":{"description":%q}}}`, p.words(15, " "), p.words(15, " "))
		tools[i] = tool(p.words(3, "_"), p.words(40, " "), schema)
	}
	return tools
}

func TestLimitsAndFiltersOnlyCutTheRanking(t *testing.T) {
	p := newProse()
	index := NewIndex(p.tools(200))
	admits := func(e *registry.Entry) bool { return len(e.Name)%3 != 0 }
	for limit := range 30 {
		query := p.words(4, " ")
		want := slices.DeleteFunc(index.Search(query, 200, everyTool), func(e *registry.Entry) bool { return !admits(e) })
		if got := index.Search(query, limit, admits); !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Errorf("%q: the best %d are not the start of the whole ranking", query, limit)
		}
	}
}

func TestSignature(t *testing.T) {
	got := Signature(tool("find", "Find files.\n\x1bBy name.", `{"required":["path"],"properties":{
		"order":{"enum":["up","down"]},"path":{"type":"string"},"ids":{"type":"array","items":{"type":"integer"}},
		"depth":{"anyOf":[{"type":"integer"},{"type":"null"}]},"x\ny":{}}}`))
	const want = `mcp_s_find(path: string, order?: "up"|"down", ids?: integer[], depth?: integer, x y?: any) - Find files. \x1bBy name.`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, text := range []string{"word ", "字", "x"} {
		long := strings.Repeat(text, 500)
		got := Signature(tool(strings.Repeat("n", 58), long, fmt.Sprintf(`{"properties":{"a":{"enum":[%q]},%[1]q:{}}}`, long)))
		if len(got) > maxSignatureBytes || !utf8.ValidString(got) || !strings.Contains(got, "(a?: enum, ...)") || !strings.HasSuffix(got, "...") {
			t.Errorf("%d bytes: %s", len(got), got)
		}
	}
}

func BenchmarkSearch10000(b *testing.B) {
	p := newProse()
	index := NewIndex(p.tools(10_000))
	for b.Loop() {
		index.Search(p.words(20, " "), 5, everyTool)
	}
}

func BenchmarkIndex10000(b *testing.B) {
	tools := newProse().tools(10_000)
	for b.Loop() {
		NewIndex(tools)
	}
}
