// Package slack receives through Slack's Socket Mode and sends through its Web API.
package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	botVariable = "SLACK_BOT_TOKEN"
	appVariable = "SLACK_APP_TOKEN"
	// maxLength is what Slack advises. It splits or cuts a longer text without failing.
	maxLength = 4000
)

// Kind describes Slack.
func Kind() platform.Kind {
	return platform.Kind{
		Name:              "slack",
		EnablingVariables: []string{botVariable},
		SecretVariables:   []string{botVariable, appVariable},
		New:               newAdapter,
	}
}

type adapter struct {
	settings    platform.Settings
	api         platform.API
	names       platform.Cache[string] // of people and channels, by id
	directChats platform.Cache[string] // the direct chat with a person
}

func newAdapter(s platform.Settings) (platform.Adapter, error) {
	token, err := s.Require(botVariable)
	if err != nil {
		return nil, err
	}
	if strings.Contains(token, ",") {
		return nil, fmt.Errorf("%s lists several workspaces, and Talaria serves one; put a single token in %s", s.FullName(botVariable), platform.TalariaPrefix+botVariable)
	}
	base, err := s.URL("SLACK_API_URL", "https://slack.com/api")
	if err != nil {
		return nil, err
	}
	return &adapter{settings: s, api: platform.API{Client: s.HTTP(), Base: base}}, nil
}

// Account is the ids in xoxb-WORKSPACE-BOT-SECRET, or else the whole token.
func (a *adapter) Account() string {
	token := a.settings.Getenv(botVariable)
	if parts := strings.Split(token, "-"); len(parts) == 4 {
		return strings.Join(parts[:3], "-")
	}
	return token
}

func (a *adapter) CanReceive() error {
	if !strings.HasPrefix(a.settings.Getenv(appVariable), "xapp-") {
		return fmt.Errorf("set %s to an app-level token (xapp-...) with the scope connections:write", a.settings.FullName(appVariable))
	}
	return nil
}

func (a *adapter) Parse(reference string) (platform.Address, bool) {
	if inner, ok := strings.CutPrefix(reference, "<@"); ok && strings.HasSuffix(inner, ">") {
		id, _, _ := strings.Cut(strings.TrimSuffix(inner, ">"), "|")
		return platform.Address{Chat: id}, isID(id, "UW")
	}
	if len(reference) > 1 && reference[0] == '@' {
		return platform.Address{Chat: strings.ToLower(reference)}, !strings.Contains(reference, ":")
	}
	chat, thread, inThread := strings.Cut(reference, ":")
	if inThread {
		return platform.Address{Chat: chat, Thread: thread}, isID(chat, "CGD") && !timeOf(thread).IsZero()
	}
	return platform.Address{Chat: chat}, isID(chat, "CGDUW")
}

// isID asks for a digit, so that a name in capitals such as DEPLOYMENTS is not taken for an id.
func isID(id, initials string) bool {
	const digits = "0123456789"
	return len(id) >= 9 && strings.Contains(initials, id[:1]) && strings.ContainsAny(id, digits) &&
		strings.Trim(id, digits+"ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

func (a *adapter) Fits(text string) bool { return platform.UTF16Len(escape(text)) <= maxLength }

func (a *adapter) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	to := part.To
	if !isID(to.Chat, "CGD") {
		var err error
		if to.Chat, err = a.directChat(ctx, to.Chat); err != nil {
			return platform.Sent{}, platform.MarkNotSent(err)
		}
	}
	form := url.Values{
		"channel": {to.Chat}, "text": {escape(part.Text)},
		"mrkdwn": {"false"}, "parse": {"none"}, "unfurl_links": {"false"}, "unfurl_media": {"false"},
	}
	if to.Thread != "" {
		form.Set("thread_ts", to.Thread)
	}
	var posted struct {
		TS string `json:"ts"`
	}
	err := a.call(ctx, "chat.postMessage", form, &posted)
	return platform.Sent{ID: posted.TS, To: to}, err
}

func (a *adapter) call(ctx context.Context, method string, form url.Values, into any) error {
	return a.callWith(ctx, botVariable, method, form, into)
}

// callWith calls a method with the token in a variable. Slack reports most failures with status 200.
func (a *adapter) callWith(ctx context.Context, variable, method string, form url.Values, into any) error {
	token := a.settings.Getenv(variable)
	answer, err := a.api.Do(ctx, platform.Request{
		Method: http.MethodPost, Path: "/" + method, Body: form,
		Header: http.Header{"Authorization": {"Bearer " + token}},
	})
	if err != nil {
		return err
	}
	var outcome struct {
		OK     bool   `json:"ok"`
		Code   string `json:"error"`
		Needed string `json:"needed"`
	}
	_ = json.Unmarshal(answer.Body, &outcome) // an unreadable body has no code, which is judged below
	code := strings.ReplaceAll(outcome.Code, token, "[REDACTED]")
	if err := answer.Err(code); err != nil {
		return err
	}
	if outcome.OK {
		return answer.Decode(into)
	}
	advice := ""
	switch code {
	case "":
		return platform.Errorf(platform.Unknown, "the answer to %s can't be read", method)
	case "ratelimited", "rate_limited":
		return platform.RateLimitError(0)
	case "internal_error", "fatal_error", "request_timeout", "service_unavailable":
		return platform.Errorf(platform.Unknown, "%s: %s", method, code)
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type":
		advice = "; check " + a.settings.FullName(variable)
	case "missing_scope":
		advice = fmt.Sprintf("; add the scope %.100s to the app and install it again", outcome.Needed)
	case "not_in_channel", "channel_not_found":
		advice = "; check the id, and add the bot to the channel with /invite"
	}
	return platform.Errorf(platform.Refused, "%s: %.200s%s", method, code, advice)
}
