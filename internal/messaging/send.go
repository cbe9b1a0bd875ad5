package messaging

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// maxSendBytes limits the size of a message, so that one call can't flood a chat.
const maxSendBytes = 64 << 10

var errReadOnly = errors.New("talaria.messaging.read_only is set")

type sendArguments struct {
	Target  string `json:"target" jsonschema:"platform:chat, such as telegram:6308981865 or discord:#general, as channels_list gives them. A platform alone means its home channel"`
	Message string `json:"message" jsonschema:"Plain text. A long one goes out in several parts"`
}

// sendResult is the result of messages_send.
type sendResult struct {
	Success    bool     `json:"success"`
	Platform   string   `json:"platform"`
	ChatID     string   `json:"chat_id"`
	ThreadID   string   `json:"thread_id,omitempty"`
	MessageID  string   `json:"message_id,omitempty"`
	MessageIDs []string `json:"message_ids"`
	Parts      int      `json:"parts"`
	Mirrored   bool     `json:"mirrored,omitempty"`
	SessionKey string   `json:"session_key,omitempty"`
	Note       string   `json:"note,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

// A sendFailure is the error of messages_send. It tells the caller which parts of the message were
// sent, so that they are not sent twice.
type sendFailure struct {
	Text string `json:"error"`
	sendResult
	PartsSent int `json:"parts_sent"`
	// UnsurePart is the number, counted from 1, of a part that may or may not have been sent.
	UnsurePart int `json:"unsure_part,omitempty"`
	// Unsent is the text that was certainly not sent. It is set only if an earlier part was sent,
	// or may have been.
	Unsent string `json:"unsent,omitempty"`
}

func (f *sendFailure) Error() string { return f.Text }

// send implements messages_send.
func (b *Bridge) send(ctx context.Context, _ *registry.Call, in sendArguments) (result sendResult, err error) {
	switch {
	case b.settings().ReadOnly:
		return result, fmt.Errorf("nothing was sent: %w", errReadOnly)
	case strings.TrimSpace(in.Target) == "" || strings.TrimSpace(in.Message) == "":
		return result, errors.New("Both target and message are required") //nolint:staticcheck // Hermes's words
	case len(in.Message) > maxSendBytes:
		return result, fmt.Errorf("nothing was sent: the message has %d bytes, and the most is %d", len(in.Message), maxSendBytes)
	}
	name, reference := splitTarget(in.Target)
	a, err := b.account(name)
	if err != nil {
		return result, err
	}
	to, warnings, err := b.destination(ctx, a, reference)
	if err != nil {
		return result, err
	}
	p, err := a.post(ctx, to.Address, in.Message)
	result = sendResult{Success: err == nil, Platform: name, ChatID: p.to.Chat, ThreadID: p.to.Thread, MessageIDs: append([]string{}, p.ids...), Parts: len(p.parts)}
	if reference == "" {
		result.Note = fmt.Sprintf("The target is the home channel of %s (chat_id: %s)", name, p.to.Chat)
	}
	if len(p.ids) > 0 {
		to.Address = p.to
		result.MessageID = p.ids[len(p.ids)-1]
		key, mirrorErr := b.mirror(ctx, a, to.Chat, p)
		result.SessionKey, result.Mirrored = key, key != ""
		warnings = append(warnings, mirrorErr)
	}
	result.Warnings = b.warnings(warnings...)
	if err != nil {
		return result, newSendFailure(result, p, err)
	}
	return result, nil
}

// mirror stores the parts that were sent as a message of the chat's conversation, and returns the
// conversation's key. It does so even if the call has been cancelled.
func (b *Bridge) mirror(ctx context.Context, a *account, chat platform.Chat, p postResult) (key string, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	keys, err := b.options.Store.SaveChatBatch(ctx, store.ChatBatch{Messages: []store.NewMessage{{
		Chat: a.storeChat(chat), Origin: a.origin(chat.Chat, p.ids[0]), Event: messageEvent,
		Message: store.Message{Role: "assistant", Content: strings.Join(p.parts[:len(p.ids)], ""), Time: time.Now()},
	}}})
	if err != nil {
		return "", fmt.Errorf("what was sent is not in the conversation: %w", err)
	}
	return keys[0], nil
}

// newSendFailure describes a send that failed with cause after the progress recorded in p.
func newSendFailure(result sendResult, p postResult, cause error) *sendFailure {
	f := &sendFailure{sendResult: result, PartsSent: len(p.ids)}
	next := len(p.ids) // the index of the first part that is known not to have been sent
	outcome := "Nothing was sent."
	if next > 0 {
		outcome = fmt.Sprintf("The first %d of %d parts went out; do not send those again.", next, len(p.parts))
	}
	if p.unsure {
		next++
		unsureText := fmt.Sprintf("Part %d of %d may have gone out, so look before sending it again.", next, len(p.parts))
		f.UnsurePart = next
		if next == 1 {
			outcome = unsureText
		} else {
			outcome += " " + unsureText
		}
	}
	if next > 0 {
		f.Unsent = strings.Join(p.parts[next:], "")
	}
	f.Text = fmt.Sprintf("Sending failed: %v. %s", cause, outcome)
	return f
}
