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

// A Chat is a chat or thread on a platform.
type Chat struct {
	// Key names its conversation. The first one given stays.
	Key                  string
	Platform, ID, Thread string

	// These keep their last value that was not empty.
	Type, Name, Guild, UserID, UserName string
	Encrypted                           bool

	Messages         int
	Created, Updated time.Time
}

// A Message is one of a conversation.
type Message struct {
	ID      int64
	Role    string
	Content string
	Details []byte // JSON that the store does not look into
	Time    time.Time
}

// An NewMessage is a message to store.
type NewMessage struct {
	Chat Chat
	// Origin is the same for each delivery of one message.
	Origin string
	Message
	// Event makes the message's event, once the message has its id.
	Event func(sessionKey string, m Message) Event
}

// A ChatBatch is what is stored in one step.
type ChatBatch struct {
	Messages []NewMessage
	Chats    []Chat
	// Checkpoint, if named, is set to Cursor.
	Checkpoint, Cursor string
}

// SaveChatBatch stores all of a delivery or nothing. For each arrival it returns its
// conversation's key, or "" if it was a duplicate.
func (s *Store) SaveChatBatch(ctx context.Context, d ChatBatch) (keys []string, err error) {
	keys = make([]string, len(d.Messages))
	var topic Topic
	if len(d.Messages)+len(d.Chats) > 0 {
		topic = TopicEvents
	}
	return keys, s.write(ctx, topic, func(t tx) error {
		for _, chat := range d.Chats {
			if _, err := t.putChat(chat, 0); err != nil {
				return err
			}
		}
		for i, a := range d.Messages {
			if keys[i], err = t.addMessage(a); err != nil {
				return err
			}
		}
		if d.Checkpoint == "" {
			return nil
		}
		return t.setCheckpoint(d.Checkpoint, d.Cursor)
	})
}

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

func chatFields(c *Chat) []any {
	return []any{&c.Key, &c.Platform, &c.ID, &c.Thread, &c.Type, &c.Name, &c.Guild, &c.UserID, &c.UserName, &c.Encrypted, &c.Messages, millis{&c.Created}, millis{&c.Updated}}
}

// putChat adds what is new of a chat to what is known, and returns its key.
func (t tx) putChat(news Chat, messages int) (string, error) {
	now := time.Now()
	c := Chat{Key: validText(news.Key), Platform: news.Platform, ID: validText(news.ID), Thread: validText(news.Thread), Created: now, Updated: now}
	err := t.row(`SELECT `+chatColumns+` FROM chats WHERE platform = $1 AND chat = $2 AND thread = $3`, c.Platform, c.ID, c.Thread).Scan(chatFields(&c)...)
	if errors.Is(err, sql.ErrNoRows) {
		// Ids may hold colons, so two chats can spell one key.
		var taken bool
		err = t.row(`SELECT EXISTS (SELECT 1 FROM chats WHERE session_key = $1)`, c.Key).Scan(&taken)
		if taken {
			c.Key += ":" + newID()
		}
	}
	if err != nil {
		return "", err
	}
	for field, value := range map[*string]string{&c.Type: news.Type, &c.Name: news.Name, &c.Guild: news.Guild, &c.UserID: news.UserID, &c.UserName: news.UserName} {
		*field = cmp.Or(validText(fmt.Sprintf("%.256s", value)), *field)
	}
	if messages > 0 {
		c.Messages += messages
		c.Updated = now
	}
	return c.Key, t.exec(`INSERT INTO chats (`+chatColumns+`, search) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (session_key) DO UPDATE SET type = $5, name = $6, guild = $7, user_id = $8, user_name = $9, encrypted = $10, messages = $11, updated = $13, search = $14`,
		c.Key, c.Platform, c.ID, c.Thread, c.Type, c.Name, c.Guild, c.UserID, c.UserName, c.Encrypted || news.Encrypted, c.Messages,
		c.Created.UnixMilli(), c.Updated.UnixMilli(), strings.ToLower(c.DisplayName()+"\n"+c.Key))
}

// DisplayName is the chat's name, or else that of the person last heard in it.
func (c Chat) DisplayName() string { return cmp.Or(c.Name, c.UserName) }

// Conversations returns the chats that have messages or are encrypted, newest first.
// search is a part of the name or key, in any case. Empty filters admit all.
func (s *Store) Conversations(ctx context.Context, platform, search string, limit int) ([]Chat, error) {
	pattern := "%" + strings.NewReplacer(`!`, `!!`, `%`, `!%`, `_`, `!_`).Replace(strings.ToLower(validText(search))) + "%"
	return selectAll(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats
		WHERE (messages > 0 OR encrypted) AND ($1 = '' OR platform = $1) AND search LIKE $2 ESCAPE '!' ORDER BY updated DESC LIMIT $3`, validText(platform), pattern, limit)
}

// Chats returns all known chats of a platform, or of every one.
func (s *Store) Chats(ctx context.Context, platform string) ([]Chat, error) {
	return selectAll(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats WHERE $1 = '' OR platform = $1 ORDER BY platform, chat, thread`, validText(platform))
}

// Chat returns the chat with that key.
func (s *Store) Chat(ctx context.Context, key string) (Chat, error) {
	return selectOne(ctx, s, chatFields, `SELECT `+chatColumns+` FROM chats WHERE session_key = $1`, validText(key))
}

// Messages returns a conversation's messages with ids below before, newest first.
func (s *Store) Messages(ctx context.Context, key string, before int64, limit int) ([]Message, error) {
	return selectAll(ctx, s, func(m *Message) []any { return []any{&m.ID, &m.Role, &m.Content, &m.Details, millis{&m.Time}} },
		`SELECT id, role, content, details, written FROM messages WHERE session_key = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, validText(key), before, limit)
}

// validText makes text fit for a TEXT column.
func validText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
