package schema_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

var toolFiles = flag.String("tools", "testdata/tools.jsonl", "JSON Lines `files` of tool definitions, separated by commas")

// TestToolsPassOrAreWithheld takes each tool the way that it takes in a chat,
// through the registry and then the repair, and logs the counts.
func TestToolsPassOrAreWithheld(t *testing.T) {
	for file := range strings.SplitSeq(*toolFiles, ",") {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, dialect := range []schema.Dialect{schema.OpenAI, schema.Anthropic, schema.Gemini, schema.Local} {
			api := apiOf(dialect)
			var schemas, refusedBefore, passed int
			for line := range bytes.Lines(data) {
				var tool struct{ InputSchema json.RawMessage }
				if err := json.Unmarshal(line, &tool); err != nil {
					t.Fatal(err)
				} else if tool.InputSchema == nil || string(tool.InputSchema) == "null" {
					continue
				}
				schemas++
				if modeltest.CheckTool(api, "tool", tool.InputSchema) != nil {
					refusedBefore++
				}
				e := register(t, bytes.TrimSpace(line))
				if e.Hidden != "" {
					t.Logf("%s: withheld %s: %s", api, e.Item.Name, e.Hidden)
					continue
				}
				repaired, err := schema.Repair(dialect, e.Name, e.Definition(true).Get("inputSchema"))
				if err != nil {
					t.Logf("%s: withheld %s: %v", api, e.Item.Name, err)
				} else if err := modeltest.CheckTool(api, e.Name, repaired.JSON); err != nil {
					t.Errorf("%s refuses %v\n%s", api, err, repaired.JSON)
				} else {
					passed++
				}
			}
			t.Logf("%s, %s: %d schemas, %d refused as published, %d pass after repair", file, api, schemas, refusedBefore, passed)
			if passed == 0 {
				t.Errorf("no tool of %s reached %s", file, api)
			}
		}
	}
}

func register(t *testing.T, definition json.RawMessage) *registry.Entry {
	t.Helper()
	listing := &registry.Listing{}
	listing.Items[registry.Tool] = registry.ParseItems(registry.Tool, []json.RawMessage{definition})
	source := registry.Source{Config: &config.Server{Name: "s", ToolName: "mcp_{server}_{tool}"}, Listing: listing}
	entries := registry.Build([]registry.Source{source}, nil, registry.DefaultMaxName).All(registry.Tool)
	if len(entries) != 1 {
		t.Fatalf("the registry lost %.200s", definition)
	}
	return entries[0]
}
