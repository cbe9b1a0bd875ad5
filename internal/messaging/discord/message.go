package discord

import (
	"cmp"
	"context"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// The types of message that a person writes. The rest tell of joins, pins and the like.
const (
	plainMessage = 0
	replyMessage = 19
)

type user struct {
	ID         string `json:"id"`
	Username   string `json:"username"`
	GlobalName string `json:"global_name"`
	Bot        bool   `json:"bot"`
}

type message struct {
	ID      string    `json:"id"`
	Type    int       `json:"type"`
	Channel string    `json:"channel_id"`
	Guild   string    `json:"guild_id"`
	Webhook string    `json:"webhook_id"`
	Author  user      `json:"author"`
	Time    time.Time `json:"timestamp"`
	Member  struct {
		Nick  string   `json:"nick"`
		Roles []string `json:"roles"`
	} `json:"member"`
	Reference struct {
		ID string `json:"message_id"`
	} `json:"message_reference"`
	// Forwarded holds the message that this one passes on.
	Forwarded []struct {
		Message content `json:"message"`
	} `json:"message_snapshots"`
	content
}

// content is what a message shows.
type content struct {
	Content     string `json:"content"`
	Attachments []struct {
		ID   string `json:"id"`
		Name string `json:"filename"`
		MIME string `json:"content_type"`
		Size int64  `json:"size"`
		URL  string `json:"url"`
	} `json:"attachments"`
	Stickers []struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	} `json:"sticker_items"`
}

// convert returns no message for the bot's own, for a notice and for one that shows nothing.
func (a *adapter) convert(ctx context.Context, m message, self string) ([]platform.Message, error) {
	if m.Author.ID == self || m.Type != plainMessage && m.Type != replyMessage {
		return nil, nil
	}
	if len(m.Forwarded) > 0 {
		m.content = m.Forwarded[0].Message
	}
	out := platform.Message{ID: m.ID, Time: m.Time, Text: m.Content, Sender: platform.Sender{
		ID:    m.Author.ID,
		Roles: m.Member.Roles,
		Name:  cmp.Or(m.Member.Nick, m.Author.GlobalName, m.Author.Username),
		Bot:   m.Author.Bot || m.Webhook != "" || len(m.Forwarded) > 0, // others' words must not answer an approval
	}}
	if m.Type == replyMessage {
		out.ReplyTo = m.Reference.ID
	}
	for _, f := range m.Attachments {
		out.Attachments = append(out.Attachments, platform.Attachment{
			Type: platform.AttachmentType(f.MIME), ID: f.ID, Name: f.Name, MIME: f.MIME, Size: f.Size, URL: f.URL,
		})
	}
	for _, s := range m.Stickers {
		out.Attachments = append(out.Attachments, platform.Attachment{Type: "sticker", ID: s.ID, Name: s.Name})
	}
	if out.Text == "" && len(out.Attachments) == 0 {
		return nil, nil
	}
	if m.Guild == "" {
		out.Chat = platform.Chat{Address: platform.Address{Chat: m.Channel}, Type: platform.Direct, Name: out.Sender.Name}
		return []platform.Message{out}, nil
	}
	var where channel
	err := platform.RetryRateLimits(ctx, func() (err error) {
		where, err = a.channel(ctx, m.Channel)
		return err
	})
	// A deleted channel stays unnamed. Any other failure is worth the replay, as the
	// answer says which channel a thread is in.
	if fault, _ := platform.FaultOf(err); err != nil && fault != platform.Refused {
		return nil, err
	}
	in, _ := a.guild(ctx, m.Guild) // only its name is wanted
	out.Chat = where.chat(in)
	return []platform.Message{out}, nil
}
