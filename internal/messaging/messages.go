package messaging

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/hermes"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A message is one message in the result of messages_read.
type message struct {
	ID          int64   `json:"id,string"`
	Role        string  `json:"role"`
	Content     string  `json:"content"`
	Timestamp   float64 `json:"timestamp"`
	Truncated   bool    `json:"truncated,omitempty"`
	UserID      string  `json:"user_id,omitempty"`
	UserName    string  `json:"user_name,omitempty"`
	Encrypted   bool    `json:"encrypted,omitempty"`
	Attachments int     `json:"attachment_count,omitempty"`

	attachments any // a []hermes.Attachment or a []platform.Attachment, for attachments_fetch
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// messagePage returns up to limit of a conversation's messages with ids below before, newest first,
// and the total number of its messages.
func (b *Bridge) messagePage(ctx context.Context, c conversation, before int64, limit int) (messagePage []message, total hermes.Total, err error) {
	messagePage = []message{}
	if c.Source == fromHermes {
		messages, total, err := b.hermes().Messages(ctx, c.SessionID, before, limit)
		if err != nil {
			return nil, total, hermesUnavailable(err)
		}
		for _, m := range messages {
			files := m.Attachments()
			messagePage = append(messagePage, message{ID: m.ID, Role: m.Role, Content: m.Text, Timestamp: unixSeconds(m.Time), Attachments: len(files), attachments: files})
		}
		return messagePage, total, nil
	}
	stored, err := b.options.Store.Messages(ctx, c.SessionKey, before, limit)
	for _, m := range stored {
		var d messageDetails
		_ = json.Unmarshal(m.Details, &d) // a message that Talaria sent has no details
		messagePage = append(messagePage, message{
			ID: m.ID, Role: m.Role, Content: m.Content, Timestamp: unixSeconds(m.Time),
			UserID: d.UserID, UserName: d.UserName, Encrypted: d.Encrypted, Attachments: len(d.Attachments), attachments: d.Attachments,
		})
	}
	return messagePage, hermes.Total{Count: c.messages}, err
}

type readArguments struct {
	keyArgument
	Limit    *integer `json:"limit,omitempty" jsonschema:"How many of the latest, from 1 to 200 (default 50)"`
	Before   string   `json:"before,omitempty" jsonschema:"For older messages: next_before of the last result, or any message's id"`
	MaxChars *integer `json:"max_chars,omitempty" jsonschema:"Where each text is cut, up to 65536 (default 2000)"`
}

type readResult struct {
	SessionKey string    `json:"session_key"`
	Count      int       `json:"count"`
	Total      int       `json:"total_in_session"`
	Messages   []message `json:"messages"`
	NextBefore int64     `json:"next_before,string,omitempty"`
	Encrypted  bool      `json:"encrypted,omitempty"`
	Note       string    `json:"note,omitempty"`
}

// readMessages implements messages_read.
func (b *Bridge) readMessages(ctx context.Context, _ *registry.Call, in readArguments) (result readResult, err error) {
	before := int64(math.MaxInt64)
	limit := int(in.Limit.clamp(1, maxPage, 50))
	if in.Before != "" {
		before, err = strconv.ParseInt(in.Before, 10, 64)
		if err != nil {
			return result, fmt.Errorf("before must be a message's id, not %.40q", in.Before)
		}
	}
	c, err := b.conversation(ctx, in.SessionKey)
	if err != nil {
		return result, err
	}
	// One extra message shows whether there are older ones.
	page, total, err := b.messagePage(ctx, c, before, limit+1)
	if len(page) > limit {
		page = page[:limit]
		result.NextBefore = page[limit-1].ID
	}
	slices.Reverse(page)
	for i := range page {
		page[i].Content, page[i].Truncated = truncate(page[i].Content, int(in.MaxChars.clamp(1, maxChars, 2000)))
	}
	result.SessionKey = c.SessionKey
	result.Count = len(page)
	result.Total = total.Count
	result.Messages = page
	if total.IsUpperBound {
		result.Note = "This conversation is very long, so total_in_session also counts the rows that are not shown, such as tools' results."
	}
	result.Encrypted = c.Encrypted
	if c.Encrypted {
		result.Note = "This room is end-to-end encrypted. Talaria can neither read its messages nor write to it."
	}
	return result, err
}

type attachmentsArguments struct {
	keyArgument
	MessageID string `json:"message_id" jsonschema:"The message's id, from messages_read or an event"`
}

type attachmentsResult struct {
	MessageID   string `json:"message_id"`
	Count       int    `json:"count"`
	Attachments any    `json:"attachments"`
}

// fetchAttachments implements attachments_fetch.
func (b *Bridge) fetchAttachments(ctx context.Context, _ *registry.Call, in attachmentsArguments) (attachmentsResult, error) {
	c, err := b.conversation(ctx, in.SessionKey)
	if err != nil {
		return attachmentsResult{}, err
	}
	id, _ := strconv.ParseUint(in.MessageID, 10, 62) // an invalid id matches no message below
	page, _, err := b.messagePage(ctx, c, int64(id)+1, 1)
	switch {
	case err != nil:
		return attachmentsResult{}, err
	case len(page) == 0 || page[0].ID != int64(id):
		return attachmentsResult{}, fmt.Errorf("Message not found: %.100s", in.MessageID) //nolint:staticcheck // Hermes's words
	case page[0].Attachments == 0:
		return attachmentsResult{in.MessageID, 0, []any{}}, nil
	}
	return attachmentsResult{in.MessageID, page[0].Attachments, page[0].attachments}, nil
}
