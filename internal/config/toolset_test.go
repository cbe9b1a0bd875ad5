package config

import (
	"slices"
	"strings"
	"testing"
)

func configWithServers(names string) *Config {
	cfg := &Config{Path: "config.yaml"}
	for name := range strings.FieldsSeq(names) {
		cfg.Servers = append(cfg.Servers, &Server{Name: name})
	}
	return cfg
}

func TestResolveToolset(t *testing.T) {
	for _, tt := range []struct {
		servers, name, want string
		ambiguous           bool
	}{
		{"git", "git", "mcp-git", false},
		{"git", "mcp-git", "mcp-git", false},
		{"git", "gti", "", false},
		{"git", "", "", false},
		{"git", "all", AllToolsets, false},
		{"git", "*", AllToolsets, false},
		{"mcp-git", "mcp-git", "mcp-mcp-git", false},
		{"git mcp-git", "mcp-git", "mcp-git", true},
		{"mcp-git git", "mcp-git", "mcp-git", true},
		{"git mcp-git", "mcp-mcp-git", "mcp-mcp-git", false},
		{"", "messaging", "messaging", false},
		{"messaging", "messaging", "messaging", true},
		{"messaging", "mcp-messaging", "mcp-messaging", false},
		{"git all", "all", "mcp-all", true},
		{"git all", "*", AllToolsets, false},
	} {
		cfg := configWithServers(tt.servers)
		got, ok := cfg.ResolveToolset(tt.name)
		note := cfg.ToolsetAmbiguity(tt.name)
		if got.Name != tt.want || ok != (tt.want != "") || (note != "") != tt.ambiguous {
			t.Errorf("with the servers %q, %q is %q, %t, with the note %q; want %q", tt.servers, tt.name, got.Name, ok, note, tt.want)
		}
		for _, server := range cfg.Servers {
			short := cfg.ShortToolsetName(server)
			if toolset, _ := cfg.ResolveToolset(short); toolset.Server != server {
				t.Errorf("with the servers %q, %q does not resolve to %q", tt.servers, short, server.Name)
			}
		}
	}
}

func TestParseToolRef(t *testing.T) {
	for _, tt := range []struct {
		servers, text string
		want          []string // the readings, or else the error
	}{
		{"git", "git:push", []string{"mcp-git push"}},
		{"git", "mcp-git:ns:push", []string{"mcp-git ns:push"}},
		{"git", "git:", []string{"mcp-git "}},
		{"git mcp-git", "mcp-git:push", []string{"mcp-mcp-git push"}},
		{"a a:b", "a:b:c", []string{"mcp-a:b c", "mcp-a b:c"}},
		{"messaging", "messaging:send", []string{"messaging send", "mcp-messaging send"}},
		{"git", "all:push", []string{`there is no server "all" in config.yaml`}},
		{"github", "githib:a:b", []string{`there is no server "githib" in config.yaml; did you mean "github"?`}},
		{"git", "push", []string{`there is no server "push" in config.yaml`}},
	} {
		refs, err := configWithServers(tt.servers).ParseToolRef(tt.text)
		var got []string
		for _, ref := range refs {
			got = append(got, ref.Toolset.Name+" "+ref.Tool)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("with the servers %q, %q is %q, want %q", tt.servers, tt.text, got, tt.want)
		}
	}
}

func TestOIDCGrantsResolveToolsetNames(t *testing.T) {
	empty, err := Load(Home{Dir: t.TempDir()}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := empty.Draft(`
mcp_servers: {git: {command: a}, mcp-git: {command: b}, all: {command: c}}
talaria:
  http:
    public_url: https://m.example
    oidc: {issuer: "https://id.example", groups: {team: [git, mcp-git, mcp-mcp-git, all, "*", messaging, builtin]}}
`, "")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"mcp-git", "mcp-git", "mcp-mcp-git", "mcp-all", AllToolsets, "messaging", "builtin"}
	if got := cfg.HTTP.OIDC.Groups["team"].Toolsets; !slices.Equal(got, want) {
		t.Errorf("the group has %q, want %q", got, want)
	}
	if !slices.ContainsFunc(cfg.Problems, func(p Problem) bool { return strings.Contains(p.Message, `for every server, write "*"`) }) {
		t.Errorf("no problem says that all is a server's name: %v", cfg.Problems)
	}
}
