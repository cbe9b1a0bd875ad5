// Package telegram speaks the Telegram Bot API, and receives by long polling.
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
	maxUTF16Units = 4096
	maxEntities   = 100
	// generalTopic has an id in links, but takes messages only without one.
	generalTopic = 1
)

// Kind describes Telegram.
func Kind() platform.Kind {
	return platform.Kind{Name: "telegram", EnablingVariables: []string{tokenVariable}, SecretVariables: []string{tokenVariable}, New: newBot}
}

type bot struct {
	settings   platform.Settings
	api        platform.API
	id, secret string // the token's halves
	username   *regexp.Regexp
	mention    *regexp.Regexp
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

// Channels is empty: a bot learns of chats only from its updates.
func (b *bot) Channels(context.Context) ([]platform.Chat, error) { return nil, nil }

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
		if n != generalTopic || id > 0 {
			to.Thread = strconv.FormatUint(n, 10)
		}
	}
	return to, true
}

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

// mentionsAsCode marks each @name as code. Telegram finds mentions even in plain text and has
// no switch for that, but code can hold no other entity.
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

func (b *bot) call(ctx context.Context, method string, params, result any, timeout time.Duration) error {
	response, err := b.api.Do(ctx, platform.Request{Method: http.MethodPost, Path: "/" + method, Body: params, Timeout: timeout})
	if err != nil {
		return err
	}
	answer := struct {
		OK          bool
		Result      any
		Description string
		Parameters  struct {
			RetryAfter float64 `json:"retry_after"`
			MigratedTo int64   `json:"migrate_to_chat_id"`
		}
	}{Result: result}
	unreadable := response.Decode(&answer)
	// A proxy's explanation may quote the path, which holds the token.
	detail := strings.ReplaceAll(answer.Description, b.secret, "[REDACTED]")
	switch status := response.Status; {
	case status/100 == 2 && unreadable != nil:
		return unreadable
	case status/100 == 2 && !answer.OK:
		return platform.Errorf(platform.Unknown, "the answer is not the Bot API's; check %s", b.settings.FullName("TELEGRAM_API_URL"))
	case answer.Parameters.RetryAfter > 0 && status == http.StatusTooManyRequests:
		return platform.RateLimitError(platform.Seconds(answer.Parameters.RetryAfter))
	case answer.Parameters.MigratedTo != 0:
		detail += fmt.Sprintf("; its target is now telegram:%d", answer.Parameters.MigratedTo)
	case status == http.StatusUnauthorized || status == http.StatusNotFound:
		detail += "; check " + b.settings.FullName(tokenVariable)
	case status == http.StatusConflict:
		return platform.Errorf(platform.NotSent, "another program receives this bot's messages (%.200s); stop it, or give Talaria a bot of its own in %s",
			detail, platform.TalariaPrefix+tokenVariable)
	}
	return response.Err(detail)
}
