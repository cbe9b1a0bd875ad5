package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/hermes"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// These are the values of a conversation's source: the program whose database holds it.
const fromTalaria, fromHermes = "talaria", "hermes"

// A conversationSummary is one conversation in the result of conversations_list.
type conversationSummary struct {
	SessionKey  string    `json:"session_key"`
	SessionID   string    `json:"session_id"`
	Platform    string    `json:"platform"`
	ChatType    string    `json:"chat_type"`
	DisplayName string    `json:"display_name"`
	ChatName    string    `json:"chat_name"`
	UserName    string    `json:"user_name"`
	Updated     localTime `json:"updated_at"`
	Source      string    `json:"source"`
	Encrypted   bool      `json:"encrypted,omitempty"`
}

// A conversation is the result of conversation_get.
type conversation struct {
	conversationSummary
	ChatID       string    `json:"chat_id"`
	ThreadID     *string   `json:"thread_id"`
	Target       string    `json:"target"`
	Created      localTime `json:"created_at"`
	InputTokens  int64     `json:"input_tokens"`
	OutputTokens int64     `json:"output_tokens"`
	TotalTokens  int64     `json:"total_tokens"`

	messages int // the number of messages; set only if the source is Talaria
}

// A localTime is encoded as Hermes encodes times: in local time, without a zone. The zero time is
// the empty string.
type localTime struct{ at time.Time }

func (t localTime) MarshalText() ([]byte, error) {
	if t.at.IsZero() {
		return nil, nil
	}
	return t.at.Local().AppendFormat(nil, "2006-01-02T15:04:05.000000"), nil
}

// withAddress returns c with its chat id, thread id and target set.
func (c conversation) withAddress(chat, thread string) conversation {
	c.ChatID = chat
	if chat != "" {
		c.Target = c.Platform + ":" + chat
	}
	if thread != "" {
		c.ThreadID = &thread
		c.Target += ":" + thread
	}
	return c
}

func talariaConversation(c store.Chat) conversation {
	return conversation{
		conversationSummary: conversationSummary{c.Key, digest(c.Key), c.Platform, c.Type, c.DisplayName(), c.Name, c.UserName, localTime{c.Updated}, fromTalaria, c.Encrypted},
		Created:             localTime{c.Created}, messages: c.Messages,
	}.withAddress(c.ID, c.Thread)
}

func hermesConversation(c hermes.Conversation) conversation {
	return conversation{
		conversationSummary: conversationSummary{c.Key, c.SessionID, c.Platform, c.ChatType, c.DisplayName, c.ChatName, c.UserName, localTime{c.Updated}, fromHermes, false},
		Created:             localTime{c.Created}, InputTokens: c.InputTokens, OutputTokens: c.OutputTokens, TotalTokens: c.TotalTokens,
	}.withAddress(c.ChatID, c.ThreadID)
}

type listArguments struct {
	Platform string   `json:"platform,omitempty" jsonschema:"Only this platform, such as telegram"`
	Limit    *integer `json:"limit,omitempty" jsonschema:"How many, from 1 to 200 (default 50)"`
	Search   string   `json:"search,omitempty" jsonschema:"A part of the name or key, in any case"`
}

type listResult struct {
	Count         int                   `json:"count"`
	Conversations []conversationSummary `json:"conversations"`
	HasMore       bool                  `json:"has_more"`
	Warnings      []string              `json:"warnings,omitempty"`
}

// listConversations implements conversations_list.
func (b *Bridge) listConversations(ctx context.Context, _ *registry.Call, in listArguments) (listResult, error) {
	limit := int(in.Limit.clamp(1, maxPage, 50))
	platformName := strings.ToLower(strings.TrimSpace(in.Platform))
	search := strings.ToLower(in.Search)
	talariaChats, err := b.options.Store.Conversations(ctx, platformName, search, limit+1)
	if err != nil {
		return listResult{}, err
	}
	all := []conversationSummary{}
	for _, c := range talariaChats {
		all = append(all, talariaConversation(c).conversationSummary)
	}
	var filter hermes.Filter
	// Hermes's conversations are filtered below, so their number can be limited in the query only
	// if there is no filter.
	if platformName == "" && search == "" {
		filter.Newest = limit + 1
	}
	hermesConversations, hermesErr := b.hermes().Conversations(ctx, filter)
	for _, c := range hermesConversations {
		if (platformName == "" || strings.EqualFold(c.Platform, platformName)) && strings.Contains(strings.ToLower(c.DisplayName+"\n"+c.ChatName+"\n"+c.Key), search) {
			all = append(all, hermesConversation(c).conversationSummary)
		}
	}
	slices.SortFunc(all, func(x, y conversationSummary) int {
		return cmp.Or(y.Updated.at.Compare(x.Updated.at), strings.Compare(x.SessionKey, y.SessionKey))
	})
	page := all[:min(limit, len(all))]
	return listResult{len(page), page, len(all) > limit, b.warnings(hermesErr)}, nil
}

type keyArgument struct {
	SessionKey string `json:"session_key" jsonschema:"The conversation's key, from conversations_list"`
}

// getConversation implements conversation_get.
func (b *Bridge) getConversation(ctx context.Context, _ *registry.Call, in keyArgument) (conversation, error) {
	return b.conversation(ctx, in.SessionKey)
}

// conversation looks up a session key in Talaria's store or in Hermes's files, according to its
// prefix.
func (b *Bridge) conversation(ctx context.Context, key string) (conversation, error) {
	if strings.HasPrefix(key, keyPrefix) {
		if c, err := b.options.Store.Chat(ctx, key); !errors.Is(err, store.ErrNotFound) {
			return talariaConversation(c), err
		}
	} else if key != "" {
		found, err := b.hermes().Conversations(ctx, hermes.Filter{Key: key})
		if err != nil {
			return conversation{}, hermesUnavailable(err)
		} else if len(found) > 0 {
			return hermesConversation(found[0]), nil
		}
	}
	return conversation{}, fmt.Errorf("Conversation not found: %.300s", key) //nolint:staticcheck // Hermes's words
}

func hermesUnavailable(err error) error {
	return fmt.Errorf("Session database unavailable: %w", err) //nolint:staticcheck // Hermes's words
}
