//go:build linux

package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A desktop is one developer's account: a scratch home folder, and an environment that has
// nothing of the real user's but PATH.
type desktop struct {
	home    string
	environ []string
}

// newDesktop returns an empty account, for a test that runs inside offline. Its background gateway
// is stopped when the test ends.
func newDesktop(t *testing.T) *desktop {
	t.Helper()
	requireNamespace(t)
	// The folder of t.TempDir has the test's name in it, which is too long for Chromium's sockets.
	root, err := os.MkdirTemp("", "desktop")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	root, err = filepath.EvalSymlinks(root)
	must(t, err)
	d := &desktop{home: filepath.Join(root, "home")}
	temp := filepath.Join(root, "tmp")
	must(t, os.Mkdir(d.home, 0o700))
	must(t, os.Mkdir(temp, 0o700))
	d.environ = []string{"HOME=" + d.home, "TMPDIR=" + temp, "PATH=" + os.Getenv("PATH"), "HERMES_MANAGED_DIR=" + os.Getenv("HERMES_MANAGED_DIR"), "OSV_ENDPOINT=off"}
	t.Cleanup(func() {
		d.talaria(t, d.home, "stop")
		wantNoOtherProcess(t)
	})
	return d
}

// newProject makes a git repository whose note.txt says "This is NAME.", and returns its folder.
func (d *desktop) newProject(t *testing.T, name string) string {
	t.Helper()
	project := filepath.Join(d.home, "code", name)
	writeFile(t, filepath.Join(project, "note.txt"), "This is "+name+".")
	d.run(t, project, "git", "init", "--quiet")
	return project
}

func (d *desktop) command(ctx context.Context, dir, name string, args ...string) *exec.Cmd {
	cmd := command(ctx, name, args...)
	cmd.Dir, cmd.Env = dir, append([]string{"PWD=" + dir}, d.environ...)
	return cmd
}

// run runs a program that must succeed, and returns its standard output. It works in a cleanup too.
func (d *desktop) run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	cmd := d.command(ctx, dir, name, args...)
	title := filepath.Base(name) + " " + strings.Join(args, " ")
	cmd.Stderr = newTranscript(t, "stderr of "+title)
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", title, err, output)
	}
	return string(output)
}

func (d *desktop) talaria(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return d.run(t, dir, program("talaria"), args...)
}

// recordedCalls returns the tool calls in Talaria's activity log, each as "SERVER:TOOL OUTCOME". It
// first stops the background gateway, which writes its log in batches.
func (d *desktop) recordedCalls(t *testing.T) (calls []string) {
	t.Helper()
	d.talaria(t, d.home, "stop")
	for line := range strings.Lines(d.talaria(t, d.home, "activity", "--json")) {
		record := decode[struct{ Method, Server, Tool, Outcome string }](t, []byte(line))
		if record.Method == "tools/call" {
			calls = append(calls, record.Server+":"+record.Tool+" "+record.Outcome)
		}
	}
	return calls
}

// wantOneGateway checks that exactly one gateway runs. A serve --shared that can't reach the
// background gateway serves alone, which its client would not notice.
func (d *desktop) wantOneGateway(t *testing.T) {
	t.Helper()
	status := d.talaria(t, d.home, "status", "--json")
	if instances := decode[struct{ Instances []struct{} }](t, []byte(status)).Instances; len(instances) != 1 {
		t.Errorf("want one gateway, but the status is:\n%s", status)
	}
}

// writeFile writes a file, and makes its folder if need be.
func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}
