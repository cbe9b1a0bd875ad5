package interop

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// An object is the open JSON of params and arguments.
type object = map[string]any

// A client is a real MCP client, whichever SDK or program it is.
type client interface {
	request(t *testing.T, method string, params object) (json.RawMessage, error)
}

// ask makes a request that must succeed.
func ask[Result any](t *testing.T, c client, method string, params object) Result {
	t.Helper()
	raw, err := c.request(t, method, params)
	if err != nil {
		t.Fatalf("%s %v: %v", method, params, err)
	}
	return decode[Result](t, raw)
}

func decode[Value any](t *testing.T, raw []byte) (value Value) {
	t.Helper()
	if err := json.Unmarshal(raw, &value); err != nil {
		t.Fatalf("%v in %s", err, raw)
	}
	return value
}

type named struct{ Name string }

func sortedNames(items []named) []string {
	var names []string
	for _, item := range items {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	return names
}

func toolNames(t *testing.T, c client) []string {
	t.Helper()
	return sortedNames(ask[struct{ Tools []named }](t, c, "tools/list", nil).Tools)
}

type toolResult struct {
	Content []struct{ Text string }
	IsError bool
}

func (r toolResult) text() string {
	var texts []string
	for _, block := range r.Content {
		texts = append(texts, block.Text)
	}
	return strings.Join(texts, "\n")
}

// call returns the text of a tool call that must succeed.
func call(t *testing.T, c client, tool string, arguments object) string {
	t.Helper()
	result := ask[toolResult](t, c, "tools/call", object{"name": tool, "arguments": arguments})
	if result.IsError {
		t.Fatalf("%s failed: %s", tool, result.text())
	}
	return result.text()
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func wantEqual[Value any](t *testing.T, what string, got, want Value) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
