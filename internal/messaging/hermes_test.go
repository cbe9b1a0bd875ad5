package messaging

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/hermes"
)

const hermesSchema = `PRAGMA journal_mode = WAL;
CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT, user_id TEXT, session_key TEXT, chat_id TEXT, chat_type TEXT, thread_id TEXT, display_name TEXT,
	origin_json TEXT, started_at REAL, ended_at REAL, last_activity_at REAL, input_tokens INTEGER, output_tokens INTEGER);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content TEXT, timestamp REAL, active INTEGER DEFAULT 1);
CREATE INDEX idx_messages_session ON messages (session_id, timestamp);
CREATE INDEX idx_sessions_session_key ON sessions (session_key, started_at DESC);`

// openSQL stays open, as Hermes does, so that its commits stay in the WAL.
func openSQL(t testing.TB, path, statements string) (exec func(string, ...any)) {
	db, err := sql.Open("sqlite", path)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	exec = func(statement string, args ...any) {
		t.Helper()
		_, err := db.ExecContext(t.Context(), statement, args...)
		must(t, err)
	}
	exec(statements)
	return exec
}

func withHermes(t *testing.T) (dir string, exec func(string, ...any)) {
	dir = t.TempDir()
	return dir, openSQL(t, filepath.Join(dir, "state.db"), hermesSchema+`
		INSERT INTO sessions (id, source, session_key, chat_id, chat_type, display_name, origin_json, started_at, ended_at, input_tokens, output_tokens) VALUES
			('now', 'discord', 'agent:main:discord:dm:5', '5', 'dm', 'Ann', '{"user_name":"ann","chat_id":5}', 200, NULL, 3, 4),
			('reset', 'discord', 'agent:main:discord:dm:5', '5', 'dm', 'Ann', NULL, 100, NULL, 0, 0),
			('older', 'slack', 'agent:main:slack:group:C1', 'C1', 'group', 'ops', 'not JSON', 50, NULL, NULL, NULL),
			('stale', 'slack', 'agent:main:slack:dm:D1', 'D1', 'dm', 'Bob', NULL, 10, NULL, 0, 0),
			('ended', 'slack', 'agent:main:slack:dm:D1', 'D1', 'dm', 'Bob', NULL, 300, 301, 0, 0),
			('cli', 'cli', NULL, NULL, NULL, NULL, NULL, 400, NULL, 0, 0);
		INSERT INTO messages (session_id, role, content, timestamp, active) VALUES
			('reset', 'user', 'forgotten', 101, 1), ('now', 'user', 'first', 201.5, 1), ('now', 'tool', 'output', 202, 1), ('now', 'assistant', NULL, 202, 1),
			('now', 'user', 'rewound', 203, 0), ('now', 'assistant', 'here MEDIA:/tmp/a.png', 204, 1);`)
}

func TestHermessConversationsAppearBesideOurs(t *testing.T) {
	t.Parallel()
	dir, exec := withHermes(t)
	exec(`INSERT INTO messages (session_id, role, content, timestamp) VALUES ('now', 'user', ?, 205)`,
		"\x00json:"+`[{"type":"text","text":"look"},{"type":"image_url","image_url":{"url":"https://example.com/a"}},{"type":"text","text":"here"},{"type":"audio","n":1}]`)
	f := fixtureIn(t, dir, "")
	want(t, f.sendTo("discord:ann", "hi"), `"chat_id":"5"`)
	want(t, f.call("conversations_list", `{}`), `"count":3`, "talaria:main:discord:dm:5", `"session_id":"now"`, `"user_name":"ann"`, `"session_id":"older"`)
	want(t, f.call("conversations_list", `{"platform":"SLACK","search":"OP"}`), `"count":1`, `"source":"hermes"`)
	exec(`UPDATE sessions SET last_activity_at = 9e9 WHERE id = 'older'`)
	want(t, f.call("conversations_list", `{"limit":1}`), `"session_id":"older"`, `"has_more":true`)
	const key = `{"session_key":"agent:main:discord:dm:5"`
	want(t, f.call("conversation_get", key+`}`), `"chat_id":"5","thread_id":null,"target":"discord:5"`, `"total_tokens":7`)
	want(t, f.call("conversation_get", `{"session_key":"agent:main:slack:dm:D1"}`), "Conversation not found")
	want(t, f.call("messages_read", key+`,"limit":2}`), `"count":2,"total_in_session":3`, `"id":"6"`, `"content":"look\nhere"`, `"next_before":"6"`)
	want(t, f.call("messages_read", key+`,"before":"6"}`), `"messages":[{"id":"2","role":"user","content":"first","timestamp":201.5}]}`)
	want(t, f.call("attachments_fetch", key+`,"message_id":"6"}`), `[{"type":"media","path":"/tmp/a.png"}]`)
	want(t, f.call("attachments_fetch", key+`,"message_id":"7"}`), `[{"type":"image","url":"https://example.com/a"},{"type":"audio","data":{"type":"audio","n":1}}]`)
	want(t, f.call("attachments_fetch", key+`,"message_id":"1"}`), "Message not found")
}

func TestALongConversationOfHermesIsPagedByID(t *testing.T) {
	t.Parallel()
	dir, exec := withHermes(t)
	exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO messages (session_id, role, content, timestamp) SELECT 'now', 'tool', 'output', 300 FROM n`, hermes.MaxCountedRows)
	exec(`INSERT INTO messages (session_id, role, content, timestamp) VALUES ('cli', 'user', 'private', 301), ('now', 'user', 'clock set back', 1)`)
	f := fixtureIn(t, dir, "")
	const key = `{"session_key":"agent:main:discord:dm:5"`
	want(t, f.call("messages_read", key+`,"limit":2}`), fmt.Sprintf(`"count":2,"total_in_session":%d`, hermes.MaxCountedRows+6),
		"clock set back", `"next_before":"6"`, "very long", "!private", "!output")
	want(t, f.call("messages_read", key+`,"before":"6"}`), `"count":1,`, `"content":"first"`, "!next_before")
	want(t, f.call("attachments_fetch", key+`,"message_id":"6"}`), "/tmp/a.png")
}

func TestEachNewMessageOfHermesIsOneEvent(t *testing.T) {
	t.Parallel()
	dir, exec := withHermes(t)
	first, second := fixtureIn(t, dir, ""), fixtureIn(t, dir, "")
	want(t, first.call("events_poll", `{}`), `"events":[]`)
	waited := make(chan string)
	go func() { waited <- second.call("events_wait", `{"timeout_ms":300000}`) }()
	exec(`INSERT INTO messages (session_id, role, content, timestamp) VALUES ('cli', 'user', 'private', 204), ('now', 'user', 'tie1', 204), ('now', 'user', 'tie2', 204)`)
	want(t, first.call("events_poll", `{}`), "tie1", "tie2", `"latest_cursor":2`, "!private")
	want(t, <-waited, `"cursor":1,"type":"message","session_key":"agent:main:discord:dm:5","role":"user","content":"tie1","timestamp":"204","message_id":"8"`)

	// More than a batch, while no Talaria looks.
	exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO messages (session_id, role, content, timestamp) SELECT 'now', 'user', 'later', 300 FROM n`, hermesBatch+1)
	want(t, fixtureIn(t, dir, "").call("events_poll", `{"after_cursor":2}`), "later", fmt.Sprintf(`"latest_cursor":%d`, hermesBatch+3))

	// Ids begin anew in a database that took the old one's place.
	exec(`DELETE FROM messages; DELETE FROM sqlite_sequence`)
	first.call("events_poll", `{}`)
	exec(`INSERT INTO messages (session_id, role, content, timestamp) VALUES ('now', 'user', 'afresh', 400)`)
	want(t, first.call("events_poll", fmt.Sprintf(`{"after_cursor":%d}`, hermesBatch+3)), "afresh")
}

func TestAnOlderHermesThatStartsLaterIsFollowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.write("sessions/sessions.json", `{"k": {"session_id": "s", "platform": "discord"}}`)
	openSQL(t, filepath.Join(f.dir, "state.db"), `CREATE TABLE sessions (id TEXT, source TEXT, started_at REAL);
		CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id TEXT, role TEXT, content TEXT, timestamp REAL);
		INSERT INTO messages VALUES (1, 's', 'user', 'hello', 1), (2, 'other', 'user', 'private', 2)`)
	want(t, f.call("messages_read", `{"session_key":"k"}`), `"total_in_session":1`, "hello")
	want(t, f.call("events_poll", `{}`), `"session_key":"k"`, "hello", "!private")
}

func TestADamagedHermesDatabaseHidesOnlyItsConversations(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "", "DISCORD_ALLOWED_USERS=me")
	f.write("state.db", "this is no database, though it is long enough to be taken for one")
	f.receive(batchOf("1", "1", "me", "hello"))
	want(t, f.call("conversations_list", `{}`), `"count":1`, "warnings", "state.db can't be read")
	want(t, f.call("events_poll", `{}`), "hello", "warnings")
	want(t, f.call("messages_read", `{"session_key":"agent:main:discord:dm:1"}`), "isError", "Session database unavailable")
}
