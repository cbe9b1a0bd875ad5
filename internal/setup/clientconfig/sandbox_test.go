//go:build !windows

package clientconfig

import (
	"strings"
	"testing"
)

func TestVSCodesSandboxIsCarriedOverOrItsServerIsOff(t *testing.T) {
	const own = `"filesystem": {"allowWrite": ["${workspaceFolder}", "out/**", "/tmp/*.log"]}, "network": {"allowedDomains": ["*.a.test", "*"]}`
	const carried = "sandbox=read none; write PROJECT, PROJECT/out; network *.a.test"
	for _, tt := range []struct {
		own, shared string
		off         bool
	}{
		{own, ``, false},
		{own, `"filesystem": {"denyRead": ["${userHome}/.ssh"], "allowWrite": ["/"]}, "network": {"deniedDomains": ["b.test"], "allowedDomains": ["c.test"]}`, false},
		{own, `"filesystem": {"denyRead": ["**/.env"]}`, true},
		{own, `"filesystem": {"denyWrite": ["~"]}`, true},
		{own, `"filesystem": {"denyRead": ["/etc/passwd"]}`, true},
		{own, `"network": {"deniedDomains": ["x.a.test"]}`, true},
		{own, `"network": {"deniedDomains": ["*"]}`, true},
		{own + `, "process": {"deny": ["git"]}`, ``, true},
	} {
		text := `{"servers": {"s": {"command": "run", "sandboxEnabled": true, "sandbox": {` + tt.own + `}}}, "sandbox": {` + tt.shared + `}}`
		got := newMachine(t).readOne(t, VSCode, "app/.vscode/mcp.json", text)
		if !strings.Contains(got, carried) || strings.Contains(got, "off=true") != tt.off {
			t.Errorf("%s gives %s", text, got)
		}
	}
	text := `{"servers": {"s": {"command": "run", "sandboxEnabled": true, "sandbox": {"filesystem": {"allowWrite": ["/${cmd:x}"]}}}}}`
	if got := newMachine(t).readOne(t, VSCode, "app/.vscode/mcp.json", text); got != "s: unusable" {
		t.Errorf("got %s", got)
	}
}
