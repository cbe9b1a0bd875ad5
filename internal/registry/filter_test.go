package registry

import (
	"fmt"
	"strings"
	"testing"
)

func TestFilters(t *testing.T) {
	git := func() Source { return server("git", "log", "get-file", "get_tree", "git_gc") }
	long := strings.Repeat("x", 70)
	tests := []struct {
		name            string
		source          Source
		offered, notice string
	}{
		{"none", git(), "log get-file get_tree git_gc", ""},
		{"include", git().including("get*", "log"), "log get-file get_tree", ""},
		{"exclude", git().excluding("get?[ft]*"), "log git_gc", ""},
		{"include wins", git().including("log").excluding("log"), "log", ""},
		{"empty include", git().including(), "", "hides all 4 of its tools"},
		{"case matters", git().including("LOG"), "", `entry "LOG" matches no tool`},
		{"typo", git().excluding("log", "get_tre"), "get-file get_tree git_gc", `WARN git:2 tools.exclude entry "get_tre" matches no tool; did you mean "get_tree"?`},
		{"include takes no exposed name", git().including("mcp_git_log"), "", `own names: did you mean "log"?`},
		{"exposed name", git().excluding("mcp_git_get_file"), "log get_tree git_gc", `write "get-file"`},
		{"sanitised name", git().excluding("get_file"), "log get_tree git_gc", `write "get-file"`},
		{"exposed glob", git().excluding("mcp_git_get_*"), "log git_gc", `write "get_tree"`},
		{"exposed glob without its start", git().excluding("*_git_get_*"), "log git_gc", `write "get_tree"`},
		{"sanitised glob", git().excluding("get_*"), "log git_gc", `write "get-file"`},
		{"shortened name", server("git", long).excluding(shorten("mcp_git_"+long, 64)), "", "own names"},
		{"suffixed name", server("git", "a-b", "a_b").excluding(hashedName("mcp_git_a_b", "git", "a-b", 64)), "a_b", "own names"},
		{"an original name is taken at its word", server("git", "a-b", "a_b").excluding("a_b"), "a-b", ""},
		{"a glob that fits the prefix", git().excluding("*git*"), "log get-file get_tree", ""},
		{"a glob that fits the prefix's end", git().excluding("*_g*"), "log get-file get_tree", ""},
		{"wrapper", server("git").with(Prompt).excluding("mcp_git_get_prompt"), "list_prompts get_prompt", "switched by tools.prompts"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := build(tt.source)
			var offered []string
			for _, e := range s.All(Tool) {
				if callable := s.Lookup(Tool, e.Name, everything()) == e; callable != (e.Hidden == "") {
					t.Errorf("%s is hidden for %q, and callable is %t", e.Name, e.Hidden, callable)
				} else if callable {
					offered = append(offered, e.Item.Name)
				}
			}
			expect(t, strings.Join(offered, " "), tt.offered)
			expectNotice(t, s, tt.notice)
		})
	}
}

func TestAGlobNeverHidesAToolForItsHash(t *testing.T) {
	var tools []string
	for i := range 200 {
		tools = append(tools, fmt.Sprint("tool", i))
	}
	expect(t, len(routes(build(server("s", tools...).excluding("*db*", "*e")), Tool)), len(tools))
}
