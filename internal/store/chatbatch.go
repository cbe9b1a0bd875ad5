package store

import (
	"context"
	"slices"
)

// chunkSize is the number of messages and chat updates that are stored in one transaction. Each
// chat in it costs up to three round trips, and a transaction on PostgreSQL has statementTimeout.
const chunkSize = 10

// A NewMessage is a message to be stored, with the chat that it belongs to.
type NewMessage struct {
	Chat Chat
	// Origin identifies the message across repeated deliveries, so that duplicates can be dropped.
	Origin string
	Message
	// Event builds the message's event. It is called after the message's ID has been assigned.
	Event func(sessionKey string, m Message) Event
}

// A ChatBatch is the messages and chat updates that arrived together.
type ChatBatch struct {
	Messages []NewMessage
	Chats    []Chat
	// Checkpoint, unless it is empty, names a checkpoint that is set to Cursor.
	Checkpoint, Cursor string
}

// SaveChatBatch stores a batch in order, in small transactions, so that a backlog of any size gets
// through to a distant database. The checkpoint is set in the last of them, so a batch that failed
// can be saved again.
//
// For each message it returns the key of its conversation, or "" if the message was a duplicate or
// was not stored. The keys are valid even if there is an error.
func (s *Store) SaveChatBatch(ctx context.Context, batch ChatBatch) ([]string, error) {
	keys := make([]string, len(batch.Messages))
	for saved := 0; ; {
		chunk := batch.takeChunk()
		chunkKeys, err := s.saveChunk(ctx, chunk)
		if err != nil {
			return keys, err
		}
		saved += copy(keys[saved:], chunkKeys)
		if batch.size() == 0 {
			return keys, nil
		}
	}
}

func (b *ChatBatch) size() int { return len(b.Chats) + len(b.Messages) }

// takeChunk removes the first chunkSize chats and messages from b, and returns them. Only the chunk
// that empties b has the checkpoint.
func (b *ChatBatch) takeChunk() (chunk ChatBatch) {
	chats := min(len(b.Chats), chunkSize)
	messages := min(len(b.Messages), chunkSize-chats)
	chunk.Chats, b.Chats = b.Chats[:chats], b.Chats[chats:]
	chunk.Messages, b.Messages = b.Messages[:messages], b.Messages[messages:]
	if b.size() == 0 {
		chunk.Checkpoint, chunk.Cursor = b.Checkpoint, b.Cursor
	}
	return chunk
}

// saveChunk is like [Store.SaveChatBatch], but uses one transaction.
func (s *Store) saveChunk(ctx context.Context, chunk ChatBatch) (keys []string, err error) {
	var topic Topic
	if chunk.size() > 0 {
		topic = TopicEvents
	}
	err = s.write(ctx, topic, func(t tx) (err error) {
		for _, chat := range chunk.Chats {
			if _, err := t.putChat(0, chat); err != nil {
				return err
			}
		}
		keys, err = t.addMessages(chunk.Messages)
		if err != nil || chunk.Checkpoint == "" {
			return err
		}
		return t.setCheckpoint(chunk.Checkpoint, chunk.Cursor)
	})
	return keys, err
}

// addMessages stores messages and their events. For each it returns the conversation's key, or ""
// for a duplicate.
func (t tx) addMessages(messages []NewMessage) ([]string, error) {
	keys := make([]string, len(messages))
	fresh, err := t.newMessageIndexes(messages)
	if err != nil || len(fresh) == 0 {
		return keys, err
	}
	// Each chat is written once, with the updates from all of its messages.
	updates := map[chatID][]Chat{}
	var chats []chatID // ordered by their last message
	for _, i := range fresh {
		id := messages[i].Chat.id()
		updates[id] = append(updates[id], messages[i].Chat)
		chats = append(slices.DeleteFunc(chats, func(other chatID) bool { return other == id }), id)
	}
	chatKeys := map[chatID]string{}
	for _, id := range chats {
		chatKeys[id], err = t.putChat(len(updates[id]), updates[id]...)
		if err != nil {
			return nil, err
		}
	}
	first, err := t.nextCursor()
	if err != nil {
		return nil, err
	}
	var rows [][]any
	var events []Event
	for n, i := range fresh {
		m := messages[i]
		m.ID, keys[i] = first+int64(n), chatKeys[m.Chat.id()]
		rows = append(rows, []any{m.ID, keys[i], m.Origin, m.Role, append([]byte{}, m.Content...), append([]byte{}, m.Details...), m.Time.UnixMilli()})
		events = append(events, m.Event(keys[i], m.Message))
	}
	if err := t.execRows(`INSERT INTO messages VALUES ROWS`, rows); err != nil {
		return nil, err
	}
	return keys, t.insertEvents(first, events)
}

// A chatID is the fields that identify a chat.
type chatID struct{ platform, chat, thread string }

func (c Chat) id() chatID { return chatID{c.Platform, c.ID, c.Thread} }

// newMessageIndexes returns the indexes of the messages that are neither stored nor the same as an
// earlier one in the list.
func (t tx) newMessageIndexes(messages []NewMessage) (indexes []int, err error) {
	if len(messages) == 0 {
		return nil, nil
	}
	var origins []any
	for _, m := range messages {
		origins = append(origins, m.Origin)
	}
	rows, err := t.QueryContext(t.ctx, `SELECT origin FROM messages WHERE origin IN `+placeholders([][]any{origins}), origins...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	known := map[string]bool{}
	for rows.Next() {
		var origin string
		if err := rows.Scan(&origin); err != nil {
			return nil, err
		}
		known[origin] = true
	}
	for i, m := range messages {
		if !known[m.Origin] {
			indexes = append(indexes, i)
		}
		known[m.Origin] = true
	}
	return indexes, rows.Err()
}
