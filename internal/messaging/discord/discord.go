// Package discord is the adapter for Discord. It receives through Discord's gateway, which is a
// WebSocket, and sends through its REST API. [Kind] is its entry point.
package discord

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	tokenVariable = "DISCORD_BOT_TOKEN"
	maxLength     = 2000
	// suppressEmbeds is the message flag that turns link previews off.
	suppressEmbeds = 1 << 2
)

// Kind describes Discord.
func Kind() platform.Kind {
	return platform.Kind{
		Name:              "discord",
		EnablingVariables: []string{tokenVariable},
		SecretVariables:   []string{tokenVariable},
		Idempotent:        true,
		New:               newAdapter,
	}
}

// adapter implements [platform.Adapter] for one Discord bot.
type adapter struct {
	settings platform.Settings
	token    string
	api      platform.API
	channels platform.Cache[channel]
	guilds   platform.Cache[guild]
	// identified is when a gateway session was last started. Only Receive uses it.
	identified time.Time
}

func newAdapter(s platform.Settings) (platform.Adapter, error) {
	token, err := s.Require(tokenVariable)
	if err != nil {
		return nil, err
	}
	base, err := s.URL("DISCORD_API_URL", "https://discord.com/api/v10")
	if err != nil {
		return nil, err
	}
	token = strings.TrimPrefix(token, "Bot ")
	return &adapter{settings: s, token: token, api: platform.API{Client: s.HTTP(), Base: base, Header: http.Header{
		"Authorization": {"Bot " + token},
		// Discord requires this form of User-Agent, and may block others.
		"User-Agent": {"DiscordBot (https://github.com/talaria-mcp/talaria, " + wire.ProductVersion() + ") Talaria"},
	}}}, nil
}

// Account returns the first part of the token, which encodes the bot's id.
func (a *adapter) Account() string {
	id, _, _ := strings.Cut(a.token, ".")
	return id
}

func (a *adapter) CanReceive() error { return nil }

// Parse accepts a channel id, optionally followed by ":" and a thread id.
func (a *adapter) Parse(reference string) (platform.Address, bool) {
	chat, thread, inThread := strings.Cut(reference, ":")
	if !isSnowflake(chat) || inThread && !isSnowflake(thread) {
		return platform.Address{}, false
	}
	// Hermes records a conversation in a thread with the thread's id in both places.
	if thread == chat {
		thread = ""
	}
	return platform.Address{Chat: chat, Thread: thread}, true
}

// isSnowflake reports whether id looks like a Discord id. It requires 15 digits, so that a channel
// with a name such as 2026 is not mistaken for one.
func isSnowflake(id string) bool {
	_, err := strconv.ParseUint(id, 10, 64)
	return err == nil && len(id) >= 15 && id[0] != '0'
}

// Fits counts UTF-16 units, of which a text never has fewer than what Discord counts as characters.
func (a *adapter) Fits(text string) bool { return platform.UTF16Len(escape(text)) <= maxLength }

// createMessageRequest is the body of a request to create a message. The nonce makes Discord drop a
// repeated request, and the empty list in AllowedMentions turns all mentions off.
type createMessageRequest struct {
	Content         string `json:"content"`
	Nonce           string `json:"nonce"`
	EnforceNonce    bool   `json:"enforce_nonce"`
	Flags           int    `json:"flags"`
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

func (a *adapter) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	target, err := a.destination(ctx, part.To)
	if err != nil {
		return platform.Sent{}, platform.MarkNotSent(err)
	}
	var created struct {
		ID string `json:"id"`
	}
	err = a.call(ctx, platform.Request{
		Method: http.MethodPost,
		Path:   "/channels/" + target.ID + "/messages",
		Body:   createMessageRequest{Content: escape(part.Text), Nonce: part.Key, EnforceNonce: true, Flags: suppressEmbeds},
	}, &created)
	if err == nil && created.ID == "" {
		err = platform.Errorf(platform.Unknown, "the answer names no message")
	}
	return platform.Sent{ID: created.ID, To: target.address()}, err
}

// destination returns the channel or thread to post in, and checks that a thread belongs to the
// channel in the address. Discord needs only the thread's id to post, so without that check the
// target "allowed:other" would reach any channel while appearing to be in an allowed one.
func (a *adapter) destination(ctx context.Context, to platform.Address) (channel, error) {
	id := to.Chat
	if to.Thread != "" {
		id = to.Thread
	}
	target, err := a.channel(ctx, id)
	switch {
	case err != nil:
		return target, err
	case to.Thread != "" && target.address() != to:
		return target, platform.Errorf(platform.Refused, "%s is not a thread in channel %s", to.Thread, to.Chat)
	case target.Type == forumChannel || target.Type == mediaChannel:
		return target, platform.Errorf(platform.Refused, "channel %s holds only threads; write to one as discord:%[1]s:THREAD", to.Chat)
	}
	return target, nil
}

// call sends a request to the REST API and decodes the response. For the common failures it adds
// advice to the error.
func (a *adapter) call(ctx context.Context, request platform.Request, into any) error {
	response, err := a.api.Do(ctx, request)
	if err != nil {
		return err
	}
	if response.Status/100 == 2 {
		return response.Decode(into)
	}
	var failure struct {
		Code       int     `json:"code"`
		Message    string  `json:"message"`
		RetryAfter float64 `json:"retry_after"`
	}
	_ = json.Unmarshal(response.Body, &failure) // if the body is not Discord's JSON, the status alone is reported
	detail := a.withoutToken(failure.Message)
	switch {
	case response.Status == http.StatusTooManyRequests && failure.RetryAfter > 0:
		return platform.RateLimitError(platform.Seconds(failure.RetryAfter))
	case response.Status == http.StatusUnauthorized:
		detail = a.badTokenMessage()
	case failure.Code == 10003: // Unknown Channel
		detail += "; check the id with channels_list"
	case failure.Code == 50001 || failure.Code == 50013: // Missing Access, Missing Permissions
		detail += "; give the bot View Channel, Send Messages and Send Messages in Threads there"
	}
	return response.Err(detail)
}

func (a *adapter) get(ctx context.Context, path string, into any) error {
	return a.call(ctx, platform.Request{Method: http.MethodGet, Path: path}, into)
}

func (a *adapter) badTokenMessage() string {
	return fmt.Sprintf("Discord refused the token; reset it on the Developer Portal's Bot page and set %s", a.settings.FullName(tokenVariable))
}

func (a *adapter) withoutToken(text string) string {
	return strings.ReplaceAll(text, a.token, "[REDACTED]")
}
