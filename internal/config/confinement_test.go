package config

import "testing"

func TestAKeyThatAsksForConfinementKeepsItsServerOff(t *testing.T) {
	for _, line := range []string{
		"allow_paths: [/tmp]", "allow_paths: []", "allowedPaths: /tmp", "alow_path: [/tmp]", "allowed-directories: [/tmp]", "deny_paths: [/etc]",
		"network: false", "netwerk: none", "allowHosts: [h.test]", "allowed_domains: [h.test]", "permissions: {}", "container: alpine",
		"sandboxEnabled: true", "no_network: true", "path_allowlist: [/tmp]",
		"roots: [/tmp]", "security: {allow_paths: [/tmp]}", `security: '{"network": false}'`, "lifecycle: {container: true}",
	} {
		c := load(t, oneServer("command: x\n"+line), "")
		wantProblem(t, c, "error 4 asks to confine the server")
		if states(c) != "invalid" {
			t.Errorf("%s: the server is %s", line, states(c))
		}
	}
}

func TestHarmlessUnknownKeysLeaveAServerOn(t *testing.T) {
	for _, line := range []string{
		"sandbox: false", "sandbox: off", "readonly: false", "network: true", "deny_paths: []", "container: no", "allowed_tools: []",
		"description: sandbox", "maintainer: me", "mail: me", "directory: /tmp", "root: /tmp", "host: h.test", "network_timeout: 3", "no_proxy: h.test",
		"metadata: {network: testnet}", "env: {ALLOWED_PATHS: /tmp}", "notes: x", "profiles: [a]", "config: {a: 1}",
	} {
		if c := load(t, oneServer("command: x\n"+line), ""); states(c) != "on" {
			t.Errorf("%s: %v", line, c.Problems)
		}
	}
}

func TestMisplacedConfinement(t *testing.T) {
	for more, want := range map[string]string{
		"  allow_paths: [/tmp]\n":                  "on invalid",
		"  sandbox: {read: [/tmp]}\n":              "on invalid",
		"sandbox: true\n":                          "on invalid",
		"talaria: {sandbox: true}\n":               "invalid invalid",
		"  docker: {command: z}\n":                 "on on on",
		"network: {a: 1}\ncommand_allowlist: []\n": "on on",
	} {
		if got := states(load(t, twoServers+more, "")); got != want {
			t.Errorf("%q: got %s, want %s", more, got, want)
		}
	}
	same(t, "invalid", states(load(t, oneServer("command: x\nreadOnly: true"), "")))
}
