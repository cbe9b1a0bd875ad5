// Package discord receives from Discord's gateway and sends through its REST API.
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

type adapter struct {
	settings platform.Settings
	token    string
	api      platform.API
	channels platform.Cache[channel]
	guilds   platform.Cache[guild]
	// identified is when Receive last began a session.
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
		// Discord asks for this form, and may block others.
		"User-Agent": {"DiscordBot (https://github.com/talaria-mcp/talaria, " + wire.ProductVersion() + ") Talaria"},
	}}}, nil
}

// Account is the token's first part, which encodes the bot's id.
func (a *adapter) Account() string {
	id, _, _ := strings.Cut(a.token, ".")
	return id
}

func (a *adapter) CanReceive() error { return nil }

func (a *adapter) Parse(reference string) (platform.Address, bool) {
	chat, thread, inThread := strings.Cut(reference, ":")
	if !isSnowflake(chat) || inThread && !isSnowflake(thread) {
		return platform.Address{}, false
	}
	if thread == chat { // how Hermes records a conversation in a thread
		thread = ""
	}
	return platform.Address{Chat: chat, Thread: thread}, true
}

// isSnowflake tells an id from a channel with a name such as 2026.
func isSnowflake(id string) bool {
	_, err := strconv.ParseUint(id, 10, 64)
	return err == nil && len(id) >= 15 && id[0] != '0'
}

// Fits counts UTF-16 units, which is never less than Discord's "characters".
func (a *adapter) Fits(text string) bool { return platform.UTF16Len(escape(text)) <= maxLength }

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

// destination finds the channel or thread to post in. Discord posts by the thread's id
// alone, so unchecked, "allowed:other" would reach any channel in the name of an allowed one.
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

func (a *adapter) call(ctx context.Context, request platform.Request, into any) error {
	answer, err := a.api.Do(ctx, request)
	if err != nil {
		return err
	}
	if answer.Status/100 == 2 {
		return answer.Decode(into)
	}
	var failure struct {
		Code       int     `json:"code"`
		Message    string  `json:"message"`
		RetryAfter float64 `json:"retry_after"`
	}
	_ = json.Unmarshal(answer.Body, &failure) // a proxy's page leaves the status to speak
	detail := a.withoutToken(failure.Message)
	switch {
	case answer.Status == http.StatusTooManyRequests && failure.RetryAfter > 0:
		return platform.RateLimitError(platform.Seconds(failure.RetryAfter))
	case answer.Status == http.StatusUnauthorized:
		detail = a.badTokenMessage()
	case failure.Code == 10003:
		detail += "; check the id with channels_list"
	case failure.Code == 50001 || failure.Code == 50013:
		detail += "; give the bot View Channel, Send Messages and Send Messages in Threads there"
	}
	return answer.Err(detail)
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
