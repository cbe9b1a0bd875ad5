package registry

import "testing"

func TestHandoversNameEachNameThatLeadsToAnotherTool(t *testing.T) {
	files := func(name string) Source { return server(name, "read", "write").named("{tool}") }
	const writePasses = "the name write passes from a:write to b:write"
	for name, test := range map[string]struct {
		before, after []Source
		want          []string
	}{
		"a tool goes off": {[]Source{files("a"), files("b")}, []Source{files("a").excluding("write"), files("b")}, []string{writePasses}},
		"a tool comes on": {
			[]Source{files("b").excluding("write"), files("a")}, []Source{files("b"), files("a")}, []string{writePasses},
		},
		"a server goes off": {
			[]Source{files("a"), files("b")}, []Source{files("b")}, []string{"the name read passes from a:read to b:read", writePasses},
		},
		"an overriding server comes on": {
			[]Source{files("a")}, []Source{files("a"), files("b").overriding().excluding("read")}, []string{writePasses},
		},
		"the other server has not listed": {
			[]Source{files("a"), files("b").unlisted()}, []Source{files("a").excluding("write"), files("b").unlisted()},
			[]string{"the name write may pass from a:write to the server b, whose tools are not known yet"},
		},
		"within a server": {
			[]Source{server("a", "x_y", "x-y")}, []Source{server("a", "x_y", "x-y").including("x-y")},
			[]string{"the name mcp_a_x_y passes from a:x_y to a:x-y"},
		},
		"the tool with the hashed name goes off": {
			before: []Source{files("a"), files("b"), files("c").unlisted()},
			after:  []Source{files("a"), files("b").excluding("write"), files("c").unlisted()},
		},
		"the other tool is off": {
			before: []Source{files("a"), files("b").excluding("write")},
			after:  []Source{files("a").excluding("write"), files("b").excluding("write")},
		},
		"the names have prefixes": {
			before: []Source{server("a", "write"), server("b", "write"), server("c").unlisted()},
			after:  []Source{server("b", "write"), server("c").unlisted()},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, h := range Handovers(build(test.before...), build(test.after...)) {
				got = append(got, h.String())
			}
			expect(t, got, test.want)
		})
	}
}
