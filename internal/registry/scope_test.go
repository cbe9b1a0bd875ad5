package registry

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestScopesAndPrivateTools(t *testing.T) {
	var builtins []*Entry
	for _, b := range []Builtin{
		{Name: "clock", Toolset: "time"},
		{Name: "read", Toolset: "chat", Private: true, Annotations: Annotations{ReadOnly: true}},
		{Name: "send", Toolset: "chat", Private: true},
	} {
		b.Description = "A tool for tests"
		e, err := NewBuiltin(b, func(context.Context, *Call, struct{}) (string, error) { return "", nil })
		if err != nil {
			t.Fatal(err)
		}
		builtins = append(builtins, e)
	}
	s := Build([]Source{server("s", "t")}, builtins, 0)

	// The scopes are written as they are stored with tokens.
	keys := map[string]bool{}
	for stored, want := range map[string]string{
		`{}`:                                     "",
		`{"private":true}`:                       "",
		`{"all":true}`:                           "clock mcp_s_t",
		`{"all":true,"private":true}`:            "clock read send mcp_s_t",
		`{"all":true,"toolsets":["chat"]}`:       "clock read send mcp_s_t",
		`{"toolsets":["chat"]}`:                  "read send",
		`{"toolsets":["chat"],"read_only":true}`: "read",
		`{"toolsets":["chat"],"tools":[{"toolset":"chat","glob":"se*"}]}`: "send",
		`{"all":true,"tools":[{"toolset":"chat","glob":"*"}]}`:            "clock mcp_s_t",
	} {
		t.Run(stored, func(t *testing.T) {
			var scope Scope
			if err := json.Unmarshal([]byte(stored), &scope); err != nil {
				t.Fatal(err)
			}
			expect(t, namesIn(s.List(Tool, scope, false)), want)
			for _, e := range s.All(Tool) {
				expect(t, s.Lookup(Tool, e.Name, scope) != nil, slices.Contains(strings.Fields(want), e.Name))
			}
			expect(t, keys[scope.Key()], false)
			keys[scope.Key()] = true
		})
	}
	expect(t, namesIn(s.List(Tool, LocalUser().Scope, false)), "clock read send mcp_s_t")
}
