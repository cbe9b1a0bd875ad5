//go:build !windows

package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSandbox(t *testing.T) {
	for line, want := range map[string]string{
		"sandbox: true":             "{true [] [] false []}",
		"sandbox: {}":               "{true [] [] false []}",
		"sandbox: false":            "{false [] [] false []}",
		"sandbox: {network: none}":  "{true [] [] false []}",
		"sandbox: {network: All}":   "{true [] [] true []}",
		`sandbox: '{"read": "/a"}'`: "{true [/a] [] false []}",
		`sandbox: {read: /a/, write: [/b, /c], network: [A.test, "*.b.test:8443"]}`: "{true [/a] [/b /c] false [a.test *.b.test:8443]}",
	} {
		c := load(t, oneServer("command: x\n"+line), "")
		same(t, want, grantsOf(c.Servers[0].Connection.Sandbox))
		same(t, "on", states(c))
	}
}

func TestAMistakeInASandboxKeepsItsServerOff(t *testing.T) {
	for _, line := range []string{
		"sandbox:", "sandbx: yes", "sandbox: strict", "sandbox: [/a]", "sandbox: ${UNSET}", "sandbox: {raed: [/a]}", "sandbox: {read: notes}",
		"sandbox: {read: [/a/*]}", "sandbox: {write: }", "sandbox: {network: true}", "sandbox: {network: [all, a.test]}",
		"sandbox: {network: https://a.test}", "sandbox: true\nnetwork: none", "lifecycle: {sandbox: true}", "env: {sandbox: true}",
		"url: https://a.test\nsandbox: true",
	} {
		if c := load(t, oneServer("command: x\n"+line), ""); states(c) != "invalid" {
			t.Errorf("%s: the server is %s", line, states(c))
		}
	}
}

func TestASandboxIsPartOfTheConnectionOnlyIfItIsSet(t *testing.T) {
	plain := load(t, oneServer("command: x\nsandbox: false"), "").Servers[0].Connection
	confined := load(t, oneServer("command: x\nsandbox: true"), "").Servers[0].Connection
	for connection, want := range map[*Connection]bool{&plain: false, &confined: true} {
		encoded, _ := json.Marshal(connection)
		same(t, want, strings.Contains(string(encoded), "Sandbox"))
	}
	same(t, false, plain.Equal(confined))
}

func TestAProjectCanOnlyNarrowASandbox(t *testing.T) {
	const general = "mcp_servers:\n  a: {command: x, sandbox: {write: /w}}\n  b: {command: y}\n"
	for entries, want := range map[string]string{
		`{a: {sandbox: {read: /w/x}}, b: {sandbox: {write: "${workspaceFolder}"}}}`: "on on {true [/w/x] [] false []} {true [] [SHOP] false []}",
		"{a: {sandbox: false}, b: {sandbox: false}}":                                "invalid on {true [] [/w] false []} {false [] [] false []}",
		"{a: {sandbox: {network: all}}, b: {sandbx: true}}":                         "invalid invalid {true [] [/w] false []} {false [] [] false []}",
		"{a: {approve: x}}": "on on {true [] [/w] false []} {false [] [] false []}",
	} {
		h := newProjectHome(t, "")
		h.configure(general, "~/shop: {mcp_servers: "+entries+"}")
		c := h.in("shop")
		got := fmt.Sprintf("%s %v %v", states(c), grantsOf(c.Servers[0].Connection.Sandbox), grantsOf(c.Servers[1].Connection.Sandbox))
		same(t, want, strings.ReplaceAll(got, h.path("shop"), "SHOP"))
		same(t, false, c.GeneralServer("b").Connection.Sandbox.On)
	}

	h := newProjectHome(t, "")
	h.configure(general, "~/shop: {mcp_servers: {a: {command: z}}}")
	same(t, true, strings.Contains(fmt.Sprint(h.in("shop").Problems), "lacks its sandbox"))
	same(t, true, strings.Contains(fmt.Sprint(h.in("").HermesNotes()), "sandbox does not bind Hermes"))
}

func TestTheAdministratorsSandboxReplacesTheUsers(t *testing.T) {
	for layer, want := range map[string]string{
		"true": "{true [] [] false []}", "{}": "{true [] [] false []}", "{read: /a}": "{true [/a] [] false []}",
	} {
		for _, own := range []string{"false", "{write: /w, network: all}", `'{"write": "/w"}'`} {
			c := loadWithLayer(t, "mcp_servers: {s: {command: x, sandbox: "+own+"}}", "mcp_servers: {s: {sandbox: "+layer+"}}")
			same(t, want, grantsOf(c.Servers[0].Connection.Sandbox))
		}
	}
}

func TestSandboxWithin(t *testing.T) {
	read := func(block string) Sandbox {
		return load(t, oneServer("command: x\nsandbox: "+block), "").Servers[0].Connection.Sandbox
	}
	general := read(`{read: /r, write: /w, network: ["*.a.test", b.test:8443]}`)
	for block, want := range map[string]bool{
		"true": true, "{read: [/r/x, /w]}": true, "{write: /w/x}": true, `{network: [x.a.test, "*.x.a.test:443", b.test:8443]}`: true,
		"false": false, "{write: /r}": false, "{read: /rr}": false, "{network: all}": false, "{network: a.test}": false, "{network: b.test}": false,
	} {
		if got := read(block).Within(general); got != want {
			t.Errorf("%s: got %t", block, got)
		}
	}
}

// grantsOf returns the fields of a sandbox that its own entry sets.
func grantsOf(s Sandbox) string {
	return fmt.Sprintf("{%t %v %v %t %v}", s.On, s.Read, s.Write, s.AllHosts, s.Hosts)
}
