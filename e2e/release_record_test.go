package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/telegram/telegramtest"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

var (
	releaseName   = flag.String("release", "", "record testdata/release-`NAME`")
	releaseBinary = flag.String("release-binary", "", "the absolute `path` of the talaria binary to record")
)

// TestRecordRelease writes the folder of a new release. The Go API is that of the
// checkout, so it must run in a checkout of that release. See docs/architecture.md.
func TestRecordRelease(t *testing.T) {
	if *releaseName == "" {
		t.Skip("this records a release only when -release and -release-binary are given")
	}
	dir := filepath.Join("testdata", "release-"+*releaseName)
	must(t, os.MkdirAll("testdata", 0o755))
	must(t, os.Mkdir(dir, 0o755)) // A release that is recorded is never written again.

	// The connect record holds absolute paths, so the user's folder has a neutral name.
	must(t, os.Mkdir(recordedUserDir, 0o700))
	t.Cleanup(func() { os.RemoveAll(recordedUserDir) })
	bin := filepath.Join(recordedUserDir, "bin")
	must(t, os.Mkdir(bin, 0o700))
	must(t, os.Symlink(*releaseBinary, filepath.Join(bin, "talaria")))

	// This test is not parallel, so no other test runs while the harness uses the release.
	current := talaria
	talaria = filepath.Join(bin, "talaria")
	t.Cleanup(func() { talaria = current })

	t.Run("home", func(t *testing.T) { recordHome(t, dir, bin) })
	for file, list := range interfaceLists {
		t.Run(file, func(t *testing.T) {
			lines := slices.Compact(slices.Sorted(slices.Values(list(t))))
			must(t, os.WriteFile(filepath.Join(dir, file), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
		})
	}
	wantAllReportsListed(t, dir)
	wantAllGoNamesListed(t)
	wantNothingOfThisMachine(t, dir)
}

const recordedConfig = `mcp_servers:
  files:
    command: ${FILES_COMMAND}
    args: ["${FILES_MODE}", "${FILES_DIR}"]
    pin: hold
    approve: [write, delete]
  archive:
    command: archive-server
    lazy: true
  notes:
    url: http://` + recordedServerAddress + `/mcp
    auth: oauth
`

// recordHome uses the release as a person would, and copies what it stored to dir.
func recordHome(t *testing.T, dir, bin string) {
	u := newReleaseUser(t, recordedUserDir)
	u.setenv("PATH", bin+":/usr/bin:/bin").setenv("BROWSER", mcptest.Browser(t))
	u.write(".hermes/config.yaml", recordedConfig)
	archive := mcptest.Stdio(t, mcptest.Spec{Tools: []string{described("find", "Finds an old file.")}})
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' '%s'\n", archive.Command, strings.Join(archive.Args, "' '"))
	must(t, os.WriteFile(filepath.Join(bin, "archive-server"), []byte(script), 0o700))

	const sixtyYears = 60 * 365 * 24 * 60 * 60
	provider := u.startNotes()
	provider.Set(mcptest.ProviderBehavior{TokenLife: sixtyYears})
	u.run("mcp", "login", "notes").want(0)

	u.run("call", "files:read").want(0)
	u.run("call", "files:write", "--answer", "decision=always").want(0)
	u.run("call", "files:delete", "--answer", "decision=deny").want(1)
	u.run("call", "archive:find").want(0)
	u.run("call", "notes:echo").want(0)

	createToken := func(args ...string) string {
		return strings.TrimSpace(u.run(append([]string{"token", "create"}, args...)...).want(0).stdout)
	}
	secrets := recordedSecrets{
		Token:        createToken("reader", "--tools", "files:read", "--rate", "600", "--expires", "36500d"),
		RevokedToken: createToken("revoked"),
		Grants:       provider.Grants(),
	}
	u.run("token", "revoke", "revoked").want(0)

	u.write(".cursor/mcp.json", cursorBeforeConnect)
	u.run("connect", "cursor", "--replace", "--no-verify").want(0, `Removed "archive"`)

	bot := u.startTelegram()
	listener := u.bridge("--listen")
	bot.Say(42, 42, "Is the report ready? ☤")
	eventually(t, "the message to be stored", func() bool { return listener.json("conversations_list", `{}`).str("count") == "1" })
	listener.call("messages_send", `{"target":"telegram:42","message":"Yes, it is."}`).wantText()
	eventually(t, "the update to be confirmed", func() bool { return bot.Unconfirmed() == 0 })
	wantEqual(t, "the listener's exit status", listener.stop(), 0)

	// The log names this machine's paths, and the locks and sockets hold no data.
	must(t, os.RemoveAll(u.path(".hermes/talaria/logs")))
	must(t, os.RemoveAll(u.path(".hermes/talaria/run")))
	must(t, filepath.WalkDir(u.dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "lock") {
			return os.Remove(path)
		}
		return err
	}))
	must(t, os.CopyFS(filepath.Join(dir, "home"), os.DirFS(u.path(".hermes"))))
	must(t, os.CopyFS(filepath.Join(dir, "cursor"), os.DirFS(u.path(".cursor"))))
	encoded, err := json.MarshalIndent(secrets, "", "  ")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "secrets.json"), append(encoded, '\n'), 0o644))
}

// wantAllReportsListed checks that listJSONMembers runs each command that has --json.
func wantAllReportsListed(t *testing.T, dir string) {
	members := readLines(t, filepath.Join(dir, "json.txt"))
	for _, line := range readLines(t, filepath.Join(dir, "commands.txt")) {
		command, reports := strings.CutSuffix(line, " --json switch")
		listed := slices.ContainsFunc(members, func(member string) bool { return strings.HasPrefix(member, command+": ") })
		// That command needs PostgreSQL, so interop holds its members.
		if reports && !listed && command != "talaria database copy" {
			t.Errorf("listJSONMembers does not run %s --json", command)
		}
	}
}

func wantNothingOfThisMachine(t *testing.T, dir string) {
	host, err := os.Hostname()
	must(t, err)
	me, err := user.Current()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	private := []string{host, me.HomeDir + "/", filepath.Dir(self), *releaseBinary, t.Name(), telegramtest.Token}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, text := range private {
			if bytes.Contains(content, []byte(text)) {
				t.Errorf("%s holds %q", path, text)
			}
		}
		return err
	}))
}
