package config

import (
	"strings"
	"testing"
)

func TestAMistakeInACallPolicyKeepsTheServerOff(t *testing.T) {
	inTool := func(keys string) string { return "overrides: {t: {" + keys + "}}" }
	inRule := func(keys string) string { return inTool("require: {v: {" + keys + "}}") }
	for keys, want := range map[string]string{
		"overrides: [t]":                             "must be a mapping",
		"overrides:":                                 "no settings",
		"overrides: {t: }":                           "no settings",
		"overides: {t: {name: x}}":                   "did you mean overrides",
		"overrides: {'a, b': {name: x}}":             "one tool's name",
		"overrides: {'a*': {name: x}}":               "glob",
		"overrides: {a: {name: x}, b: {name: x}}":    "same name",
		"t: {require: {v: {const: 1}}}":              "mis-indented",
		"require: {v: {const: 1}}":                   "under a tool's name",
		"overrides.t.name: x":                        "dots",
		inTool("requires: {v: {const: 1}}"):          "did you mean require",
		inTool("under: /a"):                          "unknown key",
		inTool("name: 'a b'"):                        "letters, digits",
		inTool("fixed: [a]"):                         "must be a mapping",
		inTool("fixed: {a: }"):                       "no value",
		inTool("fixed: {a: '${UNSET}'}"):             "not set",
		inTool("otherwise: ask"):                     "no require",
		inTool("require: {v: main}"):                 "must be a JSON Schema",
		inTool("require: {v: {}}, otherwise: allow"): "deny or ask",
		inTool("labels: [privat]"):                   "did you mean private",
		inRule("patern: a"):                          "did you mean pattern",
		inRule("format: uri"):                        "not a keyword",
		inRule("items: {undr: /a}"):                  "not a keyword",
		inRule("items: {under: /a}"):                 "only directly",
		inRule("type: str"):                          "type of JSON Schema",
		inRule("pattern: '(?!a)'"):                   "RE2",
		inRule("maximum: ten"):                       "not a valid",
		inRule("enum: []"):                           "no value",
		inRule("$ref: 'https://a.test/s'"):           "not a valid",
		inRule("under: notes"):                       "absolute",
		inRule("under: ~"):                           "empty",
		inRule("under: '/a/*'"):                      "glob",
		inRule("hosts: []"):                          "empty",
		inRule("hosts: ['https://a.test']"):          "without a scheme",
		inRule("hosts: ['*']"):                       "must be a host",
		inRule("hosts: a.test, under: /a"):           "both",
		"results: redact":                            "must be a mapping",
		"results: {secrets: true}":                   "redact",
		"results: {scan: deny}":                      "block",
		"results: {max_chars: 0}":                    "above 0",
		"results: {max_chars: 50k}":                  "above 0",
		"results: {maxchars: 5}":                     "did you mean max_chars",
		"result: {secrets: redact}":                  "did you mean results",
		"secrets: redact":                            "under a server's results",
		"max_chars: 5":                               "under a server's results",
		"labels: [secret]":                           "private, untrusted and outbound",
		"labels: {private: true}":                    "must be a list",
		"label: private":                             "did you mean labels",
		"env: {labels: private}":                     "mis-indented",
	} {
		cfg := load(t, "mcp_servers:\n  a:\n    command: x\n    "+keys+"\n  b: {command: x}\n", "")
		if off := cfg.Server("a").Off; off == nil || !strings.Contains(off.Reason, want) || cfg.Server("b").Off != nil {
			t.Errorf("%s: got %v, want only this server off, with %q", keys, off, want)
		}
	}
	for _, text := range []string{"results: {secrets: redact}\n", "talaria: {results: {secrets: redact}}\n", "labels: [private]\n"} {
		if load(t, text+"mcp_servers: {a: {command: x}}", "").Server("a").Off == nil {
			t.Errorf("%s is ignored", text)
		}
	}
}

func TestOtherUsesOfThePolicysWordsStayHarmless(t *testing.T) {
	for _, keys := range []string{"label: My files", "labels: {team: web}", "secrets: [db_password]", "env: {results: ten, MAX_CHARS: '5'}", "required: true"} {
		if off := load(t, "mcp_servers: {a: {command: x, "+keys+"}}", "").Server("a").Off; off != nil {
			t.Errorf("%s: got %v", keys, off)
		}
	}
}
