package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// loadEntry returns the server whose keys are given in YAML's flow style.
func loadEntry(t *testing.T, settings, keys string, environ ...string) *Server {
	t.Helper()
	home := Home{Dir: t.TempDir()}
	if err := os.WriteFile(home.ConfigPath(), []byte("talaria: {"+settings+"}\nmcp_servers: {a: {"+keys+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(home, "", environ)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Servers[0]
}

func TestMistakesWithACallersSecretKeepTheServerOff(t *testing.T) {
	for keys, want := range map[string]string{
		`url: "http://a/${caller:K}"`:                                          "only in a server's headers and env",
		`command: x, env: {K: "${caller:K"}`:                                   "not closed",
		`url: "http://a", identity_header: {name: X, value_from: caller-name}`: "write caller_name",
		`command: x, env: {K: "${caller:}"}`:                                   "not of the form",
		`command: x, env: {K: "${caller:K:-shared}"}`:                          "not of the form",
		`command: x, env: {K: "${env:caller:K}"}`:                              "not of the form",
		`command: x, env: {K: "${caller:K}"}, isolate: none`:                   "a connection for each caller",
		`command: x, env: {K: "${caller:K}"}, isolate: project`:                "a connection for each caller",
		`command: x, env: {K: "${caller:K}", L: "${LOOKS_LIKE}"}`:              "do not work in variables",
	} {
		if off := loadEntry(t, "", keys, "LOOKS_LIKE=${caller:K}").Off; off == nil || !strings.Contains(off.Reason, want) {
			t.Errorf("%s: got %+v, want it off because of %q", keys, off, want)
		}
	}
}

func TestResolveReplacesEachReferenceOnce(t *testing.T) {
	server := loadEntry(t, "", `url: "http://a", headers: {A: "${caller:ONE}:${ caller: TWO }", B: "${LOOKS_LIKE}"}`, "LOOKS_LIKE=${caller:OTHER}")
	if server.Isolate != IsolateCaller || strings.Join(server.CallerSecrets(), " ") != "ONE TWO" {
		t.Fatalf("got isolate %q and the secrets %q", server.Isolate, server.CallerSecrets())
	}
	resolved, err := server.Connection.Resolve(func(r SecretReference) (string, error) { return r.Argument + "${caller:ONE}", nil })
	if got := resolved.Headers["A"] + " " + resolved.Headers["B"]; err != nil || got != "ONE${caller:ONE}:TWO${caller:ONE} ${caller:OTHER}" {
		t.Errorf("got %q, %v", got, err)
	}
	if !resolved.Unresolved().Equal(server.Connection) || server.Connection.Headers["A"] != "${caller:ONE}:${ caller: TWO }" {
		t.Errorf("the settings as typed have changed: %v", server.Connection.Headers)
	}
	for value, failure := range map[string]error{"": nil, "a\r\nX-Other: b": nil, "fine": errors.New("not stored")} {
		if _, err := server.Connection.Resolve(func(SecretReference) (string, error) { return value, failure }); err == nil {
			t.Errorf("the value %q was taken, with the error %v", value, failure)
		}
	}
}

func TestCommandsAndFilesAreReferencesOnlyIfTurnedOn(t *testing.T) {
	for _, settings := range []string{"", "secret_sources: false", "secret_sources: perhaps"} {
		server := loadEntry(t, settings, `command: x, env: {K: "${cmd:echo a}"}`)
		if server.Off == nil || !strings.Contains(server.Off.Reason, "talaria.secret_sources") {
			t.Errorf("with %q, got %+v", settings, server.Off)
		}
		// These two did not keep a server off before the references existed.
		server = loadEntry(t, settings, `command: x, args: ["${file:/a}"], env: {K: "${cmd:x:-plain}"}`)
		if c := server.Connection; server.Off != nil || c.References != nil || c.Args[0] != "${file:/a}" || c.Env["K"] != "plain" {
			t.Errorf("with %q, got %+v and %+v", settings, server.Off, c)
		}
	}
}

func TestMistakesWithACommandOrFileKeepTheServerOff(t *testing.T) {
	for keys, want := range map[string]string{
		`url: "http://a/${cmd:x}"`: "only in a server's headers, env and args",
		`command: "${file:/a}"`:    "only in a server's headers, env and args",
		`url: "http://a", auth: oauth, oauth: {client_id: "${cmd:x}"}`: "only in a server's headers, env and args",
		`command: x, args: ["${file:/a"]`:                              "not closed",
		`command: x, args: ["${cmd: }"]`:                               "nothing after the colon",
		`command: x, args: ["${cmd:awk '{print $1}' f}"]`:              "braces",
		`command: x, env: {K: "${file:${HOME}/a}"}`:                    "braces",
		`command: x, env: {K: "${UNSET:-${cmd:x}}"}`:                   "inside another",
		`command: x, env: {K: "${cmd:x}"}, args: ["${LOOKS_LIKE}"]`:    "do not work in variables",
	} {
		if off := loadEntry(t, "secret_sources: true", keys, "LOOKS_LIKE=${cmd:x}").Off; off == nil || !strings.Contains(off.Reason, want) {
			t.Errorf("%s: got %+v, want it off because of %q", keys, off, want)
		}
	}
}

func TestWhatACommandOrFileReferenceNames(t *testing.T) {
	home := t.TempDir()
	server := loadEntry(t, "secret_sources: true", `command: x, env: {A: "${caller:K}", B: "${LOOKS_LIKE}"},
  args: '${cmd:get "a b" -d:-f} --key=${file:~/key} ${ file: near } ${caller:K}'`, "HOME="+home, "USERPROFILE="+home, "LOOKS_LIKE=${cmd:other}")
	resolved, err := server.Connection.Resolve(func(r SecretReference) (string, error) {
		return strings.Replace(r.Argument, r.Folder, "FOLDER", min(len(r.Folder), 1)), nil
	})
	want := []string{`get "a b" -d:-f`, "--key=" + filepath.Join(home, "key"), filepath.Join("FOLDER", "near"), "${caller:K}"}
	if err != nil || !slices.Equal(resolved.Args, want) || resolved.Env["B"] != "${cmd:other}" {
		t.Errorf("got %q, %q and %v, want %q", resolved.Args, resolved.Env, err, want)
	}
}
