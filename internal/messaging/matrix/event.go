package matrix

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

type event struct {
	ID       string `json:"event_id"`
	Type     string
	Sender   string
	StateKey string `json:"state_key"`
	Time     int64  `json:"origin_server_ts"`
	Content  content
	Unsigned struct {
		Previous content `json:"prev_content"`
	}
}

// content has the fields of the types of event that matter here.
type content struct {
	// of a message
	Type     string `json:"msgtype"`
	Body     string
	Filename string
	URL      string
	Info     struct {
		MIME string `json:"mimetype"`
		Size int64
	}
	Relation relation `json:"m.relates_to"`

	// of state
	Name, Alias string
	Membership  string
	DisplayName string `json:"displayname"`
	Direct      bool   `json:"is_direct"`
}

// UnmarshalJSON skips fields of the wrong type. Servers don't check content, so
// otherwise any member of any room could stop the sync with one event.
func (c *content) UnmarshalJSON(data []byte) error {
	type plain content
	_ = json.Unmarshal(data, (*plain)(c)) // the other fields are still filled
	return nil
}

// eventsSinceJoin drops the history that comes with a room that was just joined: what
// precedes the invitation, or the join if there was none. It reports whether it found that point.
func eventsSinceJoin(events []event, self string) ([]event, bool) {
	for i, e := range slices.Backward(events) {
		now, before := e.Content.Membership, e.Unsigned.Previous.Membership
		joinedUninvited := now == "join" && before != "invite" && before != "join"
		if e.Type == "m.room.member" && e.StateKey == self && (now == "invite" || joinedUninvited) {
			return events[i:], true
		}
	}
	return events, false
}

// message reports false for state, an edit, a reaction and what was deleted.
func (e event) message(chat platform.Chat) (platform.Message, bool) {
	c, related := e.Content, e.Content.Relation
	out := platform.Message{
		ID: e.ID, Chat: chat, Time: time.UnixMilli(e.Time), ReplyTo: related.InReplyTo.Event,
		Sender: platform.Sender{ID: e.Sender, Bot: c.Type == "m.notice"},
	}
	switch related.Type {
	case "m.replace", "m.annotation":
		return out, false
	case "m.thread":
		out.Chat.Thread = related.Event
		if related.FallingBack || out.ReplyTo == "" { // then it answers the thread, not its latest message
			out.ReplyTo = related.Event
		}
	}
	kind := strings.TrimPrefix(c.Type, "m.")
	switch e.Type {
	case "m.room.encrypted":
		out.Encrypted = true
		return out, true
	case "m.sticker":
		kind = "sticker"
	case "m.room.message":
	default:
		return out, false
	}
	out.Text = c.Body
	if related.InReplyTo.Event != "" {
		out.Text = withoutQuotation(c.Body)
	}
	switch kind {
	case "image", "audio", "video", "file", "sticker":
		name := cmp.Or(c.Filename, out.Text)
		out.Attachments = []platform.Attachment{{Type: kind, Name: name, MIME: c.Info.MIME, Size: c.Info.Size, ID: c.URL}}
		if out.Text == name { // the body is a caption only beside another name
			out.Text = ""
		}
	}
	return out, out.Text != "" || len(out.Attachments) > 0
}

// withoutQuotation drops the "> <@user> ..." lines that older clients put before a reply.
func withoutQuotation(body string) string {
	if !strings.HasPrefix(body, "> <") && !strings.HasPrefix(body, "> * <") {
		return body
	}
	for strings.HasPrefix(body, ">") {
		_, body, _ = strings.Cut(body, "\n")
	}
	return strings.TrimPrefix(body, "\n")
}
