package interop

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/telegram/telegramtest"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/pgtest"
)

var (
	releaseName   = flag.String("release", "", "record testdata/release-`NAME`")
	releaseBinary = flag.String("release-binary", "", "the absolute `path` of the talaria binary to record")
)

// A recorded sign-in is bound to these addresses. The ports are below those that a
// system gives out as free, and differ from those of the e2e tests.
const (
	recordedProviderAddress = "127.0.0.1:27913"
	recordedServerAddress   = "127.0.0.1:27914"
)

// recordedSecrets are what the operator and the OAuth provider knew when a database
// was recorded. They open nothing but that database and the stand-ins.
type recordedSecrets struct {
	DatabaseKey string         `json:"database_key"`
	Token       string         `json:"token"`
	Grants      mcptest.Grants `json:"oauth_grants"`
}

// A releaseCluster is a database, and the stand-ins that its recorded rows refer to.
type releaseCluster struct {
	*cluster
	url      string // of the database
	files    *mcptest.Server
	provider *mcptest.Provider
	bot      *telegramtest.Server
}

func filesSpec(readDescription string) mcptest.Spec {
	const form = `{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`
	return mcptest.Spec{Tools: []string{
		fmt.Sprintf(form, "read", readDescription), fmt.Sprintf(form, "write", "Writes a file."), fmt.Sprintf(form, "delete", "Deletes a file."),
	}}
}

func newReleaseCluster(t *testing.T, key string) releaseCluster {
	database, err := pgtest.New()
	must(t, err)
	t.Cleanup(database.Close)
	c := releaseCluster{
		url:      "postgres://talaria@" + database.Address() + "/postgres?sslmode=disable",
		files:    mcptest.Stdio(t, filesSpec("Reads a file.")),
		provider: mcptest.NewProvider(t, mcptest.ListenAt(t, recordedProviderAddress)),
		bot:      telegramtest.New(t),
	}
	c.bot.AddChat(telegramtest.Chat(42))
	notes := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, c.provider.RequireToken(), mcptest.ListenAt(t, recordedServerAddress))
	c.cluster = &cluster{
		t: t, database: database,
		config: "mcp_servers:\n" + mockEntry("files", c.files, "pin: hold", "approve: [write, delete]") + mockEntry("notes", notes, "auth: oauth"),
		environ: slices.Concat(os.Environ(), c.bot.Env(), []string{
			"TELEGRAM_ALLOWED_USERS=42", "TALARIA_DATABASE=" + c.url, "TALARIA_DATABASE_KEY=" + key, "BROWSER=" + mcptest.Browser(t),
		}),
	}
	return c
}

// postgresTool runs psql or pg_dump on the database, and returns its stdout.
func (c releaseCluster) postgresTool(name string, args ...string) string {
	c.t.Helper()
	cmd := command(stepContext(c.t), name, append(args, "--dbname="+c.url)...)
	cmd.Stderr = newTranscript(c.t, "stderr of "+name)
	out, err := cmd.Output()
	must(c.t, err)
	return string(out)
}

// TestRecordRelease writes the folder of a new release. See docs/architecture.md.
func TestRecordRelease(t *testing.T) {
	if *releaseName == "" {
		t.Skip("this records a release only when -release and -release-binary are given")
	}
	dir := filepath.Join("testdata", "release-"+*releaseName)
	must(t, os.MkdirAll("testdata", 0o755))
	must(t, os.Mkdir(dir, 0o755)) // A release that is recorded is never written again.
	t.Setenv(programsVariable, t.TempDir())
	must(t, os.Symlink(*releaseBinary, program("talaria")))

	secrets := recordedSecrets{DatabaseKey: "example-key-" + rand.Text()}
	c := newReleaseCluster(t, secrets.DatabaseKey)
	const sixtyYears = 60 * 365 * 24 * 60 * 60
	c.provider.Set(mcptest.ProviderBehavior{TokenLife: sixtyYears})
	c.run("mcp", "login", "notes")
	c.run("call", "files:write", "--answer", "decision=always")
	secrets.Token = c.run("token", "create", "reader", "--tools", "files:read", "--toolsets", "messaging")
	secrets.Grants = c.provider.Grants()

	listener := c.start("--toolsets", "messaging", "--listen")
	reader := caller{token: secrets.Token}
	c.bot.Say(42, 42, "Is the report ready? ☤")
	listener.await(t, func() bool {
		return strings.Contains(reader.ask(t, listener.url, "tools/call", tool("conversations_list", object{})), "telegram:dm:42")
	})
	wantText(t, reader.ask(t, listener.url, "tools/call", tool("messages_send", object{"target": "telegram:42", "message": "Yes, it is."})), "telegram:dm:42")
	must(t, listener.process.Signal(os.Interrupt))
	<-listener.exited

	// Older versions of psql do not know the restrict commands that pg_dump adds.
	dump := regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`).ReplaceAllString(c.postgresTool("pg_dump", "--no-owner", "--no-privileges"), "")
	must(t, os.WriteFile(filepath.Join(dir, "postgres.sql"), []byte(dump), 0o644))
	encoded, err := json.MarshalIndent(secrets, "", "  ")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "secrets.json"), append(encoded, '\n'), 0o644))
}

func TestAReleasesPostgreSQLDatabaseOpens(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob(filepath.Join("testdata", "release-*"))
	must(t, err)
	if len(dirs) == 0 {
		t.Fatal("testdata has no recorded release")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			encoded, err := os.ReadFile(filepath.Join(dir, "secrets.json"))
			must(t, err)
			secrets := decode[recordedSecrets](t, encoded)
			c := newReleaseCluster(t, secrets.DatabaseKey)
			c.postgresTool("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file="+filepath.Join(dir, "postgres.sql"))
			c.provider.Accept(secrets.Grants)

			// The pins come first, before any listing could have made new ones.
			c.wantPinsToHoldAChangedTool(t)
			c.wantAlwaysToLetACallThrough(t)
			c.wantSignInToBeUsedAndRefreshed(t)
			gateway := c.start("--toolsets", "files,messaging")
			c.wantTokenToKeepItsScope(t, gateway, secrets.Token)
			c.wantMessagesToBeReadAndContinued(t, gateway, secrets.Token)
		})
	}
}

func (c releaseCluster) wantPinsToHoldAChangedTool(t *testing.T) {
	c.files.SetSpec(filesSpec("Reads any file."))
	defer c.files.SetSpec(filesSpec("Reads a file."))
	offered := decode[struct{ Tools []named }](t, []byte(c.run("tools", "list", "--toolsets", "files", "--json")))
	wantEqual(t, "the tools that are not held", sortedNames(offered.Tools), []string{"mcp_files_delete", "mcp_files_write"})
}

func (c releaseCluster) wantAlwaysToLetACallThrough(t *testing.T) {
	c.run("call", "files:write", "--answer", "decision=deny")
	_, err := c.runIn(c.newHome(), c.environ, "call", "files:delete", "--answer", "decision=deny")
	wantText(t, fmt.Sprint(err), "denied")
	wantEqual(t, "calls that reached the server", c.files.Calls(), []string{"write"})
}

func (c releaseCluster) wantSignInToBeUsedAndRefreshed(t *testing.T) {
	wantText(t, c.run("call", "notes:echo", "text=first"), "first")
	wantEqual(t, "refreshes while the stored token is good", c.provider.Count("refresh_token"), 0)
	c.provider.Revoke(false)
	wantText(t, c.run("call", "notes:echo", "text=second"), "second")
	wantEqual(t, "refreshes", c.provider.Count("refresh_token"), 1)
	wantEqual(t, "new registrations and sign-ins", c.provider.Count("/register")+c.provider.Count("/authorize"), 0)
}

func (c releaseCluster) wantTokenToKeepItsScope(t *testing.T, gateway replica, token string) {
	reader := caller{token: token}
	wantText(t, reader.ask(t, gateway.url, "tools/call", tool("mcp_files_read", object{"text": "hello"})), "hello")
	wantText(t, reader.ask(t, gateway.url, "tools/call", tool("mcp_files_write", object{})), "Unknown tool")
	stranger := caller{token: token + "x"}
	wantEqual(t, "whether another token is refused", stranger.refusedWith(t, gateway.url, http.StatusUnauthorized), true)
}

func (c releaseCluster) wantMessagesToBeReadAndContinued(t *testing.T, gateway replica, token string) {
	// A new stand-in counts messages from 1, so it must pass the two recorded ids.
	c.bot.Say(42, 42, "not received")
	c.bot.Say(42, 42, "not received")
	reader := caller{token: token}
	reader.ask(t, gateway.url, "tools/call", tool("messages_send", object{"target": "telegram:42", "message": "Here it is."}))
	answer := reader.ask(t, gateway.url, "tools/call", tool("messages_read", object{"session_key": "talaria:main:telegram:dm:42"}))
	type message struct{ Role, Content string }
	read := decode[struct{ Messages []message }](t, []byte(decode[toolResult](t, []byte(answer)).text()))
	wantEqual(t, "messages", read.Messages, []message{{"user", "Is the report ready? ☤"}, {"assistant", "Yes, it is."}, {"assistant", "Here it is."}})
}

// The e2e tests hold the JSON of every other command. This one needs PostgreSQL.
func TestDatabaseCopyKeepsItsReleasedJSON(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	home := c.newHome()
	_, err := c.runIn(home, os.Environ(), "token", "create", "reader")
	must(t, err)
	printed, err := c.runIn(home, c.environ, "database", "copy", "--json")
	must(t, err)
	report := decode[map[string]json.RawMessage](t, []byte(printed))
	wantText(t, decode[string](t, report["from"]), "talaria.db")
	rows := decode[map[string]int](t, report["rows"])
	for table := range strings.FieldsSeq("approvals chats events grants marks messages pinned_servers pins sign_ins tokens") {
		if _, counted := rows[table]; !counted {
			t.Errorf("rows.%s is missing from %s", table, printed)
		}
	}
}
