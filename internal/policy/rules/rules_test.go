package rules

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const toolSchema = `{"type":"object","properties":{"v":{},"text":{"type":"string"},"repo_name":{"type":"string"},"limit":{"type":"integer"},"url":{},"URL":{}}}`

// policyOf returns the policy of a tool whose server has the given keys, in YAML's flow style.
func policyOf(t testing.TB, serverKeys string) *registry.Policy {
	t.Helper()
	home := config.Home{Dir: t.TempDir()}
	if err := os.WriteFile(home.ConfigPath(), []byte("mcp_servers: {a: {"+serverKeys+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(home, "", []string{"LIMIT=5"})
	if err != nil || cfg.Servers[0].Off != nil {
		t.Fatalf("loading %s: %v, %v", serverKeys, err, cfg.Problems)
	}
	listing := &registry.Listing{}
	listing.Items[registry.Tool] = registry.ParseItems(registry.Tool, []json.RawMessage{[]byte(`{"name":"t","inputSchema":` + toolSchema + `}`)})
	return registry.Build([]registry.Source{{Config: cfg.Servers[0], Listing: listing}}, nil, 0).All(registry.Tool)[0].Policy
}

func override(keys string) string { return "command: x, overrides: {t: {" + keys + "}}" }

// wantVerdicts checks each call's arguments. An empty text means that the call must pass, and any other must
// be in the reason for its denial.
func wantVerdicts(t *testing.T, p *registry.Policy, calls map[string]string) {
	t.Helper()
	for arguments, want := range calls {
		v := Check(p, []byte(arguments))
		if got := strings.Join(v.Broken, " "); v.Denied != (want != "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q (denied: %v), want %q", arguments, got, v.Denied, want)
		}
	}
}

// asArgument turns texts into calls that have them as the argument v.
func asArgument(texts map[string]string) map[string]string {
	calls := map[string]string{}
	for text, want := range texts {
		calls[`{"v":`+string(wire.Quote(text))+`}`] = want
	}
	return calls
}

func TestACallerCannotChangeAFixedArgument(t *testing.T) {
	p := policyOf(t, override(`fixed: {repo_name: 2048, limit: "${LIMIT}", v: [9007199254740993, True, "1"], url: x}`))
	got := Check(p, []byte(`{"repo_name":"other","URL":1.10}`))
	if want := `{"repo_name":"2048","URL":1.10,"limit":5,"v":[9007199254740993,true,"1"],"url":"x"}`; string(got.Arguments) != want || got.Broken != nil {
		t.Errorf("got %s and %q, want %s", got.Arguments, got.Broken, want)
	}
	wantVerdicts(t, p, map[string]string{
		`{"repo_name":"a","repo_n\u0061me":"b"}`: "twice",
		`{"repoName":"a"}`:                       "could be taken for",
		`{"REPO-NAME":"a"}`:                      "could be taken for",
		`{"repo_name\u0000x":"a"}`:               "could be taken for",
		`{"ｌimit":1}`:                            "could be taken for",
		`{"limit[0]":1}`:                         "could be taken for",
		`{"limits":1}`:                           "",
	})
}

func TestASchemaFailsClosed(t *testing.T) {
	for rule, calls := range map[string]map[string]string{
		`v: {pattern: "^ok$"}`: {
			`{"v":"ok"}`: "", `{"v":"ok\n"}`: "does not", `{}`: "missing", `{"v":null}`: "missing", `{"v":["bad"]}`: "does not", `{"v":7}`: "does not",
			`{"v":"ok","V":"bad"}`: "could be taken for", `{"v":"ok","v":"bad"}`: "twice",
		},
		`v: {maximum: 10}`:             {`{"v":10}`: "", `{"v":"11"}`: "does not", `{"v":-1e999}`: "too large"},
		`v: {const: 9007199254740992}`: {`{"v":9007199254740993}`: "too large"},
		`text: {not: {const: main}}`:   {`{"text":"dev"}`: "", `{"text":"main"}`: "does not", `{"text":["main"]}`: "the tool takes string", `{"text":"main\ud800"}`: "Unicode"},
		`v: {items: {pattern: "^a"}}`:  {`{"v":["a"]}`: "", `{"v":[["b"]]}`: "does not", `{"v":"b"}`: "does not"},
		`v: {not: {pattern: "^rm"}}`:   {`{"v":"ls"}`: "", `{"v":["rm"]}`: "does not"},
		`v: {properties: {mode: {const: r}}}`: {
			`{"v":{"mode":"r"}}`: "", `{"v":{"Mode":"w"}}`: "could be taken for", `{"v":{"mode":"w","mode":"r"}}`: "twice",
			`{"v":[` + strings.Repeat("1,", maxValues) + `1]}`: "too many",
		},
	} {
		wantVerdicts(t, policyOf(t, override("require: {"+rule+"}")), calls)
	}
}

func TestADenyingRuleOutranksOneThatAsks(t *testing.T) {
	p := policyOf(t, `command: x, overrides: {t: {require: {limit: {maximum: 5}}, otherwise: ask}, "*": {require: {limit: {maximum: 50}}}}`)
	for arguments, want := range map[string]Verdict{`{"limit":5}`: {}, `{"limit":6}`: {Broken: []string{""}}, `{"limit":51}`: {Broken: []string{"", ""}, Denied: true}} {
		if got := Check(p, []byte(arguments)); len(got.Broken) != len(want.Broken) || got.Denied != want.Denied {
			t.Errorf("%s: got %q (denied: %v)", arguments, got.Broken, got.Denied)
		}
	}
}

func TestHostsAcceptsOnlyWhatAllParsersAgreeOn(t *testing.T) {
	p := policyOf(t, override(`require: {v: {hosts: [good.test, "*.wild.test", "port.test:8443", 192.0.2.1, "[2001:db8::1]", k.test]}}`))
	wantVerdicts(t, p, asArgument(map[string]string{
		"https://good.test": "", "HTTP://Good.Test:80/a@b?c=@d#é": "", "https://a.b.wild.test?x": "", "https://port.test:8443/": "",
		"http://192.0.2.1/": "", "http://[2001:DB8:0::1]/": "",

		"https://evil.test/good.test": "another host", "https://good.test.evil.test": "another host", "https://notgood.test": "another host",
		"https://wild.test": "another host", "https://evilwild.test": "another host", "https://good.test:8443": "another host", "https://port.test": "another host",
		"https://good.test@evil.test": "@", "https://evil.test@good.test": "@", "https://good.test#@evil.test": "@", "https://good.test?@evil.test/": "@",
		`https://good.test\@evil.test`: "backslash", `https://evil.test\.wild.test`: "backslash", "https://good.test/ https://evil.test": "space",
		"https://good.test\n.evil.test": "space", "https://good.test./": "plain host", "https://good%2etest": "plain host", "https://\u212a.test": "plain host",
		"https://*.wild.test": "plain host", "https://.wild.test": "plain host", "https:///good.test": "plain host", "https://good.test:": "plain host",
		"https://good.test:0443": "plain host", "https://evil.test;.wild.test": "plain host", "http://192.0.2.01": "plain host", "http://3221225985": "plain host",
		"http://[192.0.2.1]": "plain host", "good.test": "does not begin", " https://good.test": "does not begin", "file://good.test/etc": "does not begin",
		"view-source:https://good.test": "does not begin",
	}))
	wantVerdicts(t, p, map[string]string{
		`{"v":["https://good.test","https://good.test/2"]}`: "", `{"v":["https://good.test","https://evil.test"]}`: "evil.test",
		`{"v":[]}`: "empty list", `{"v":[["https://good.test"]]}`: "not a string", `{"v":{"href":"https://good.test"}}`: "not a string",
	})
}

func TestUnderFollowsLinksOnTheDisk(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("creating a link needs a privilege there")
	}
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"in/sub", "out"} {
		if err := os.MkdirAll(filepath.Join(top, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"alias": "in", "in/inner": "sub", "in/escape": "../out", "in/dangling": "../out/new", "in/loop": "loop", "out/back": "../in",
		"in/cafe\u0301": "../out", "in/\u212a": "../out",
	} {
		if err := os.Symlink(target, filepath.Join(top, link)); err != nil {
			t.Fatal(err)
		}
	}
	paths := map[string]string{"in/x": "not an absolute", "~/x": "not an absolute", "file://" + top + "/in/x": "not an absolute"}
	for name, want := range map[string]string{
		"in": "", "in/": "", "alias/new/x": "", "in//./sub/a..b": "", "in/inner/x": "", "in/100% é": "",
		"inside": "outside", "out/x": "outside", "out/back/x": "outside", "in/../out": `".."`, "in/sub/../x": `".."`, "in/‥/out": `".."`, "in/.. ./out": `".."`,
		"in/escape/x": "link", "in/escape/back/x": "link", "in/dangling": "link", "in/loop": "link", "in/café/x": "but", "in/K/x": "but",
		"in/%2e%2e/out": "percent", `in/..\out`: "backslash", "in/a／b": "slash", "in/x\x00": "control", "in/escape ": "white space",
	} {
		paths[top+"/"+name] = want
	}
	wantVerdicts(t, policyOf(t, override("require: {v: {under: "+top+"/alias}}")), asArgument(paths))

	// A remote server has another disk.
	remote := policyOf(t, "url: 'http://127.0.0.1:1', overrides: {t: {require: {v: {under: "+top+"/in}}}}")
	wantVerdicts(t, remote, asArgument(map[string]string{top + "/in/escape/x": "", top + "/in/../out": `".."`}))

	withBase := policyOf(t, "cwd: "+top+", "+override("require: {v: {under: "+top+"/in}}"))
	wantVerdicts(t, withBase, asArgument(map[string]string{"./in/x": "", "out/x": "outside", "in/escape/x": "link", "~/in": "not an absolute"}))
	if got, want := string(Check(withBase, []byte(`{"v":["in/x"]}`)).Arguments), `{"v":["`+top+`/in/x"]}`; got != want {
		t.Errorf("the server gets %s, want %s", got, want)
	}
}
