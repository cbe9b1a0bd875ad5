// Package telegram is the adapter for the Telegram Bot API. It receives by long polling. [Kind] is
// its entry point.
package telegram

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	tokenVariable = "TELEGRAM_BOT_TOKEN"
	// maxUTF16Units is Telegram's limit on the length of a message.
	maxUTF16Units = 4096
	// maxEntities is the number of entities in a message after which Telegram ignores the rest.
	maxEntities = 100
	// generalTopic is the id that a forum's General topic has in links. Messages to that topic must
	// be sent without a topic id.
	generalTopic = 1
)

// Kind describes Telegram.
func Kind() platform.Kind {
	return platform.Kind{Name: "telegram", EnablingVariables: []string{tokenVariable}, SecretVariables: []string{tokenVariable}, New: newBot}
}

// bot implements [platform.Adapter] for one Telegram bot.
type bot struct {
	settings   platform.Settings
	api        platform.API
	id, secret string         // the parts of the token before and after its colon
	username   *regexp.Regexp // matches a reference such as @channelname
	mention    *regexp.Regexp // finds the @names in a text
}

func newBot(s platform.Settings) (platform.Adapter, error) {
	token, err := s.Require(tokenVariable)
	if err != nil {
		return nil, err
	}
	if !regexp.MustCompile(`^\d+:[\w-]+$`).MatchString(token) {
		return nil, fmt.Errorf("%s must be the token that @BotFather gave, such as 123456:ABC-DEF", s.FullName(tokenVariable))
	}
	base, err := s.URL("TELEGRAM_API_URL", "https://api.telegram.org")
	if err != nil {
		return nil, err
	}
	id, secret, _ := strings.Cut(token, ":")
	return &bot{
		settings: s, api: platform.API{Client: s.HTTP(), Base: base + "/bot" + token}, id: id, secret: secret,
		username: regexp.MustCompile(`^@[A-Za-z]\w+$`), mention: regexp.MustCompile(`\B@\w+`),
	}, nil
}

func (b *bot) Account() string       { return b.id }
func (b *bot) CanReceive() error     { return nil }
func (b *bot) Fits(text string) bool { return platform.UTF16Len(text) <= maxUTF16Units }

// Channels returns nothing, because a bot learns about chats only from its updates.
func (b *bot) Channels(context.Context) ([]platform.Chat, error) { return nil, nil }

// Parse accepts a numeric chat id or an @username, optionally followed by ":" and a topic id.
func (b *bot) Parse(reference string) (platform.Address, bool) {
	chat, topic, hasTopic := strings.Cut(reference, ":")
	var to platform.Address
	id, err := strconv.ParseInt(chat, 10, 64)
	switch {
	case err == nil && id != 0:
		to.Chat = strconv.FormatInt(id, 10)
	case b.username.MatchString(chat):
		to.Chat = strings.ToLower(chat)
	default:
		return platform.Address{}, false
	}
	if hasTopic {
		n, err := strconv.ParseUint(topic, 10, 31)
		if err != nil || n == 0 {
			return platform.Address{}, false
		}
		// Only groups, whose ids are negative, have a General topic.
		if n != generalTopic || id > 0 {
			to.Thread = strconv.FormatUint(n, 10)
		}
	}
	return to, true
}

// An entity formats a range of a message's text. Offset and Length are in UTF-16 units.
type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
}

func (b *bot) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	type preview struct {
		Disabled bool `json:"is_disabled"`
	}
	params := struct {
		Chat     string      `json:"chat_id"`
		Topic    json.Number `json:"message_thread_id,omitempty"`
		Text     string      `json:"text"`
		Entities []entity    `json:"entities,omitempty"`
		Preview  preview     `json:"link_preview_options"`
	}{part.To.Chat, json.Number(part.To.Thread), part.Text, b.mentionsAsCode(part.Text), preview{true}}
	var posted message
	if err := b.call(ctx, "sendMessage", params, &posted, 0); err != nil {
		return platform.Sent{}, err
	}
	return platform.Sent{ID: strconv.FormatInt(posted.ID, 10), To: posted.chatAndTopic().Address}, nil
}

// mentionsAsCode returns entities that format each @name in text as code, so that nobody is
// notified. Telegram detects mentions even in plain text and has no option to prevent that, but it
// ignores them inside code. If there are too many, the whole text is formatted as code.
func (b *bot) mentionsAsCode(text string) (entities []entity) {
	spans := b.mention.FindAllStringIndex(text, maxEntities+1)
	if len(spans) > maxEntities {
		return []entity{{"pre", 0, platform.UTF16Len(text)}}
	}
	for _, span := range spans {
		entities = append(entities, entity{"code", platform.UTF16Len(text[:span[0]]), span[1] - span[0]})
	}
	return entities
}

// call calls a method of the Bot API and decodes its result. A timeout of 0 means the default.
func (b *bot) call(ctx context.Context, method string, params, result any, timeout time.Duration) error {
	response, err := b.api.Do(ctx, platform.Request{Method: http.MethodPost, Path: "/" + method, Body: params, Timeout: timeout})
	if err != nil {
		return err
	}
	body := struct {
		OK          bool
		Result      any
		Description string
		Parameters  struct {
			RetryAfter float64 `json:"retry_after"`
			MigratedTo int64   `json:"migrate_to_chat_id"`
		}
	}{Result: result}
	decodeErr := response.Decode(&body)
	// A proxy's error message may quote the request's path, which contains the token.
	detail := strings.ReplaceAll(body.Description, b.secret, "[REDACTED]")
	switch status := response.Status; {
	case status/100 == 2 && decodeErr != nil:
		return decodeErr
	case status/100 == 2 && !body.OK:
		return platform.Errorf(platform.Unknown, "the answer is not the Bot API's; check %s", b.settings.FullName("TELEGRAM_API_URL"))
	case body.Parameters.RetryAfter > 0 && status == http.StatusTooManyRequests:
		return platform.RateLimitError(platform.Seconds(body.Parameters.RetryAfter))
	case body.Parameters.MigratedTo != 0:
		detail += fmt.Sprintf("; its target is now telegram:%d", body.Parameters.MigratedTo)
	case status == http.StatusUnauthorized || status == http.StatusNotFound:
		detail += "; check " + b.settings.FullName(tokenVariable)
	case status == http.StatusConflict:
		return platform.Errorf(platform.NotSent, "another program receives this bot's messages (%.200s); stop it, or give Talaria a bot of its own in %s",
			detail, platform.TalariaPrefix+tokenVariable)
	}
	return response.Err(detail)
}
