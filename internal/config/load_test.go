package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func tryLoad(t *testing.T, yaml, dotenv string, environ ...string) (*Config, error) {
	t.Helper()
	home := Home{Dir: t.TempDir()}
	write(t, filepath.Join(home.Dir, "config.yaml"), strings.ReplaceAll(yaml, "<home>", home.Dir))
	write(t, filepath.Join(home.Dir, ".env"), dotenv)
	return Load(home, "", append(environ, "HOME=/home/u", "USERPROFILE=/home/u"))
}

func load(t *testing.T, yaml, dotenv string, environ ...string) *Config {
	t.Helper()
	c, err := tryLoad(t, yaml, dotenv, environ...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// oneServer makes a file whose server "a" has the given lines, from line 3 on.
func oneServer(lines string) string {
	return "mcp_servers:\n  a:\n    " + strings.ReplaceAll(lines, "\n", "\n    ") + "\n"
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Server{}, "Line"), cmpopts.IgnoreFields(Pattern{}, "Line")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func patterns(texts ...string) []Pattern {
	var all []Pattern
	for _, text := range texts {
		all = append(all, Pattern{Text: text})
	}
	return all
}

func TestMissingFileCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	home := filepath.Join(dir, "absent")
	c, err := Load(Home{Dir: home}, "", nil)
	if err != nil || c.Found || c.Server("a") != nil {
		t.Fatalf("got %+v, %v", c, err)
	}
	same(t, DefaultLimits(), c.Limits)
	same(t, 64<<20, c.Limits.MessageBytes)
	same(t, []string{filepath.Join(home, "config.yaml"), filepath.Join(home, ".env")}, c.Files())
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("created %v", made)
	}
}

func TestEmptyFiles(t *testing.T) {
	for _, text := range []string{"", "# later\n", "---\n", "mcp_servers:\n", "mcp_servers: {}\ntalaria:\n", "mcp_servers: []\n---\n"} {
		if c := load(t, text, ""); !c.Found || len(c.Servers)+len(c.Problems) > 0 {
			t.Errorf("%q: got %+v", text, c)
		}
	}
}

func TestUnusableFile(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := range 60 {
		fmt.Fprintf(&bomb, "a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for _, tt := range []struct{ yaml, want string }{
		{"mcp_servers:\n  a:\n\tcommand: x\n", ":3: not valid YAML: found character that cannot start any token; indent with spaces"},
		{oneServer("command: x\ntools:\n  exclude: *hunter2"), ":5: not valid YAML: an alias has no anchor; put quotes"},
		{oneServer(`command: "C:\Users\x"`), "single quotes"},
		{oneServer("args: [-y, @scope/x]"), ":3: not valid YAML: found character that cannot start any token; put quotes"},
		{oneServer("args: [${X}]"), "put quotes around ${VAR}"},
		{"a: 1\nb: \x01\n", ":2: not valid YAML: control characters"},
		{"a\x00:\x00 \x001\x00\n\x00", ":1: this line has NUL bytes, so it may be UTF-16 without a byte order mark"},
		{oneServer("command: x") + "\u00a0\u00a0\u00a0\u00a0enabled: false", ":4: this line is indented with no-break"},
		{oneServer("command:\u00a0x\nargs: []"), ":3: not valid YAML: mapping values are not allowed in this context; this line has a no-break"},
		{"```yaml\na: 1\n```\n", "remove the ``` lines"},
		{"- a\n", ":1: the file must be a mapping"},
		{"a: 1\n---\nb: 2\n", ":2: a second YAML document"},
		{"a: &a\n  b: *a\n", ":2: an alias refers to the value that contains it"},
		{"a:\n  <<: 3\n", ":2: << needs a mapping"},
		{bomb.String(), "aliases written out"},
		{strings.Repeat("#", maxFileBytes+1), "larger than 4 MiB; shorten it"},
		{"other: [" + strings.Repeat("1,", maxExpandedBytes/nodeOverhead) + "1]", "too many keys and values"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			_, err := tryLoad(t, tt.yaml, "")
			if _, ok := errors.AsType[Problem](err); !ok || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
	if _, err := Load(Home{Dir: t.TempDir()}, t.TempDir(), nil); err == nil {
		t.Error("a folder was read as the config file")
	}
}

func TestDefaults(t *testing.T) {
	c := load(t, oneServer("command: x"), "")
	same(t, &Server{
		Name:       "a",
		Connection: Connection{Transport: Stdio, Protocol: ProtocolAuto, Command: "x", Sampling: true, Elicitation: true},
		Tools:      Tools{Resources: true, Prompts: true},
		Timeout:    2 * time.Minute, ConnectTimeout: time.Minute, Keepalive: 3 * time.Minute, ElicitationTimeout: 5 * time.Minute,
		ToolName: "mcp_{server}_{tool}", Breaker: Breaker{3, time.Minute}, Guard: Guard{ScanBlock, PinWarn}, Sampling: Sampling{MaxTokens: 4096, PerMinute: 10, ToolRounds: 5},
	}, c.Server("a"))
	same(t, "mcp-a", c.Server("a").Toolset())
}

func TestEveryKey(t *testing.T) {
	c := load(t, `
timeouts: {mcp: {tool_call: 45}}
mcp_servers:
  local:
    command: " ~/bin/x "
    args: [007, 1.10, yes, ~]
    env: {PORT: 0x1F, EMPTY: }
    cwd: "~"
    transport: stdio
    protocol: Handshake
    timeout: 1.5
    connect_timeout: "7"
    keepalive_interval: 9
    idle_timeout_seconds: 11
    lifecycle: {idle_timeout_seconds: 99, max_lifetime_seconds: 12}
    lazy: 1
    supports_parallel_tool_calls: " Yes "
    roots: on
    sampling: {enabled: "false"}
    elicitation: {enabled: no, timeout: 13}
    tool_name: "{tool}"
    allow_tool_override: true
    breaker: {failures: 8}
    tools: {exclude: "drop_*", resources: 0, prompts: OFF}
    trust: full
    scan: off
  remote:
    url: https://docs.test/mcp
    transport: SSE
    protocol: 2026-07-28
    headers: {x-team: 12}
    identity_header: {name: x-who, value_from: profile}
    ssl_verify: ca.pem
    client_cert: [c.pem, k.pem, open-sesame-1]
    skip_preflight: true
    strict_redirect_headers: true
    sampling: false
talaria:
  tool_name: mcp__{server}__{tool}
  breaker: {failures: 5, cooldown_seconds: 6}
  http: {allowed_hosts: gw.test, allowed_origins: ["https://app.test"]}
  limits: {message_bytes: 1_000, list_pages: 2, list_items: 3, queued_calls: 4, sessions: 5,
    session_idle_seconds: 6, first_list_seconds: 0, drain_seconds: 8}
`, "")
	const s = time.Second
	same(t, []Problem{}, c.Problems)
	same(t, []*Server{{
		Name: "local",
		Connection: Connection{
			Transport: Stdio, Protocol: ProtocolLegacy, Command: filepath.FromSlash("/home/u/bin/x"), Args: []string{"007", "1.10", "yes", "~"},
			Env: map[string]string{"PORT": "0x1F", "EMPTY": ""}, Dir: filepath.FromSlash("/home/u"), Roots: true,
		},
		Tools:   Tools{Exclude: patterns("drop_*")},
		Timeout: 3 * s / 2, ConnectTimeout: 7 * s, Keepalive: 9 * s, IdleTimeout: 11 * s, MaxLifetime: 12 * s, ElicitationTimeout: 13 * s,
		Lazy: true, Parallel: true, ToolName: "{tool}", AllowToolOverride: true, Breaker: Breaker{8, 6 * s}, Guard: Guard{ScanOff, PinWarn}, Sampling: Sampling{Configured: true, MaxTokens: 4096, PerMinute: 10, ToolRounds: 5},
	}, {
		Name: "remote",
		Connection: Connection{
			Transport: SSE, Protocol: ProtocolStateless, URL: "https://docs.test/mcp", Headers: map[string]string{"X-Team": "12", "X-Who": "default"},
			TLS: TLS{CAFile: "ca.pem", CertFile: "c.pem", KeyFile: "k.pem", Passphrase: "open-sesame-1"}, Elicitation: true,
		},
		Tools:   Tools{Resources: true, Prompts: true},
		Timeout: 45 * s, ConnectTimeout: 60 * s, Keepalive: 180 * s, ElicitationTimeout: 300 * s,
		ToolName: "mcp__{server}__{tool}", Breaker: Breaker{5, 6 * s}, Guard: Guard{ScanBlock, PinWarn}, Sampling: Sampling{Configured: true, MaxTokens: 4096, PerMinute: 10, ToolRounds: 5},
	}}, c.Servers)
	same(t, HTTP{AllowedHosts: []string{"gw.test"}, AllowedOrigins: []string{"https://app.test"}}, c.HTTP)
	same(t, Limits{1000, 2, 3, 4, 256, 0, 60 * s, 3600 * s, 300 * s, 5, 6 * s, 256, 1800 * s, 0, 8 * s, 86400 * s, 0, 0, 16_000, DefaultLimits().Script}, c.Limits)
}

func TestToolsBlock(t *testing.T) {
	for _, tt := range []struct {
		yaml string
		want Tools
	}{
		{"", Tools{Resources: true, Prompts: true}},
		{"include:", Tools{Resources: true, Prompts: true}},
		{"include: [open, find-page.v2]", Tools{true, patterns("open", "find-page.v2"), nil, true, true, 0}},
		{"include: open", Tools{true, patterns("open"), nil, true, true, 0}},
		{"exclude: [wipe, 404]", Tools{false, nil, patterns("wipe", "404"), true, true, 0}},
		{"include: [open]\n  exclude: [open, wipe]", Tools{true, patterns("open"), patterns("open", "wipe"), true, true, 0}},
		{"resources: false", Tools{Prompts: true}},
		{"prompts: false", Tools{Resources: true}},
		{"include: []\n  resources: true\n  prompts: false", Tools{HasInclude: true, Resources: true, EmptyIncludeLine: 5}},
		{"include:  # only these\n    - \"open\"\n  # exclude:\n  #  - wipe\n  resources: false\n  prompts: false", Tools{HasInclude: true, Include: patterns("open")}},
	} {
		t.Run(tt.yaml, func(t *testing.T) {
			srv := load(t, oneServer("command: x\ntools:\n  "+tt.yaml), "").Server("a")
			same(t, (*Off)(nil), srv.Off)
			same(t, tt.want, srv.Tools)
		})
	}
	same(t, 7, load(t, oneServer("command: x\ntools:\n  exclude:\n  - one\n  - two"), "").Server("a").Tools.Exclude[1].Line)
}

func TestConnectionForms(t *testing.T) {
	local := func(args ...string) Connection { return Connection{Transport: Stdio, Command: "x", Args: args} }
	remote := func(headers map[string]string, tls TLS) Connection {
		return Connection{Transport: HTTPStream, URL: "http://h.test", Headers: headers, TLS: tls}
	}
	const url = "url: http://h.test\n"
	for yaml, want := range map[string]Connection{
		`command: x` + "\n" + `args: -y "two words" C:\dir --k='a b' ${SPACED}`: local("-y", "two words", `C:\dir`, "--k=a b", "p q"),
		`command: x` + "\n" + `args: "['-y', 2]"`:                               local("-y", "2"),
		"command: x\nurl: ''\nheaders: {}":                                      local(),
		url + "command: x\nargs: []\nenv: {}":                                   remote(nil, TLS{}),
		url + "transport: streamable-http\nssl_verify: no":                      remote(nil, TLS{SkipVerify: true}),
		url + "client_cert: both.pem":                                           remote(nil, TLS{CertFile: "both.pem"}),
		url + "client_cert: c\nclient_key: k":                                   remote(nil, TLS{CertFile: "c", KeyFile: "k"}),
		url + "client_cert: [c, k]":                                             remote(nil, TLS{CertFile: "c", KeyFile: "k"}),
		url + "headers: {authorization: Bearer abc}":                            remote(map[string]string{"Authorization": "Bearer abc"}, TLS{}),
		url + "identity_header: {name: X-Id, value: me}":                        remote(map[string]string{"X-Id": "me"}, TLS{}),
		url + "identity_header: {name: X-Id, value: me}\nheaders: {x-id: you}":  remote(map[string]string{"X-Id": "you"}, TLS{}),
	} {
		want.Protocol, want.Sampling, want.Elicitation = ProtocolAuto, true, true
		srv := load(t, oneServer(yaml), "", "SPACED=p q").Server("a")
		if srv.Off != nil || !srv.Connection.Equal(want) {
			t.Errorf("%s:\n got %+v, off: %v\nwant %+v", yaml, srv.Connection, srv.Off, want)
		}
	}
}

func TestVariantsReadLikeTheCleanFile(t *testing.T) {
	const clean = `mcp_servers:
  wiki:
    command: café
    args: ["--port", "80"]
    env:
      KEY: "${KEY}"
    timeout: 30
    tools:
      exclude: [wipe]
      prompts: false
`
	const dotenv = "KEY=\"a\nb\"\n"
	want := load(t, clean, dotenv)
	same(t, "a\nb", want.Server("wiki").Connection.Env["KEY"])
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		}
	}
	variants := map[string][2]string{
		"JSON":    {`{"mcp_servers": {"wiki": {"command": "café", "args": ["--port", 80], "env": {"KEY": "${KEY}"}, "timeout": "30", "tools": {"exclude": "wipe", "prompts": "no"}}}}`, dotenv},
		"markers": {"---\n" + clean + "...\n", dotenv},
		"anchors": {`
x-slow: &slow {timeout: 30, command: other}
x-slower: &slower {timeout: 99, env: {KEY: "${env:KEY}"}}
tools: &safe {exclude: [wipe], prompts: 0}
mcp_servers:
  wiki:
    command: café
    <<: [*slow, *slower]
    args: --port 80
    tools: *safe
`, dotenv},
	}
	for name, change := range map[string]func(string) string{
		"BOM":             func(text string) string { return "\uFEFF" + text },
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"no last newline": strings.TrimSpace,
		"Latin-1 comment": func(text string) string { return "# caf\xe9\n" + text },
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
	} {
		variants[name] = [2]string{change(clean), change(dotenv)}
	}
	for name, files := range variants {
		t.Run(name, func(t *testing.T) {
			got := load(t, files[0], files[1])
			same(t, want.Servers, got.Servers)
			same(t, []Problem{}, got.Problems)
		})
	}
}

func TestFullHermesConfigIsQuiet(t *testing.T) {
	c := load(t, `
_config_version: 17
model: {default: some/model, provider: auto, base_url: "${UNSET}"}
providers: {local: {base_url: "http://localhost:1", api_key: "${UNSET}"}}
toolsets: [hermes-cli]
agent: {max_turns: 90, disabled_toolsets: [browser], enabled_toolsets: [a]}
terminal: {backend: local, cwd: ., timeout: 180}
tools: {tool_search: {enabled: auto}}
tool_budget: {mcp_result_size_chars: 50000}
mcp: {auto_reload_on_config_change: true}
mcp_discovery_timeout: 1.5
auxiliary: {mcp: {timeout: 30}}
plugins: {enabled: [x], entries: {x: {allow_tool_override: true}}}
approvals: {mode: manual}
platform_toolsets: {cli: [hermes-cli], telegram: [web]}
display: {skin: a, skin: b}
mcp_servers:
  a: {command: x}
  tools: {command: y}
  env: {command: z}
stt: {enabled: true, command: whisper}
`, "")
	same(t, []Problem{}, c.Problems)
	same(t, "on on on", states(c))
}

func TestVariables(t *testing.T) {
	wd, _ := os.Getwd()
	for typed, want := range map[string]string{
		"${BOTH} ${env:SHELL_ONLY} ${ BOTH }": "file shell file",
		"${NONE:-a:b} ${EMPTY:-c} ${BOTH:-d}": "a:b c file",
		"<${NONE:-}> $BOTH ${}":               "<> $BOTH ${}",
		"${TWICE}":                            "${BOTH}",
		"${userHome}${/}${pathSeparator}":     "/home/u" + strings.Repeat(string(filepath.Separator), 2),
		"${workspaceFolder}":                  wd,
		"${workspaceFolderBasename}":          "config",
		"${NONE} ${BOTH}":                     "${NONE} file",
	} {
		c := load(t, oneServer(fmt.Sprintf("command: x\nargs: [%q]", typed)), "BOTH=file\nEMPTY=\n", "BOTH=shell", "SHELL_ONLY=shell", "TWICE=${BOTH}")
		same(t, []string{want}, c.Server("a").Connection.Args)
		same(t, "on", states(c))
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(oneServer("command: x\nargs: \"['a']\"\ntools: {exclude: [a], exlude: b}"), "A='b'\nB=\"${A}\n\"")
	f.Add("b: &b {url: 'http://u:p@h/?key=${A}', headers: {A: b}}\nmcp_servers: {a: {<<: *b}, tools: {include: []}}\ntalaria: {http: {oidc: 1}, scan: block}", "export A=b # c")
	f.Add("agent: {disabled_toolsets: [a]}\nplatform_toolsets: {cli: [b]}\nmcp_servers: {a: {command: talaria, args: [serve, --home]}, b: }", "A")
	f.Fuzz(func(t *testing.T, yaml, dotenv string) {
		c, err := tryLoad(t, yaml, dotenv)
		if err != nil {
			if p, ok := errors.AsType[Problem](err); !ok || p.File == "" {
				t.Fatalf("error without a place: %v", err)
			}
			return
		}
		failed := false
		for _, p := range c.Problems {
			failed = failed || p.Severity == Error
			if p.Line < 1 || p.Message == "" || strings.ContainsAny(p.String(), "\n\r\x1b") {
				t.Errorf("malformed problem %#v", p)
			}
			if srv := c.Server(p.Server); p.Severity == Error && p.Server != "" && srv.Off == nil {
				t.Errorf("server is on despite %v", p)
			}
		}
		for _, srv := range c.Servers {
			if srv.Off == nil && (srv.Connection.Command+srv.Connection.URL == "" || srv.Timeout <= 0) {
				t.Errorf("unusable server is on: %+v", srv)
			}
			if srv.Off != nil && srv.Off.Kind == OffInvalid && !failed {
				t.Errorf("server is off without an error: %v", srv.Off)
			}
		}
	})
}
