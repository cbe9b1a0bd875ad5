//go:build linux || darwin

package proc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	file := func(name, text string, perm os.FileMode) {
		must(os.MkdirAll(filepath.Dir(at(name)), 0o700))
		must(os.WriteFile(at(name), []byte(text), perm))
	}
	for _, name := range []string{"b/tool", "spare/npx", "spare/other", "here"} {
		file(name, "#!/bin/sh\necho \"$PATH\"", 0o700)
	}
	file("a/tool", "", 0o600)
	file("a/script", "#!/no/such/interpreter\n", 0o700)
	t.Setenv("PATH", at("spare")) // ours must play no part

	a, b := at("a"), at("b")
	for command, want := range map[string]string{
		"tool":     b + ":" + a + ":.\n",
		"./b/tool": b + ":" + a + ":.\n",
		"npx":      at("spare") + ":" + a + ":" + b + ":.\n",
		"other":    "missing executable",
		"here":     "missing executable",
		"a/tool":   "is not executable",
		"./a":      "is a directory",
		"script":   "check the interpreter",
	} {
		spec := Spec{Command: command, Dir: root, Env: []string{"PATH=" + a + ":" + b + ":."}, FallbackDirs: []string{at("spare")}}
		if strings.HasSuffix(want, "\n") {
			if got := output(t, spec); got != want {
				t.Errorf("%s ran with PATH %q, want %q", command, got, want)
			}
		} else if _, err := Start(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}
