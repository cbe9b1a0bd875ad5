package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// writeFiles makes a folder with a short path, and returns it. A text that begins with "->" makes a link,
// and one that begins with "#!" an executable. ROOT in a text stands for the folder.
func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sandbox")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	root, err := filepath.EvalSymlinks(dir)
	must(t, err)
	for name, text := range files {
		path, text := filepath.Join(root, name), strings.ReplaceAll(text, "ROOT", root)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must(t, os.Symlink(target, path))
		} else if strings.HasPrefix(text, "#!") {
			must(t, os.WriteFile(path, []byte(text), 0o700))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	return root
}

func parseHosts(t *testing.T, texts ...string) (hosts []config.HostPattern) {
	t.Helper()
	for _, text := range texts {
		host, ok := config.ParseHostPattern(text)
		if !ok {
			t.Fatalf("%q is not a host", text)
		}
		hosts = append(hosts, host)
	}
	return hosts
}
