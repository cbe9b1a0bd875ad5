//go:build unix

package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const secretSourcesOn = "talaria: {secret_sources: true}"

func bearer(reference string) string {
	return "headers: {Authorization: 'Bearer " + reference + "'}"
}

func TestASecretFromACommandIsFetchedOnlyAtTheStartAndNeverStored(t *testing.T) {
	t.Parallel()
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo", "fail"}}, acceptKeys())
	git := entry("git", server, bearer(`${cmd:echo ran >>runs; echo "key-of-$VAULT"}`), "lazy: true")
	h := newHome(t, git).setenv("VAULT", "the-vault")
	runs := func() int {
		text, _ := os.ReadFile(h.path("runs")) // It is missing until the command has run.
		return bytes.Count(text, []byte("ran"))
	}
	h.run("check").want(1, "talaria.secret_sources")
	h.run("call", "git:echo").want(3)

	h.configure(git, secretSourcesOn)
	h.run("check").want(0)
	h.run("mcp", "list").want(0, "git")
	if runs() != 0 {
		t.Fatal("the command ran although its server did not start")
	}
	h.run("call", "git:echo").want(0)
	c := h.serveHTTP("--no-auth").connect(overHTTP)
	c.wantTools("mcp_git_echo", "mcp_git_fail")
	if runs() != 1 {
		t.Fatalf("the command has run %d times, although the list was cached", runs())
	}
	c.call("mcp_git_echo", `{}`).wantText()
	wantLacks(t, c.call("mcp_git_fail", `{"text":"key-of-the-vault is over its quota"}`).wantFailure("[REDACTED]"), "key-of-the-vault")
	if keys := keysOfCalls(server); runs() != 2 || keys != strings.TrimSpace(strings.Repeat("key-of-the-vault ", 3)) {
		t.Errorf("the command has run %d times, and the server got %q", runs(), keys)
	}
	err := filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("key-of-the-vault")) { // Folders and sockets hold nothing.
			t.Errorf("%s has the secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestASecretFileAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]string{
		"no line break": "key-1", "Unix": "key-1\n", "Windows": "key-1\r\n", "byte order mark": "\xef\xbb\xbfkey-1\r\n",
		"UTF-16": "\xff\xfek\x00e\x00y\x00-\x001\x00\r\x00\n\x00",
	} {
		server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, acceptKeys())
		h := newHome(t, entry("git", server, bearer("${file:key.txt}")), secretSourcesOn)
		h.write("key.txt", content)
		h.run("call", "git:echo").want(0)
		if keys := keysOfCalls(server); keys != "key-1" {
			t.Errorf("%s: the server got %q", name, keys)
		}
	}
}

func TestAServerDoesNotStartWithoutItsSecret(t *testing.T) {
	t.Parallel()
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	h := newHome(t)
	h.write("large", strings.Repeat("k", 64<<10+1))
	if err := syscall.Mkfifo(h.path("pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for reference, want := range map[string]string{
		`${cmd:echo key-1; echo it is locked | tr a-z A-Z >&2; exit 3}`: "IT IS LOCKED",
		`${cmd:true}`:             "empty",
		`${cmd:echo key-1; echo}`: "line break",
		`${cmd:yes}`:              "more than 64 KiB",
		`${file:missing}`:         "no such file",
		`${file:large}`:           "larger than 64 KiB",
		`${file:pipe}`:            "not a regular file",
	} {
		h.configure(entry("git", server, bearer(reference)), secretSourcesOn)
		h.run("mcp", "test", "git").want(1, want)
	}
	h.configure(entry("git", server, bearer(`${cmd:echo key-1; sleep 600}`), "connect_timeout: 1"), secretSourcesOn)
	h.run("mcp", "test", "git").want(1, "connect_timeout")
	if got := server.Journal("initialize"); len(got) > 0 {
		t.Errorf("the server was contacted: %v", got)
	}
}
