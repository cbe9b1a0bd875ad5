//go:build !windows

package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func specOf(line string) proc.Spec {
	words := strings.Fields(line)
	return proc.Spec{Command: words[0], Args: words[1:], Dir: "/"}
}

func TestCommandLines(t *testing.T) {
	describe := func(line string) string {
		if strings.HasPrefix(line, "npx") {
			r, err := parseNpx(specOf(line))
			if err != nil {
				return err.Error()
			}
			_, pinned := r.key()
			return fmt.Sprintf("%v %s %v %v %t", r.packages, r.program, r.options, r.spec.Args, pinned)
		}
		r, err := parseUvx(specOf(line))
		if err != nil {
			return err.Error()
		}
		_, pinned := r.key()
		return fmt.Sprintf("%s %s %v %v %t", r.requirement, r.program, r.options, r.spec.Args, pinned)
	}
	for line, want := range map[string]string{
		"npx -y @a/b@1.2.3 --port 1":               "[@a/b@1.2.3]  [] [--port 1] true",
		"npx --yes b@latest -y":                    "[b@latest]  [] [-y] false",
		"npx -p a@1.0.0 --package=b -- run x":      "[a@1.0.0 b] run [] [x] false",
		"npx --registry http://r.test a@^1.2.3":    "[a@^1.2.3]  [--registry=http://r.test] [] false",
		"npx -c x":                                 "can't take the option -c",
		"npx -y":                                   "no package",
		"uvx a@1.2 --x":                            "a==1.2 a [] [--x] true",
		"uv tool run -q a[cli]@latest":             "a[cli] a [] [] false",
		"uvx --from a>=1 --with=b -p 3.12 serve x": "a>=1 serve [--with b -p 3.12] [x] false",
		"uvx --env-file .env a":                    "can't take the option --env-file",
	} {
		if got := describe(line); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAProjectsOwnCopyRunsWithoutADownload(t *testing.T) {
	for bin, want := range map[string]string{
		`"cli.js"`: ".bin/tool", `{"x":"a","tool":"b"}`: ".bin/tool", `{"x":"a","y":"a"}`: ".bin/x", `{"x":"a","y":"b"}`: "several", `null`: "no executable",
	} {
		project := t.TempDir()
		folder := filepath.Join(project, "node_modules/@a/tool")
		must(t, os.MkdirAll(folder, 0o700))
		must(t, os.WriteFile(filepath.Join(folder, "package.json"), []byte(`{"bin":`+bin+`}`), 0o600))
		must(t, os.WriteFile(filepath.Join(project, "npx"), nil, 0o700))
		spec, _, err := new(Fetcher).Resolve(t.Context(), proc.Spec{Command: "./npx", Args: []string{"@a/tool"}, Dir: project})
		if got := fmt.Sprint(spec.Command, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", bin, got, want)
		}
	}
}

// A fakeRequest downloads whatever its content is. An empty content is a failure.
type fakeRequest struct {
	request
	pinned            bool
	content           string
	installs, rebuilt int
}

func (r *fakeRequest) key() ([]string, bool) { return nil, r.pinned }

func (r *fakeRequest) install(context.Context, *Fetcher, string) (string, func() error, error) {
	r.installs++
	if r.content == "" {
		return "", nil, errors.New("offline")
	}
	return r.content, func() error { r.rebuilt++; return nil }, nil
}

func TestADownloadIsKeptUntilANewerOneIsComplete(t *testing.T) {
	f, r := &Fetcher{Dir: t.TempDir(), Output: io.Discard}, &fakeRequest{}
	if _, err := f.fetch(t.Context(), r); err == nil {
		t.Fatal("a failed first download counts")
	}
	last := ""
	for i, step := range []struct {
		content           string
		isOld, pinned     bool
		isNew             bool
		installs, rebuilt int
	}{
		{"v1", false, false, true, 2, 1},
		{"v2", false, false, false, 2, 1},
		{"v1", true, false, false, 3, 1},
		{"", true, false, false, 4, 1},
		{"v2", true, true, false, 4, 1},
		{"v2", true, false, true, 5, 2},
		{"v3", true, false, true, 6, 3},
		{"v4", true, false, true, 7, 4},
	} {
		if step.isOld {
			must(t, os.Chtimes(filepath.Join(filepath.Dir(last), "current"), time.Time{}, time.Now().Add(-2*refreshAfter)))
		}
		r.content, r.pinned = step.content, step.pinned
		folder, err := f.fetch(t.Context(), r)
		must(t, err)
		if (folder != last) != step.isNew || r.installs != step.installs || r.rebuilt != step.rebuilt {
			t.Fatalf("step %d: got %s after %s, with %+v", i, folder, last, r)
		}
		last = folder
	}
	if kept, _ := filepath.Glob(filepath.Join(filepath.Dir(last), "1*")); len(kept) != keptDownloads {
		t.Errorf("kept %q", kept)
	}
}
