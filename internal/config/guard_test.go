package config

import "testing"

func TestGuardSettings(t *testing.T) {
	cfg := load(t, `
talaria: {pin: hold, activity: {arguments: true}}
mcp_servers:
  a: {command: x}
  b: {command: x, scan: false, pin: Warn, approve: "delete_*", trust: untrusted}
  c: {command: x, scan: warn, pin: off, trust: full}
`, "")
	same(t, []Problem(nil), cfg.Problems)
	same(t, Activity{Enabled: true, Arguments: true, Reasons: true}, cfg.Activity)
	a, b, c := cfg.Server("a"), cfg.Server("b"), cfg.Server("c")
	same(t, []Guard{{ScanBlock, PinHold}, {ScanOff, PinWarn}, {ScanWarn, PinOff}}, []Guard{a.Guard, b.Guard, c.Guard})
	same(t, []bool{false, true, false}, []bool{a.Untrusted, b.Untrusted, c.Untrusted})
	same(t, patterns("delete_*"), b.Approve)
}
