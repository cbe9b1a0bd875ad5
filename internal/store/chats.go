package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Chat is a chat or thread on a messaging platform. Platform, ID and Thread identify it.
type Chat struct {
	// Key is the session key of the chat's conversation. It never changes once it is stored.
	Key                  string
	Platform, ID, Thread string

	// An update with an empty value leaves these fields as they are, and never clears Encrypted.
	Type, Name, Guild, UserID, UserName string
	Encrypted                           bool

	// The store maintains these fields. Updated is when the last message was stored.
	Messages         int
	Created, Updated time.Time
}

// A Message is one message of a conversation. Its ID is the cursor of its event.
type Message struct {
	ID      int64
	Role    string
	Content string
	Details []byte // JSON that is opaque to the store
	Time    time.Time
}

// A NewMessage is a message to be stored, with the chat that it belongs to.
type NewMessage struct {
	Chat Chat
	// Origin identifies the message across repeated deliveries, so that duplicates can be dropped.
	Origin string
	Message
	// Event builds the message's event. It is called after the message's ID has been assigned.
	Event func(sessionKey string, m Message) Event
}

// A ChatBatch is the messages and chat updates that are stored in one transaction.
type ChatBatch struct {
	Messages []NewMessage
	Chats    []Chat
	// Checkpoint, unless it is empty, names a checkpoint that is set to Cursor.
	Checkpoint, Cursor string
}

// SaveChatBatch stores a batch in one transaction. For each message it returns the key of its
// conversation, or "" if the message was a duplicate.
func (s *Store) SaveChatBatch(ctx context.Context, batch ChatBatch) (keys []string, err error) {
	keys = make([]string, len(batch.Messages))
	var topic Topic
	if len(batch.Messages)+len(batch.Chats) > 0 {
		topic = TopicEvents
	}
	return keys, s.write(ctx, topic, func(t tx) error {
		for _, chat := range batch.Chats {
			if _, err := t.putChat(chat, 0); err != nil {
				return err
			}
		}
		for i, a := range batch.Messages {
			if keys[i], err = t.addMessage(a); err != nil {
				return err
			}
		}
		if batch.Checkpoint == "" {
			return nil
		}
		return t.setCheckpoint(batch.Checkpoint, batch.Cursor)
	})
}

// addMessage stores a message and its event, and returns the conversation's key. For a duplicate it
// stores nothing and returns "".
func (t tx) addMessage(a NewMessage) (key string, err error) {
	var known bool
	if err := t.row(`SELECT EXISTS (SELECT 1 FROM messages WHERE origin = $1)`, a.Origin).Scan(&known); err != nil || known {
		return "", err
	}
	if key, err = t.putChat(a.Chat, 1); err != nil {
		return "", err
	}
	if a.ID, err = t.nextCursor(); err != nil {
		return "", err
	}
	err = t.exec(`INSERT INTO messages VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		a.ID, key, a.Origin, a.Role, append([]byte{}, a.Content...), append([]byte{}, a.Details...), a.Time.UnixMilli())
	if err != nil {
		return "", err
	}
	event := a.Event(key, a.Message)
	event.Cursor = a.ID
	return key, t.addEvent(event)
}

const chatColumns = `session_key, platform, chat, thread, type, name, guild, user_id, user_name, encrypted, messages, created, updated`

// chatFields returns the scan targets for chatColumns.
func chatFields(c *Chat) []any {
	return []any{&c.Key, &c.Platform, &c.ID, &c.Thread, &c.Type, &c.Name, &c.Guild, &c.UserID, &c.UserName, &c.Encrypted, &c.Messages, millis{&c.Created}, millis{&c.Updated}}
}

// putChat inserts a chat or merges update into the stored one, adds messages to its message count,
// and returns its key.
func (t tx) putChat(update Chat, messages int) (string, error) {
	now := time.Now()
	c := Chat{Key: validText(update.Key), Platform: update.Platform, ID: validText(update.ID), Thread: validText(update.Thread), Created: now, Updated: now}
	err := t.row(`SELECT `+chatColumns+` FROM chats WHERE platform = $1 AND chat = $2 AND thread = $3`, c.Platform, c.ID, c.Thread).Scan(chatFields(&c)...)
	if errors.Is(err, sql.ErrNoRows) {
		// Ids may contain colons, so two different chats can produce the same key. The later one
		// gets a random suffix.
		var taken bool
		err = t.row(`SELECT EXISTS (SELECT 1 FROM chats WHERE session_key = $1)`, c.Key).Scan(&taken)
		if taken {
			c.Key += ":" + newID()
		}
	}
	if err != nil {
		return "", err
	}
	// Take each value of the update that is not empty, cut to 256 characters.
	for field, value := range map[*string]string{&c.Type: update.Type, &c.Name: update.Name, &c.Guild: update.Guild, &c.UserID: update.UserID, &c.UserName: update.UserName} {
		*field = cmp.Or(validText(fmt.Sprintf("%.256s", value)), *field)
	}
	if messages > 0 {
		c.Messages += messages
		c.Updated = now
	}
	return c.Key, t.exec(`INSERT INTO chats (`+chatColumns+`, search) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (session_key) DO UPDATE SET type = $5, name = $6, guild = $7, user_id = $8, user_name = $9, encrypted = $10, messages = $11, updated = $13, search = $14`,
		c.Key, c.Platform, c.ID, c.Thread, c.Type, c.Name, c.Guild, c.UserID, c.UserName, c.Encrypted || update.Encrypted, c.Messages,
		c.Created.UnixMilli(), c.Updated.UnixMilli(), strings.ToLower(c.DisplayName()+"\n"+c.Key))
}

// DisplayName returns the chat's name, or else the name of the last person who wrote in it.
func (c Chat) DisplayName() string { return cmp.Or(c.Name, c.UserName) }

// Conversations returns the chats that have messages or are encrypted, most recently updated first.
// search matches any part of the name or key, ignoring case. An empty platform or search matches
// every chat.
func (s *Store) Conversations(ctx context.Context, platform, search string, limit int) ([]Chat, error) {
	pattern := "%" + strings.NewReplacer(`!`, `!!`, `%`, `!%`, `_`, `!_`).Replace(strings.ToLower(validText(search))) + "%"
	return selectAll(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats
		WHERE (messages > 0 OR encrypted) AND ($1 = '' OR platform = $1) AND search LIKE $2 ESCAPE '!' ORDER BY updated DESC LIMIT $3`, validText(platform), pattern, limit)
}

// Chats returns all known chats of a platform, or of all platforms if platform is empty.
func (s *Store) Chats(ctx context.Context, platform string) ([]Chat, error) {
	return selectAll(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats WHERE $1 = '' OR platform = $1 ORDER BY platform, chat, thread`, validText(platform))
}

// Chat returns the chat with the given key, or [ErrNotFound].
func (s *Store) Chat(ctx context.Context, key string) (Chat, error) {
	return selectOne(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats WHERE session_key = $1`, validText(key))
}

// Messages returns a conversation's messages with ids below before, newest first.
func (s *Store) Messages(ctx context.Context, key string, before int64, limit int) ([]Message, error) {
	return selectAll(ctx, s, func(m *Message) []any { return []any{&m.ID, &m.Role, &m.Content, &m.Details, millis{&m.Time}} },
		`SELECT id, role, content, details, written FROM messages WHERE session_key = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, validText(key), before, limit)
}

// validText replaces invalid UTF-8 and NUL characters, which PostgreSQL refuses in a TEXT column.
func validText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
