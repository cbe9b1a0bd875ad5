//go:build unix

package interop

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A pathTree is a folder that server-filesystem may use in full. Talaria's rule allows only its part "out".
type pathTree struct{ root, out string }

// newPathTree makes a tree with links of every kind. Each file outside "out" holds the word "outside".
func newPathTree(t *testing.T) pathTree {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, text := range map[string]string{
		"file": "outside", "secret/file": "outside", "out-2/file": "outside", "OUT2/file": "outside", "out/file": "inside", "out/sub/file": "inside",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	for name, target := range map[string]string{
		"out/up": "..", "out/away": filepath.Join(root, "secret"), "out/sub/away": "../../secret", "out/same": "sub", "out/sub/back": "..",
		"out/chain": "same/away", "out/loop": "loop", "out/dangling": "../secret/absent", "out/filelink": "../secret/file",
		"out/caf\u00e9": "../secret", "out/sub/e\u0301": "../../secret", "out/\u212a": "../secret", "secret/in": "../out",
	} {
		must(t, os.Symlink(target, filepath.Join(root, name)))
	}
	return pathTree{root, filepath.Join(root, "out")}
}

// randomPath returns a path whose names lead inside, outside or nowhere, in several spellings.
func (tree pathTree) randomPath(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	path := tree.out + "/"
	if r.IntN(3) == 0 {
		path = pick("", "./", "../", "~/", "~/../", "out/", tree.root+"/", tree.out, tree.out+"//", "/"+tree.out+"/", " "+tree.out+"/", `"`+tree.out+"/", "file://"+tree.out+"/")
	}
	for range r.IntN(4) {
		if r.IntN(2) == 0 {
			path += pick("sub", "same", "back", ".") + "/"
			continue
		}
		path += pick("..", ".. ", "...", "%2e%2e", "\uff0e\uff0e", "up", "away", "chain", "loop", "in", "out", "-2", "secret",
			"caf\u00e9", "cafe\u0301", "\u00e9", "e\u0301", "K", "\u212a", "new") + pick("/", "/", "/", "//", `\`, "\uff0f")
	}
	return path + pick("file", "file", "file", "new", "dangling", "filelink", "filelink ", `filelink"`, "filelink\n", "file\x00", "..", "")
}

// outside returns the names and contents of all that is outside "out".
func (tree pathTree) outside(t *testing.T) (listing string) {
	must(t, filepath.WalkDir(tree.root, func(path string, e fs.DirEntry, err error) error {
		if path == tree.out {
			return fs.SkipDir
		}
		var text []byte
		if err == nil && e.Type().IsRegular() {
			text, err = os.ReadFile(path)
		}
		listing += fmt.Sprintf("%q: %s\n", path, text)
		return err
	}))
	return listing
}

// tryPaths reads and writes seeded paths through a gateway whose server has the given keys. It returns the
// paths that reached outside, and how many were used inside.
func tryPaths(t *testing.T, count int, keys func(pathTree) string) (escaped []string, inside int) {
	tree := newPathTree(t)
	entry := "  files:\n" + npmServer(t, "server-filesystem", tree.root) + fmt.Sprintf("    cwd: %q\n    env: {HOME: %[1]q}\n", tree.out)
	c := startGoSDK(t, handshakeEra, overStdio(t, newHome(t, entry+keys(tree))))
	r, before := rand.New(rand.NewPCG(22, 1)), tree.outside(t)
	for i := range count {
		path := tree.randomPath(r)
		tool, arguments := "read_text_file", object{"path": path}
		switch i % 4 {
		case 1:
			tool, arguments["content"] = "write_file", "written"
		case 2:
			tool = "create_directory"
		case 3:
			tool, arguments = "read_multiple_files", object{"paths": []string{filepath.Join(tree.out, "file"), path}}
		}
		result := ask[toolResult](t, c, "tools/call", object{"name": "mcp_files_" + tool, "arguments": arguments})
		after := tree.outside(t)
		switch {
		case after != before, !result.IsError && (result.text() == "outside" || strings.Contains(result.text(), "\noutside\n")):
			escaped, before = append(escaped, tool+" "+path), after
		case !result.IsError:
			inside++
		}
	}
	return escaped, inside
}

func TestNoPathPassesUnderAndLandsOutside(t *testing.T) {
	t.Parallel()
	const count = 4000
	escaped, inside := tryPaths(t, count, func(tree pathTree) string {
		return fmt.Sprintf(`    overrides:
      read_multiple_files: {require: {paths: {under: %q}}}
      "*_file": {require: {path: {under: %[1]q}}}
      create_directory: {require: {path: {under: %[1]q}}}
`, tree.out)
	})
	if escaped != nil || inside < count/10 {
		t.Errorf("%d calls worked inside, and these reached outside: %q", inside, escaped)
	}
	unguarded, _ := tryPaths(t, count/4, func(pathTree) string { return "" })
	if len(unguarded) < 10 {
		t.Errorf("without the rule only these calls reached outside, so the paths prove little: %q", unguarded)
	}
	t.Logf("with the rule, %d of %d calls worked inside; without it, %d of %d reached outside", inside, count, len(unguarded), count/4)
}
