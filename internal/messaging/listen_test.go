package messaging

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

func TestWhichSendersAreAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	direct, group := platform.Chat{Address: platform.Address{Chat: "5"}, Type: platform.Direct}, chatNamed("group:9", "", "")
	sender := platform.Sender{ID: "+15", Aliases: []string{"uuid"}, Roles: []string{"mods"}, Name: "ann"}
	for _, c := range []struct {
		on, environ         string
		direct, group, vote bool
	}{
		{"telegram", "", false, false, false},
		{"telegram", "TELEGRAM_ALLOWED_USERS=1,ann,150,", false, false, false},
		{"telegram", "TELEGRAM_ALLOWED_USERS=1,15", true, true, true},
		{"telegram", "GATEWAY_ALLOWED_USERS=uuid", true, true, true},
		{"telegram", "TELEGRAM_ALLOWED_USERS=*", true, true, false},
		{"telegram", "TELEGRAM_ALLOW_ALL_USERS=true", true, true, false},
		{"telegram", "GATEWAY_ALLOW_ALL_USERS=false", false, false, false},
		{"telegram", "TELEGRAM_GROUP_ALLOWED_USERS=15", false, true, true},
		{"telegram", "TELEGRAM_GROUP_ALLOWED_CHATS=group:9,5", false, true, false},
		{"telegram", "TALARIA_TELEGRAM_BOT_TOKEN=own TELEGRAM_ALLOWED_USERS=15 GATEWAY_ALLOW_ALL_USERS=true", false, false, false},
		{"telegram", "TALARIA_TELEGRAM_BOT_TOKEN=own TALARIA_TELEGRAM_ALLOWED_USERS=15", true, true, true},
		{"discord", "DISCORD_ALLOWED_ROLES=mods", true, true, true},
		{"discord", "DISCORD_ALLOWED_CHANNELS=group:9", false, false, false},
		{"matrix", "MATRIX_ALLOWED_USERS=15 MATRIX_ALLOWED_ROOMS=8", true, false, true},
		{"signal", "SIGNAL_ALLOWED_USERS=+15", true, false, true},
		{"signal", "SIGNAL_ALLOWED_USERS=+15 SIGNAL_GROUP_ALLOWED_USERS=9", true, true, true},
		{"signal", "SIGNAL_GROUP_ALLOWED_USERS=*", false, false, false},
	} {
		f.configure("", append(strings.Fields(c.environ), strings.ToUpper(c.on)+"_BOT_TOKEN=token")...)
		a, err := f.account(c.on)
		must(t, err)
		if d, g, v := a.allows(direct, sender), a.allows(group, sender), a.listsSender(group, sender); d != c.direct || g != c.group || v != c.vote {
			t.Errorf("%s: allowed directly %t, in a group %t, may answer %t", c.environ, d, g, v)
		}
	}
}

func TestAListenerGoesOnFromItsCursorAndDropsDuplicates(t *testing.T) {
	t.Parallel()
	f, cursors := newFixture(t, "", "DISCORD_ALLOWED_USERS=me"), make(chan string)
	f.adapter.receive = func(ctx context.Context, cursor string, sink platform.Sink) error {
		batch := batchOf("m1", "1", "me", "once")
		batch.Cursor = cursor + "x"
		err := sink.Store(ctx, batch)
		select {
		case cursors <- cursor:
		case <-ctx.Done():
		}
		return err
	}
	f.options.Listen = true
	f.SyncListeners()
	if first, second := <-cursors, <-cursors; first != "" || second != "x" {
		t.Errorf("began at %q and %q", first, second)
	}
	f.receive(batchOf("m1", "2", "me", "the same id in another chat"))
	want(t, f.call("events_poll", `{}`), "once", "another chat", `"latest_cursor":2`)
}

func TestReadingCutsAndPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "", "DISCORD_ALLOWED_USERS=me")
	for i := range 4 {
		f.receive(batchOf(fmt.Sprint(i), "1", "me", fmt.Sprint("text", i)))
	}
	long := batchOf("4", "1", "me", strings.Repeat("é", 2001))
	long.Messages[0].Attachments = []platform.Attachment{{Type: "image", ID: "f1"}}
	f.receive(long)
	f.receive(batchOf("5", "2", "me", "elsewhere"))
	const key = `{"session_key":"talaria:main:discord:group:1"`
	want(t, f.call("messages_read", key+`,"limit":2.0}`), `"count":2,"total_in_session":5`, "text3", `"`+strings.Repeat("é", 1999)+`…"`, `"truncated":true`, `"next_before":"4"`)
	want(t, f.call("messages_read", key+`,"before":"4","limit":1e30}`), `"count":3`, "text0", "text2", "!next_before")
	want(t, f.call("messages_read", key+`,"limit":-5,"max_chars":2001}`), `"count":1`, "!truncated")
	want(t, f.call("messages_read", key+`,"before":"yesterday"}`), "isError", "must be a message's id")
	want(t, f.call("attachments_fetch", key+`,"message_id":"5"}`), `"count":1,"attachments":[{"type":"image","id":"f1"}]`)
	want(t, f.call("attachments_fetch", key+`,"message_id":"1"}`), `"count":0,"attachments":[]`)
	want(t, f.call("attachments_fetch", key+`,"message_id":"6"}`), `isError {"error":"Message not found: 6"}`)
	want(t, f.call("conversation_get", `{"session_key":""}`), "isError", "Conversation not found")
	want(t, f.call("conversations_list", `{"search":"ROOM2","platform":"Discord"}`), `"count":1`, "group:2")
	want(t, f.call("conversations_list", `{"limit":1}`), `"count":1`, `"has_more":true`)
	want(t, f.call("events_poll", key+`,"after_cursor":4}`), `"cursor":5`, `…","truncated":true`, `"next_cursor":5,"latest_cursor":6`)
	want(t, f.call("events_poll", `{"after_cursor":900}`), `"events":[],"next_cursor":900`, "not from this database")
	want(t, f.call("events_wait", `{"after_cursor":5,"timeout_ms":0}`), "elsewhere")
	want(t, f.call("events_wait", `{"after_cursor":6,"timeout_ms":0}`), `{"event":null,"reason":"timeout"`)
}

func TestAnEncryptedRoomIsNotShownAsEmpty(t *testing.T) {
	t.Parallel()
	f, room := newFixture(t, ""), chatNamed("1", "secret", "")
	room.Encrypted = true
	f.receive(platform.Batch{Chats: []platform.Chat{room}})
	want(t, f.call("conversations_list", `{}`), `"encrypted":true`)
	want(t, f.call("messages_read", `{"session_key":"talaria:main:discord:group:1"}`), `"encrypted":true`, "end-to-end encrypted")
	want(t, f.call("channels_list", `{}`), `"encrypted":true,"writable":false`)
}
