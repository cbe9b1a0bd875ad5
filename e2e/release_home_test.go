package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/telegram/telegramtest"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// These tests open a copy of the home that each release wrote in TestRecordRelease.

// What the recorded files refer to. The ports are below those that a system gives out as free.
const (
	recordedUserDir         = "/tmp/example-user"
	recordedProviderAddress = "127.0.0.1:27911"
	recordedServerAddress   = "127.0.0.1:27912"

	cursorBeforeConnect = "{\n   \"mcpServers\": {\"archive\": {\"command\": \"archive-server\"}},\n   \"theme\": \"dark\"\n}\n"
)

// recordedSecrets are what the user and the OAuth provider knew when a home was
// recorded. They open nothing but that home and the stand-ins.
type recordedSecrets struct {
	Token        string         `json:"token"`
	RevokedToken string         `json:"revoked_token"`
	Grants       mcptest.Grants `json:"oauth_grants"`
}

// A releaseUser is a user's folder that has a Talaria home in .hermes, and Cursor's file.
type releaseUser struct {
	*home
	files   *mcptest.Server
	secrets recordedSecrets
}

func filesSpec(readDescription string) mcptest.Spec {
	return mcptest.Spec{Tools: []string{described("read", readDescription), described("write", "Writes a file."), described("delete", "Deletes a file.")}}
}

func newReleaseUser(t *testing.T, dir string) *releaseUser {
	u := &releaseUser{home: newHome(t), files: mcptest.Stdio(t, filesSpec("Reads a file."))}
	u.dir = dir
	u.setenv("HOME", dir).setenv("USERPROFILE", dir).setenv("TALARIA_HOME", u.path(".hermes"))
	u.setenv("FILES_COMMAND", u.files.Command).setenv("FILES_MODE", u.files.Args[0]).setenv("FILES_DIR", u.files.Args[1])
	u.setenv("SSH_CONNECTION", "so that no real browser opens")
	return u
}

// startNotes starts the server that needs a sign-in, and its provider. Only one test
// at a time can do so, and the others must select toolsets that leave the server out.
func (u *releaseUser) startNotes() *mcptest.Provider {
	provider := mcptest.NewProvider(u.t, mcptest.ListenAt(u.t, recordedProviderAddress))
	mcptest.HTTP(u.t, mcptest.Spec{Tools: []string{"echo"}}, provider.RequireToken(), mcptest.ListenAt(u.t, recordedServerAddress))
	return provider
}

func (u *releaseUser) startTelegram() *telegramtest.Server {
	bot := telegramtest.New(u.t)
	bot.AddChat(telegramtest.Chat(42))
	u.env = append(u.env, bot.Env()...)
	u.setenv("TELEGRAM_ALLOWED_USERS", "42")
	return bot
}

// eachRelease runs a parallel subtest with the folder of each recorded release.
func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	dirs, err := filepath.Glob(filepath.Join("testdata", "release-*"))
	must(t, err)
	if len(dirs) == 0 {
		t.Fatal("testdata has no recorded release")
	}
	releases := map[string]string{}
	for _, dir := range dirs {
		releases[filepath.Base(dir)] = dir
	}
	each(t, releases, test)
}

// eachReleaseHome runs a parallel subtest with a new copy of each release's home.
func eachReleaseHome(t *testing.T, test func(*testing.T, *releaseUser)) {
	eachRelease(t, func(t *testing.T, dir string) {
		u := newReleaseUser(t, t.TempDir())
		must(t, os.CopyFS(u.path(".hermes"), os.DirFS(filepath.Join(dir, "home"))))
		must(t, os.CopyFS(u.path(".cursor"), os.DirFS(filepath.Join(dir, "cursor"))))
		must(t, json.Unmarshal([]byte(readFile(t, filepath.Join(dir, "secrets.json"))), &u.secrets))
		test(t, u)
	})
}

func TestAReleasesTokenKeepsItsScope(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		tokens := value(u.run("token", "list", "--json").want(0).stdout).at("tokens")
		wantEqual(t, "tokens", fmt.Sprint(tokens.each("name")), "[reader]")
		wantEqual(t, "the rate", tokens.str("0", "calls_per_minute"), "600")
		wantEqual(t, "the century of its expiry", fmt.Sprintf("%.2s", tokens.str("0", "expires")), "21")

		gateway := u.start("serve", "--http", "127.0.0.1:0", "--toolsets", "files").awaitListening()
		c := gateway.connect(clientMode{header: http.Header{"Authorization": {"Bearer " + u.secrets.Token}}})
		c.wantTools("mcp_files_read")
		c.call("mcp_files_read", `{}`).wantText()
		c.call("mcp_files_write", `{}`).wantError(-32602)
		wantCalls(t, u.files, "read")

		refused := c.roundTrip(http.MethodPost, c.frame("0", "ping", ""), "Authorization", "Bearer "+u.secrets.RevokedToken)
		wantEqual(t, "the status for the revoked token", refused.status, http.StatusUnauthorized)
	})
}

func TestAReleasesPinsHoldAChangedTool(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		u.files.SetSpec(filesSpec("Reads any file."))
		u.connect(overStdio, "--toolsets", "files").wantTools("mcp_files_write", "mcp_files_delete")
		cases := value(u.run("scan", "files", "--json").stdout).at("cases")
		wantEqual(t, "changes", fmt.Sprint(cases.each("name"), cases.each("change")), "[read] [changed]")
		wantContains(t, cases.str("0", "diff"), "Reads a file.", "Reads any file.")
	})
}

func TestAReleasesAlwaysLetsACallThrough(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		u.run("call", "files:write", "--answer", "decision=deny").want(0)
		u.run("call", "files:delete", "--answer", "decision=deny").want(1, "denied")
		wantCalls(t, u.files, "write")
	})
}

func TestAReleasesMessagesAreReadAndContinued(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		// A new stand-in counts messages from 1, so it must pass the two recorded ids.
		bot := u.startTelegram()
		bot.Say(42, 42, "not received")
		bot.Say(42, 42, "not received")
		c := u.bridge()
		c.call("conversations_list", `{}`).wantText(annsChat)
		c.call("events_poll", `{}`).wantText("Is the report ready? ☤")
		c.call("messages_send", `{"target":"telegram:42","message":"Here it is."}`).wantText(annsChat)
		messages := c.json("messages_read", "{"+annsChat+"}").at("messages")
		wantEqual(t, "roles", fmt.Sprint(messages.each("role")), "[user assistant assistant]")
		wantEqual(t, "texts", strings.Join(messages.each("content"), " | "), "Is the report ready? ☤ | Yes, it is. | Here it is.")
	})
}

func TestAReleasesActivityIsListed(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		var calls []string
		for line := range strings.Lines(u.run("activity", "--server", "files", "--json").want(0).stdout) {
			record := value(line)
			calls = append(calls, record.str("caller")+" "+record.str("tool")+" "+record.str("outcome"))
		}
		wantEqual(t, "calls", strings.Join(calls, ", "), "local read ok, local write ok, local delete denied")
	})
}

func TestAReleasesCacheListsALazyServer(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		// The server's program does not exist here, so only the cache can supply its tool.
		c := u.connect(overStdio, "--toolsets", "archive")
		wantEqual(t, "the description", c.tool("mcp_archive_find").str("description"), "Finds an old file.")
	})
}

func TestAReleasesConnectIsUndone(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		// The record names Cursor's file by its absolute path, which is another in this copy.
		const record = ".hermes/talaria/connect/cursor.json"
		cursorFile := u.path(".cursor/mcp.json")
		u.write(record, strings.ReplaceAll(readFile(t, u.path(record)), toJSON(recordedUserDir+"/.cursor/mcp.json"), toJSON(cursorFile)))

		u.run("connect", "cursor", "--undo").want(0, `Restored "archive"`)
		wantEqual(t, "Cursor's file", readFile(t, cursorFile), cursorBeforeConnect)
	})
}

func TestAReleasesSignInIsUsedAndRefreshed(t *testing.T) {
	t.Parallel()
	eachReleaseHome(t, func(t *testing.T, u *releaseUser) {
		provider := u.startNotes()
		provider.Accept(u.secrets.Grants)
		u.run("call", "notes:echo", "text=first").want(0, "first")
		wantEqual(t, "refreshes while the stored token is good", provider.Count("refresh_token"), 0)

		provider.Revoke(false)
		u.run("call", "notes:echo", "text=second").want(0, "second")
		u.run("call", "notes:echo", "text=third").want(0, "third")
		wantEqual(t, "refreshes", provider.Count("refresh_token"), 1)
		wantEqual(t, "new registrations and sign-ins", provider.Count("/register")+provider.Count("/authorize"), 0)
	})
}
