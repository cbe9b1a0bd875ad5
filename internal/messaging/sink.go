package messaging

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// keyPrefix stands where Hermes's keys have "agent", so that no key means two conversations.
	keyPrefix = "talaria:main:"
	// maxLoggedIgnored is how many strangers a listener names in the log.
	maxLoggedIgnored = 100
	// maxChars bounds a stored text, and is above every platform's own limit.
	maxChars      = 65_536
	encryptedText = "[An encrypted message, which Talaria can't read]"
)

// A listener receives for one account. It is the adapter's [platform.Sink].
type listener struct {
	bridge        *Bridge
	account       *account
	markReceiving func()
	connected     atomic.Bool

	mu            sync.Mutex // guards unheard
	loggedIgnored map[string]bool
}

// messageDetails is what is stored with a message beside its text.
type messageDetails struct {
	UserID      string                `json:"user_id,omitempty"`
	UserName    string                `json:"user_name,omitempty"`
	Encrypted   bool                  `json:"encrypted,omitempty"`
	Attachments []platform.Attachment `json:"attachments,omitempty"`
}

func (l *listener) Allows(chat platform.Chat, sender platform.Sender) bool {
	return l.bridge.checkEnabled() == nil && l.account.allows(chat, sender)
}

func (l *listener) Store(ctx context.Context, batch platform.Batch) error {
	if err := l.bridge.checkEnabled(); err != nil {
		return err
	}
	var d store.ChatBatch
	if batch.Cursor != "" {
		d.Checkpoint, d.Cursor = l.account.role(), batch.Cursor
	}
	for _, chat := range batch.Chats {
		d.Chats = append(d.Chats, l.account.storeChat(chat))
	}
	var receipts []acknowledgement
	for _, m := range batch.Messages {
		if !l.Allows(m.Chat, m.Sender) {
			l.logIgnored(m)
			continue
		}
		// Deciding comes first: after a crash in between, the reply is delivered again.
		r, err := l.bridge.handleApprovalReply(ctx, l.account, m)
		if err != nil {
			return err
		}
		d.Messages = append(d.Messages, l.account.storeMessage(m))
		receipts = append(receipts, r)
		if r.decided {
			l.bridge.acknowledge(l.account, r)
		}
	}
	if len(d.Messages)+len(d.Chats) > 0 || d.Checkpoint != "" {
		keys, err := l.bridge.options.Store.SaveChatBatch(ctx, d)
		if err != nil {
			return err
		}
		for i, r := range receipts {
			isNew := keys[i] != ""
			if isNew && r.text != "" && !r.decided {
				l.bridge.acknowledge(l.account, r)
			}
		}
	}
	if !l.connected.Swap(true) {
		l.account.variables.Log().Info("listening")
		l.markReceiving()
	}
	return nil
}

// logIgnored logs what it would take to hear a sender, once, and nothing of the text.
func (l *listener) logIgnored(m platform.Message) {
	a := l.account
	id, variable := m.Sender.ID, a.variables.FullName(a.variable("ALLOWED_USERS"))
	if narrowing := a.excludingVariable(m.Chat); narrowing != "" {
		id, variable = m.Chat.Chat, narrowing
	}
	id = redact.OneLine(id, 256)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.loggedIgnored[id] && len(l.loggedIgnored) < maxLoggedIgnored {
		l.loggedIgnored[id] = true
		a.variables.Log().Warn("ignored a message; to hear such messages, add the id to "+variable, "id", id, "sender", redact.OneLine(m.Sender.Name, 60))
	}
}

func (a *account) storeChat(chat platform.Chat) store.Chat {
	kind := string(chat.Type)
	if kind == "" {
		kind = "chat"
	}
	return store.Chat{
		Key:      fmt.Sprintf("%s%s:%s:%s", keyPrefix, a.kind.Name, kind, chat.Address),
		Platform: a.kind.Name, ID: chat.Chat, Thread: chat.Thread, Type: string(chat.Type), Name: chat.Name, Guild: chat.Guild, Encrypted: chat.Encrypted,
	}
}

func (a *account) storeMessage(m platform.Message) store.NewMessage {
	chat := a.storeChat(m.Chat)
	chat.UserID, chat.UserName = m.Sender.ID, m.Sender.Name
	chat.Encrypted = chat.Encrypted || m.Encrypted
	if m.Encrypted {
		m.Text = encryptedText
	}
	if m.Time.IsZero() {
		m.Time = time.Now()
	}
	text, _ := truncate(m.Text, maxChars)
	extra, _ := json.Marshal(messageDetails{m.Sender.ID, m.Sender.Name, m.Encrypted, m.Attachments}) // it has nothing that could fail
	return store.NewMessage{
		Chat: chat, Origin: a.origin(m.Chat.Chat, m.ID), Event: messageEvent,
		Message: store.Message{Role: "user", Content: text, Details: extra, Time: m.Time},
	}
}
