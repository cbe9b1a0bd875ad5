package store

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// backlog returns a batch of n numbered messages, which go to the given number of chats in turn.
func backlog(n, chats int) ChatBatch {
	batch := ChatBatch{Checkpoint: "listener", Cursor: "after the backlog"}
	for i := range n {
		chat := fmt.Sprint(i % chats)
		batch.Messages = append(batch.Messages, NewMessage{
			Chat:   Chat{Key: "chat:" + chat, Platform: "telegram", ID: chat, UserName: fmt.Sprint("user", i)},
			Origin: fmt.Sprint("origin", i), Message: Message{Role: "user", Content: fmt.Sprint(i), Time: time.Now()},
			Event: func(key string, m Message) Event {
				return Event{Type: MessageEvent, SessionKey: key, Content: m.Content, MessageID: fmt.Sprint(m.ID)}
			},
		})
	}
	return batch
}

func TestAnInterruptedBacklogKeepsItsProgressButNotItsCursor(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	const stored = 3 * chunkSize
	batch := backlog(100, 3)
	batch.Messages[stored+1].Event = func(string, Message) Event {
		cancel()
		return Event{}
	}
	keys, err := s.SaveChatBatch(interrupted, batch)
	want(t, "the error", err, context.Canceled)
	want(t, "the keys around the failure", fmt.Sprintf("%q", keys[stored-1:stored+1]), `["chat:2" ""]`)
	cursor, err := s.Checkpoint(ctx, batch.Checkpoint)
	must(t, err)
	want(t, "the cursor after the failure", cursor, "")

	batch = backlog(100, 3)
	batch.Messages = append(batch.Messages[:99], batch.Messages[98]) // a duplicate within one chunk
	keys, err = s.SaveChatBatch(ctx, batch)
	must(t, err)
	want(t, "the keys of the second delivery", fmt.Sprintf("%q %q", keys[stored-1:stored+1], keys[98:]), `["" "chat:0"] ["chat:2" ""]`)
	cursor, err = s.Checkpoint(ctx, batch.Checkpoint)
	must(t, err)
	want(t, "the cursor", cursor, batch.Cursor)
	events, err := s.EventsAfter(ctx, 0, "", 200)
	must(t, err)
	want(t, "events", len(events), 99)
	for i, e := range events {
		want(t, "event", e, Event{Cursor: int64(i + 1), Type: MessageEvent, SessionKey: fmt.Sprint("chat:", i%3), Content: fmt.Sprint(i), MessageID: fmt.Sprint(i + 1)})
	}
	chat, err := s.Chat(ctx, "chat:0")
	must(t, err)
	want(t, "the chat", fmt.Sprint(chat.Messages, " ", chat.UserName), "33 user96")
}

func TestTheLastPinOfAnItemWins(t *testing.T) {
	s := newDatabase(t)()
	must(t, s.ReplacePins(t.Context(), "git", []Pin{{Item: "a", Digest: "1", Definition: []byte("one"), Approved: true}, {Item: "a", Digest: "2", Definition: []byte("two"), Approved: true}}))
	definition, err := s.PinnedDefinition(t.Context(), "git", "a")
	must(t, err)
	want(t, "the definition", string(definition), "two")
}
