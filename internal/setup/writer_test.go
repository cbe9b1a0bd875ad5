package setup

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
)

// userFiles is a home, and the config as a command loaded it before editing.
type userFiles struct {
	t   *testing.T
	cfg *config.Config
}

// filesWith makes a home with that config.yaml. For "" not even the folder exists.
func filesWith(t *testing.T, text string) userFiles {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "home")
	f := userFiles{t, &config.Config{Home: config.Home{Dir: dir}, Path: filepath.Join(dir, "config.yaml")}}
	if text != "" {
		f.put(f.cfg.Path, text, 0o644)
	}
	f.cfg = f.load()
	return f
}

func (f userFiles) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f userFiles) put(path, text string, mode os.FileMode) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, []byte(text), mode))
	f.must(os.Chmod(path, mode))
}

func (f userFiles) load() *config.Config {
	f.t.Helper()
	cfg, err := config.Load(f.cfg.Home, "", nil)
	f.must(err)
	return cfg
}

func (f userFiles) edit(change func(*Editor) error) error { return Edit(f.t.Context(), f.cfg, change) }

func (f userFiles) want(path, text string) {
	f.t.Helper()
	if got, err := os.ReadFile(path); string(got) != text {
		f.t.Errorf("%s is (%v)\n%s\nwant\n%s", filepath.Base(path), err, got, text)
	}
}

func (f userFiles) wantMode(path string, mode os.FileMode) {
	f.t.Helper()
	info, err := os.Stat(path)
	f.must(err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != mode {
		f.t.Errorf("%s has mode %o, want %o", path, info.Mode().Perm(), mode)
	}
}

func (f userFiles) wantRefusal(err error, text string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func addServerB(e *Editor) error {
	return errors.Join(e.SetEnv("B_KEY", "s3cret"),
		e.SetServer("b", yamledit.Map{}.With("command", "run").With("env", map[string]string{"KEY": "${B_KEY}"})))
}

const (
	onlyServerA = "mcp_servers:\n  a: {command: x} # café\n"
	serverBText = "  b:\n    command: run\n    env:\n      KEY: \"${B_KEY}\"\n"
)

func TestEditCreatesPrivateFiles(t *testing.T) {
	f := filesWith(t, "")
	f.must(f.edit(addServerB))
	f.want(f.cfg.Path, "mcp_servers:\n"+serverBText)
	f.want(f.cfg.DotenvPath(), "B_KEY=s3cret\n")
	f.wantMode(f.cfg.Path, 0o600)
	f.wantMode(f.cfg.DotenvPath(), 0o600)
}

func TestEditKeepsTheEncoding(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"BOM":       func(text string) string { return "\uFEFF" + text },
		"CRLF":      strings.NewReplacer("\n", "\r\n").Replace,
		"Latin-1":   strings.NewReplacer("é", "\xe9").Replace,
		"UTF-16 LE": utf16(unicode.LittleEndian),
		"UTF-16 BE": utf16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			f := filesWith(t, save(onlyServerA))
			f.put(f.cfg.DotenvPath(), save("# café\n"), 0o644)
			f.must(f.edit(addServerB))
			f.want(f.cfg.Path, save(onlyServerA+serverBText))
			f.want(f.cfg.DotenvPath(), save("# café\nB_KEY=s3cret\n"))
			f.wantMode(f.cfg.Path, 0o644)
			f.wantMode(f.cfg.DotenvPath(), 0o600)
		})
	}
}

func TestEditFollowsALink(t *testing.T) {
	f, target := filesWith(t, ""), filepath.Join(t.TempDir(), "dotfiles.yaml")
	f.put(target, onlyServerA, 0o640)
	f.must(os.MkdirAll(f.cfg.Home.Dir, 0o700))
	f.must(os.Symlink(target, f.cfg.Path))
	f.must(f.edit(addServerB))
	f.want(target, onlyServerA+serverBText)
	f.wantMode(target, 0o640)
	_, err := os.Readlink(f.cfg.Path)
	f.must(err)
}

func TestAFailedEditWritesNeitherFile(t *testing.T) {
	f := filesWith(t, onlyServerA)
	f.wantRefusal(f.edit(func(e *Editor) error { return errors.Join(addServerB(e), errors.New("second thoughts")) }), "second thoughts")
	f.want(f.cfg.Path, onlyServerA)

	f.wantRefusal(f.edit(func(e *Editor) error {
		f.put(f.cfg.Path, "model: x\n", 0o644)
		return addServerB(e)
	}), "another program has just changed")
	f.want(f.cfg.Path, "model: x\n")

	f.put(f.cfg.Path, "a: [\n", 0o644)
	f.wantRefusal(f.edit(addServerB), "not valid YAML")

	f.put(f.cfg.Path, onlyServerA, 0o444)
	f.wantRefusal(f.edit(addServerB), "config.yaml is read-only")
	f.want(f.cfg.Path, onlyServerA)
	f.want(f.cfg.DotenvPath(), "")
}

func TestRemovingTheLastServerDropsTheBlock(t *testing.T) {
	f := filesWith(t, "model: x\n"+onlyServerA+serverBText+"# end\n")
	f.must(f.edit(func(e *Editor) error { return errors.Join(e.RemoveServer("b"), e.RemoveServer("absent")) }))
	f.want(f.cfg.Path, "model: x\n"+onlyServerA+"# end\n")
	f.must(f.edit(func(e *Editor) error { return e.RemoveServer("a") }))
	f.want(f.cfg.Path, "model: x\n# end\n")
}

func TestAnchors(t *testing.T) {
	const shared = "mcp_servers:\n  a: &base\n    command: x\n    tools: &safe {exclude: [drop]}\n  b:\n    <<: *base\n  c:\n    command: y\n    tools: *safe\n"
	f := filesWith(t, shared)
	choose := func(server string) error {
		_, err := f.choose(Choice{Server: server, Tools: map[string]bool{"put": false}}, "drop", "put")
		return err
	}
	disable := func(server string) error {
		return f.edit(func(e *Editor) error {
			_, err := e.DisableToolset(server)
			return err
		})
	}
	f.wantRefusal(choose("a"), `config.yaml:4: "a" shares the anchor &safe with "b", "c"`)
	f.wantRefusal(choose("b"), `"b" shares the anchor &safe with "a", "c"`)
	f.wantRefusal(disable("a"), `config.yaml:2: "a" shares the anchor &base with "b", which`)
	f.wantRefusal(f.edit(func(e *Editor) error { return e.RemoveServer("a") }), `&base with "b"`)
	f.want(f.cfg.Path, shared)
	f.must(disable("b"))
	f.want(f.cfg.Path, strings.Replace(shared, "*base\n", "*base\n    enabled: false\n", 1))

	// An anchor that no other server uses is copied, and stays as it is.
	const lent = "defaults: &d\n  tools: {exclude: [drop]}\nmcp_servers:\n  a:\n    <<: *d\n    command: x\n"
	f = filesWith(t, lent)
	f.must(choose("a"))
	f.want(f.cfg.Path, lent+"    tools:\n      exclude:\n        - drop\n        - put\n")
}

func TestEditRefusesFilesThatItWouldCorrupt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(onlyServerA + "# ")
	if err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct{ config, dotenv, want string }{
		"half a surrogate pair":        {wide + "\x3D\xD8\n\x00", "A=1\n", "not valid UTF-16"},
		"UTF-8 appended to UTF-16":     {onlyServerA, "\xFF\xFEA\x00=\x001\x00\n\x00BC=2\n", "not valid UTF-16"},
		"UTF-16 config without a mark": {wide[2:], "A=1\n", "UTF-16 without a byte order mark"},
	} {
		t.Run(name, func(t *testing.T) {
			f := filesWith(t, onlyServerA)
			f.put(f.cfg.Path, tt.config, 0o644)
			f.put(f.cfg.DotenvPath(), tt.dotenv, 0o600)
			f.wantRefusal(f.edit(addServerB), tt.want)
			f.want(f.cfg.Path, tt.config)
			f.want(f.cfg.DotenvPath(), tt.dotenv)
		})
	}
}
