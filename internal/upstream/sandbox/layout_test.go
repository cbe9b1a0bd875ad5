//go:build !windows

package sandbox

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

func pathsIn(root, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, filepath.Join(root, name))
	}
	return paths
}

func TestGrantsThatCannotBeEnforcedAreRefused(t *testing.T) {
	root := writeFiles(t, map[string]string{
		"home/talaria/.env": "", "work/config.yaml": "", "work/out/link": "->ROOT/ssh", "ssh/key": "", "dots/link": "->ROOT/home/talaria",
	})
	for _, tt := range []struct {
		read, write, hidden string
		canHide             bool
		want                string
	}{
		{"home", "", "home/talaria", false, "only user namespaces can hide that"},
		{"home/talaria", "", "home/talaria", true, "no server may have"},
		{"dots/link/.env", "", "home/talaria", true, "no server may have"},
		{"work", "", "work/config.yaml", true, "can't be hidden there"},
		{"", "work", "work/not-yet", true, "can't be hidden there"},
		{"", "dots", "dots/link", true, "that the server could replace"},
		{"work/out/link", "work/out", "", true, "the server could have made that"},
		{"../../../../../../..", "", "", true, "other processes"},
	} {
		_, err := newLayout(Policy{Grants: config.Sandbox{Read: pathsIn(root, tt.read), Write: pathsIn(root, tt.write)}, Hidden: pathsIn(root, tt.hidden)}, tt.canHide)
		wantError(t, err, tt.want)
	}
	wantError(t, (&Backend{Name: Landlock}).Check(Policy{Grants: config.Sandbox{Hosts: parseHosts(t, "a.test")}}), "to allow user namespaces")
}

func TestANarrowedGrantCannotLeaveTheOuterOneThroughALink(t *testing.T) {
	root := writeFiles(t, map[string]string{"work/sub": "->ROOT/ssh", "work/notes": "->ROOT/notes", "work/plain/x": "", "ssh/key": "", "notes/link": "->ROOT/ssh"})
	narrowed := func(read, write string) error {
		grants := config.Sandbox{Read: pathsIn(root, read), Write: pathsIn(root, write), OuterRead: pathsIn(root, "notes"), OuterWrite: pathsIn(root, "work")}
		_, err := newLayout(Policy{Grants: grants}, true)
		return err
	}
	for _, err := range []error{narrowed("", "work/sub"), narrowed("notes/link", ""), narrowed("", "work/notes")} {
		wantError(t, err, "does not allow that")
	}
	if err := narrowed("notes", "work/plain work/new"); err != nil {
		t.Error(err)
	}
}

func TestAProgramBringsItsRuntimeAndNothingElse(t *testing.T) {
	root := writeFiles(t, map[string]string{
		".ssh/key": "", "package.json": "", "secret/run.sh": "#!/bin/sh", "secret/package.json": "", "secret/data": "",
		".nvm/v22/bin/node": "#!", ".nvm/v22/lib/node_modules/npm/x": "", ".nvm/v22/etc/npmrc": "",
		".local/bin/tool": "->../lib/node_modules/tool/cli.js", ".local/lib/node_modules/tool/cli.js": "#!/usr/bin/env -S node --flag", ".local/share/keyring": "",
		".pyenv/shims/python": "#!/bin/sh", ".pyenv/versions/3/bin/python3": "#!", ".pyenv/versions/3/lib/python3.12/os.py": "",
		"conda/conda-meta/x": "", "conda/bin/python": "#!", "conda/lib/libz.so": "", "conda/.condarc": "", "conda/envs/other/x": "",
		"app/venv/pyvenv.cfg": "home = ROOT/.ssh", "app/venv/bin/python": "->ROOT/.pyenv/versions/3/bin/python3", "app/venv/lib/x": "",
		"app/venv/bin/server": "#!ROOT/app/venv/bin/python", "app/venv/share": "->ROOT/.ssh", "app/notes": "",
		"repo/node_modules/dep/x": "", "repo/pkg/package.json": "", "repo/pkg/dist/index.js": "", "repo/pkg/node_modules": "->ROOT/.ssh", "repo/notes": "",
		"alone.py": "", "out/key.js": "->ROOT/.ssh/key", "out/run.sh": "->ROOT/secret/run.sh", "out/main.sh": "#!ROOT/.ssh/key",
		"talaria/.env": "", "talaria/package.json": "", "talaria/server.js": "", "talaria/node/bin/node": "#!", "talaria/node/lib/node_modules/x": "",
	})
	for command, needed := range map[string]string{
		".local/bin/tool":           ".local/lib/node_modules/tool/cli.js .nvm/v22/bin/node .nvm/v22/lib/node_modules/npm/x",
		".pyenv/shims/python":       ".pyenv/versions/3/lib/python3.12/os.py",
		"conda/bin/python alone.py": "conda/lib/libz.so alone.py",
		"app/venv/bin/server":       "app/venv/lib/x .pyenv/versions/3/lib/python3.12/os.py",
		".nvm/v22/bin/node talaria/.env repo/pkg/dist/index.js .ssh/key": "repo/pkg/package.json repo/node_modules/dep/x",
		".nvm/v22/bin/node out/key.js":                                   ".nvm/v22/bin/node",
		"out/run.sh":                                                     "secret/run.sh",
		"out/main.sh":                                                    "out/main.sh",
		"talaria/node/bin/node talaria/server.js":                        "talaria/node/lib/node_modules/x talaria/server.js",
	} {
		l, err := newLayout(Policy{Grants: config.Sandbox{Write: pathsIn(root, "out")}, Hidden: pathsIn(root, "talaria"), UserHome: root}, true)
		must(t, err)
		words := pathsIn(root, command)
		l.addCommand(&exec.Cmd{Path: words[0], Args: words, Env: []string{"PATH=" + filepath.Join(root, ".nvm/v22/bin")}})
		for _, path := range pathsIn(root, needed) {
			if !l.isReadable(path) {
				t.Errorf("%s can't read %s", command, path)
			}
		}
		const private = ".ssh/key package.json secret/data .nvm/v22/etc/npmrc .local/share/keyring conda/.condarc conda/envs/other/x app/notes repo/notes talaria/.env"
		for _, path := range pathsIn(root, private) {
			if l.isReadable(path) {
				t.Errorf("%s can read %s", command, path)
			}
		}
	}
}

func TestASystemFolderIsSplitAroundWhatCannotBeHidden(t *testing.T) {
	root := writeFiles(t, map[string]string{"etc/hosts": "", "etc/hermes/.env": "", "etc/link": "->ROOT/ssh", "ssh/key": ""})
	l, err := newLayout(Policy{Runtime: pathsIn(root, "etc"), Hidden: pathsIn(root, "etc/hermes")}, false)
	must(t, err)
	var got []string
	for _, r := range l.rules() {
		if name, ok := strings.CutPrefix(r.Path, root); ok && r.Kind != helper.Link {
			got = append(got, name)
		}
	}
	if strings.Join(got, " ") != "/etc/hosts" {
		t.Errorf("got rules for %q", got)
	}
}

func TestTheProfileForMacOSPutsDeeperRulesLast(t *testing.T) {
	root := writeFiles(t, map[string]string{`a"b/talaria/home/x`: ""})
	l, err := newLayout(Policy{
		Grants: config.Sandbox{Read: pathsIn(root, `a"b`)}, Hidden: pathsIn(root, `a"b/talaria`), Home: filepath.Join(root, `a"b/talaria/home`),
	}, true)
	must(t, err)
	rest := strings.ReplaceAll(seatbeltProfile(l.rules(), false, 7), root, "")
	for _, part := range []string{
		"(deny default)", `(allow file-read* file-map-executable (subpath "/a\"b"))`, `(deny file-read* file-write* (subpath "/a\"b/talaria"))`,
		`file-write* file-map-executable (subpath "/a\"b/talaria/home"))`, `(remote ip "localhost:7")`,
	} {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Fatalf("%s is missing, or too early", part)
		}
	}
}
