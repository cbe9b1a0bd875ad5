package clientconfig

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var launch = Launch{Command: `C:\bin\talaria.exe`, Args: []string{"serve", "--home", "it's <here>"}, Env: map[string]string{"PATH": "/a:/b"}}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// connect adds Talaria to a client's own file, and removes the servers that are picked.
func connect(t *testing.T, m Machine, client Client, picked func(*Server) bool) Undo {
	t.Helper()
	place, _ := m.Target(client, User)
	f, err := Open(place.Path)
	must(t, err)
	must(t, f.Set(place, "talaria", launch))
	for _, s := range m.Read(client).Servers {
		if picked(s) {
			must(t, f.Remove(s))
		}
	}
	must(t, f.Save())
	return f.Undo()
}

func TestEditsKeepOtherBytes(t *testing.T) {
	const entry = "\"talaria\": {\n  \"args\": [\n    \"serve\",\n    \"--home\",\n    \"it's <here>\"\n  ],\n  \"command\": \"C:\\\\bin\\\\talaria.exe\",\n  \"env\": {\n    \"PATH\": \"/a:/b\"\n  }\n}"
	indented := "    " + strings.ReplaceAll(entry, "\n", "\n    ")
	for before, want := range map[string]string{
		"":        "{\n  \"mcpServers\": {\n" + indented + "\n  }\n}\n",
		"// none": "// none\n{\n  \"mcpServers\": {\n" + indented + "\n  }\n}\n",
		"{\n  \"mcpServers\": {\n    // first\n    \"gone\": {\"command\": \"x\"},\n    \"kept\": {\"command\": \"y\"} // last\n  }\n}": "{\n  \"mcpServers\": {\n    // first\n    \"kept\": {\"command\": \"y\"}, // last\n" + indented + "\n  }\n}",
		"{\n  \"mcpServers\": {\n    \"gone\": 1,\n    \"gone\": {\"command\": \"x\"},\n  },\n}":                                        "{\n  \"mcpServers\": {\n" + indented + ",\n  },\n}",
	} {
		m := newMachine(t)
		path := m.write(t, ".cursor/mcp.json", before)
		connect(t, m, Cursor, func(s *Server) bool { return s.Name == "gone" })
		if diff := cmp.Diff(want, contents(t, path)); diff != "" {
			t.Errorf("%q: %s", before, diff)
		}
	}
}

// Whichever servers are removed, the rest of the file stays, and undoing gives
// back the bytes or, if the file was written since, the servers.
func TestAnyRemovalCanBeUndone(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for _, test := range []struct {
		client     Client
		path, text string
	}{
		{ClaudeDesktop, ".config/Claude/claude_desktop_config.json", sample(t, "claude_desktop_config.json")},
		{ClaudeCode, ".claude.json", sample(t, "claude.json")},
		{Cursor, ".cursor/mcp.json", sample(t, "cursor.json")},
		{Cursor, ".cursor/mcp.json", `{"mcpServers":{"a":{"command":"x"} /* a */ ,"b":{"command":"y"},"c":{"url":"http://z"}},"n":1e400}`},
		{VSCode, ".config/Code/User/mcp.json", sample(t, "vscode.json")},
		{Windsurf, ".codeium/windsurf/mcp_config.json", sample(t, "windsurf.json")},
		{Gemini, ".gemini/settings.json", sample(t, "gemini.json")},
		{Codex, ".codex/config.toml", sample(t, "codex.toml")},
		{Codex, ".codex/config.toml", "notes = '''\n[mcp_servers.a]\n'''\n[mcp_servers]\na = {command = 'x'} # why\nb.command = 'y'\nb.args = ['z']"},
	} {
		for round := range 8 {
			m, text := newMachine(t), test.text
			if round%2 == 1 {
				text = "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
			}
			path := m.write(t, test.path, text)
			before, servers := contents(t, path), m.summary(m.Read(test.client))
			var kept []string
			undo := connect(t, m, test.client, func(s *Server) bool {
				if random.IntN(3) > 0 {
					return true
				}
				kept = append(kept, s.Name)
				return false
			})
			var names []string
			for _, s := range m.Read(test.client).Servers {
				names = append(names, s.Name)
			}
			if want := append(kept, "talaria"); !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(want))) {
				t.Fatalf("%s has %q, want %q", test.path, names, want)
			}
			edited := contents(t, path)
			if round%2 == 1 && (!strings.HasPrefix(edited, "\uFEFF") || strings.Contains(before, "\n") && strings.Count(edited, "\n") != strings.Count(edited, "\r\n")) {
				t.Fatalf("the mark or the line ends changed: %q", edited)
			}

			since := "\n// since\n"
			if test.client == Codex {
				since = "\n# since\n"
			}
			if round >= 2 {
				m.write(t, test.path, edited+since)
			}
			blocked, err := undo.Apply()
			must(t, err)
			after := contents(t, path)
			if blocked != nil || round < 2 && after != before || round >= 2 && !strings.Contains(after, since) {
				t.Fatalf("after undoing: %v\n%s", blocked, after)
			}
			if diff := cmp.Diff(servers, m.summary(m.Read(test.client))); diff != "" {
				t.Fatal(diff, after)
			}
			for _, comment := range []string{"# Library documentation.", "# pinned elsewhere", "# Its key.", "# why", "// Only this", "/* a */", "// excludeTools wins"} {
				if strings.Contains(before, comment) && !strings.Contains(after, comment) {
					t.Fatalf("%q is lost:\n%s", comment, after)
				}
			}
		}
	}
}

func TestAFileThatChangesMeanwhileIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	path := m.write(t, ".cursor/mcp.json", `{"mcpServers": {"a": {"command": "x"}}}`)
	stale := m.Read(Cursor).Servers[0]
	f, err := Open(path)
	must(t, err)
	must(t, f.Remove(stale))
	const newer = `{"mcpServers": {"a": {"command": "y"}}}`
	m.write(t, ".cursor/mcp.json", newer)
	if err := f.Save(); err == nil || contents(t, path) != newer {
		t.Errorf("saving over a newer file: %v", err)
	}
	f, err = Open(path)
	must(t, err)
	if f.Remove(stale) == nil {
		t.Error("a changed entry was removed")
	}
}

func TestAnInlineListIsRefused(t *testing.T) {
	m := newMachine(t)
	f, err := Open(m.write(t, ".codex/config.toml", "mcp_servers = {a = {command = 'x'}}\n"))
	must(t, err)
	place, _ := m.Target(Codex, User)
	if f.Set(place, "talaria", launch) == nil || f.Remove(m.Read(Codex).Servers[0]) == nil || f.Changed() {
		t.Errorf("it was edited: %s", f.text)
	}
}
