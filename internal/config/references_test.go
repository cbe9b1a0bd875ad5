package config

import (
	"errors"
	"os"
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
		`url: "http://a/${caller:K}"`:                             "only in a server's headers and env",
		`command: x, env: {K: "${caller:}"}`:                      "not of the form",
		`command: x, env: {K: "${caller:K:-shared}"}`:             "not of the form",
		`command: x, env: {K: "${env:caller:K}"}`:                 "not of the form",
		`command: x, env: {K: "${caller:K}"}, isolate: none`:      "a connection for each caller",
		`command: x, env: {K: "${caller:K}"}, isolate: project`:   "a connection for each caller",
		`command: x, env: {K: "${caller:K}", L: "${LOOKS_LIKE}"}`: "do not work in variables",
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
