// Package slack is the adapter for Slack. It receives through Socket Mode and sends through the Web
// API. [Kind] is its entry point.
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
	// maxLength is the longest text that Slack recommends. Slack splits or truncates a longer one
	// without reporting an error.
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

// adapter implements [platform.Adapter] for one Slack app in one workspace.
type adapter struct {
	settings    platform.Settings
	api         platform.API
	names       platform.Cache[string] // the names of users and channels, by id
	directChats platform.Cache[string] // the ids of direct chats, by user id or @handle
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

// Account returns the token without its secret if it has the form xoxb-WORKSPACE-BOT-SECRET, and
// otherwise the whole token.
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

// Parse accepts a mention such as <@U123>, an @handle, a user id, or a channel id that may be
// followed by ":" and a thread's timestamp.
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

// isID reports whether id looks like a Slack id that starts with one of initials: C, G or D for a
// chat, and U or W for a user. It requires a digit, so that a name in capitals such as DEPLOYMENTS
// is not mistaken for an id.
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
		to.Chat, err = a.directChat(ctx, to.Chat)
		if err != nil {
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

// call calls a method of the Web API with the bot's token.
func (a *adapter) call(ctx context.Context, method string, form url.Values, into any) error {
	return a.callWith(ctx, botVariable, method, form, into)
}

// callWith calls a method of the Web API with the token that is in the named variable. Slack
// reports most failures with status 200 and an error code in the body.
func (a *adapter) callWith(ctx context.Context, variable, method string, form url.Values, into any) error {
	token := a.settings.Getenv(variable)
	response, err := a.api.Do(ctx, platform.Request{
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
	_ = json.Unmarshal(response.Body, &outcome) // an unreadable body leaves the code empty, which is handled below
	code := strings.ReplaceAll(outcome.Code, token, "[REDACTED]")
	if err := response.Err(code); err != nil {
		return err
	}
	if outcome.OK {
		return response.Decode(into)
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
