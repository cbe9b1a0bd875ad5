package catalog

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestBuiltInManifestsArePinned(t *testing.T) {
	manifests, problems := Load(t.TempDir())
	files, _ := fs.Glob(builtIn, "manifests/*")
	if problems != nil || len(manifests) != len(files) {
		t.Fatalf("%d manifests from %d files: %v", len(manifests), len(files), problems)
	}
	for _, m := range manifests {
		transport := m.Transport
		pinned := slices.ContainsFunc(transport.Args, func(arg string) bool { return strings.HasSuffix(arg, "@"+transport.Version) })
		if !pinned && !strings.HasPrefix(transport.URL, "https://") || m.Source == "" {
			t.Errorf("%s lacks a pinned version, an https URL or a source", m.Name)
		}
	}
}

func TestUsersManifests(t *testing.T) {
	const head = "manifest_version: 1\nname: memory\ndescription: Mine\n"
	const stdio = head + "transport: {type: stdio, command: run, args: [--port, 80], env: {DEBUG: true}}\n"
	const remote = head + "transport: {type: http, url: 'https://example.test'}\n"
	for text, want := range map[string]string{
		stdio + "suggest: {keywords: [a]}\nconnector_slug: a\n":         "",
		remote + "auth: {type: oauth, oauth: {redirect_port: 27890}}\n": "",
		"manifest_version: 2\ntransport: [a]\n":                         "newer Talaria",
		"":                                                              "manifest_version",
		strings.Replace(stdio, "memory", "../up", 1):                    "name must be",
		head + "transport: {type: stdio}\n":                             "command is missing",
		remote + "auth: {type: api_key, env: [{name: KEY}]}\n":          "must declare MCP_MEMORY_API_KEY",
		remote + "auth: {type: oauth, oauth: {client_secret: '${OPENAI_API_KEY}'}}\n": "does not declare",
		stdio + "install: {type: git, url: --upload-pack=x, ref: main}\n":             "can't start with -",
		stdio + "tools: {default_enabled: [a], default_excluded: [b]}\n":              "both",
		stdio + "tools: {default_exclude: [b]}\n":                                     "tools.default_exclude is unknown",
		stdio + "tools:\ndefault_excluded: [b]\n":                                     "mis-indented",
		stdio + "overrides: {a: {fixd: {b: c}}}\n":                                    "overrides.a.fixd is unknown",
		stdio + "overrides: {a: {fixed: {b: '${cmd:id}'}}}\n":                         "can't use",
		stdio + "isolate: client\n":                                                   "",
		stdio + "isolate: editor\n":                                                   "isolate must be",
		stdio + "isolat: client\n":                                                    "write isolate",
		head + "transport: {type: stdio, command: run, args: ['${cmd:date}']}\n":      "can't use",
		stdio + "auth: {env: [{name: A, default: '${ file:notes}'}]}\n":               "can't use",
		stdio + "tools: {default_excluded: ['${caller:A}']}\n":                        "can't use",
	} {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, "memory"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "memory", "manifest.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		manifests, problems := Load(dir)
		i := slices.IndexFunc(manifests, func(m *Manifest) bool { return m.Name == "memory" })
		if want == "" && (problems != nil || manifests[i].Description != "Mine") {
			t.Errorf("%q does not replace the built-in one: %v", text, problems)
		} else if want != "" && (i >= 0 || len(problems) != 1 || !strings.Contains(problems[0].Error(), want)) {
			t.Errorf("%q: %v, want %q", text, problems, want)
		}
	}
}
