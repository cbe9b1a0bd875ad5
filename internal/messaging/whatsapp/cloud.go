// Package whatsapp has the adapters for two platforms. [Cloud] uses Meta's Cloud API, and sends and
// receives. [Bridge] uses Hermes's local bridge, and only sends. WhatsApp has no way to escape its
// *bold* and _italic_ markup, so both send text unchanged.
package whatsapp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	numberVariable = "WHATSAPP_CLOUD_PHONE_NUMBER_ID"
	tokenVariable  = "WHATSAPP_CLOUD_ACCESS_TOKEN"
	secretVariable = "WHATSAPP_CLOUD_APP_SECRET"
	verifyVariable = "WHATSAPP_CLOUD_VERIFY_TOKEN"

	maxLength   = 4096
	groupPrefix = "group:"

	digits       = "0123456789"
	capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = digits + capitals + "abcdefghijklmnopqrstuvwxyz"
)

// Cloud describes the platform "whatsapp_cloud", which uses Meta's Cloud API.
func Cloud() platform.Kind {
	return platform.Kind{
		Name:              "whatsapp_cloud",
		EnablingVariables: []string{numberVariable, tokenVariable},
		SecretVariables:   []string{tokenVariable, secretVariable, verifyVariable},
		New:               newCloud,
	}
}

// cloud implements [platform.Adapter] for one business phone number.
type cloud struct {
	settings platform.Settings
	number   string // Meta's id for the phone number, not the number itself
	token    string
	api      platform.API
}

func newCloud(s platform.Settings) (platform.Adapter, error) {
	number := s.Getenv(numberVariable)
	if !madeOf(number, digits) {
		return nil, fmt.Errorf("set %s to the id (not the number) on the app's API Setup page", s.FullName(numberVariable))
	}
	token, err := s.Require(tokenVariable)
	if err != nil {
		return nil, err
	}
	base, err := s.URL("WHATSAPP_CLOUD_API_URL", "https://graph.facebook.com")
	if err != nil {
		return nil, err
	}
	base += "/" + url.PathEscape(cmp.Or(s.Getenv("WHATSAPP_CLOUD_API_VERSION"), "v24.0"))
	api := platform.API{Client: s.HTTP(), Base: base, Header: http.Header{"Authorization": {"Bearer " + token}}}
	return &cloud{settings: s, number: number, token: token, api: api}, nil
}

func (c *cloud) Account() string { return c.number }

// Parse accepts a phone number, a business-scoped user id, or "group:" followed by a group id.
func (c *cloud) Parse(reference string) (platform.Address, bool) {
	if number, ok := phoneNumber(strings.TrimSuffix(reference, personSuffix)); ok {
		return platform.Address{Chat: number}, true
	}
	group, isGroup := strings.CutPrefix(reference, groupPrefix)
	return platform.Address{Chat: reference}, isUserID(reference) || isGroup && madeOf(group, alphanumeric+"+/=_-")
}

// madeOf reports whether text is not empty and consists only of the given characters.
func madeOf(text, characters string) bool { return text != "" && strings.Trim(text, characters) == "" }

// phoneNumber returns text without a leading +, and reports whether it is an international phone
// number.
func phoneNumber(text string) (string, bool) {
	number := strings.TrimPrefix(text, "+")
	return number, madeOf(number, digits) && len(number) >= 7 && len(number) <= 15
}

// isUserID reports whether text is a business-scoped user id such as US.1349120865. That is the
// only id available for a person who hides their number.
func isUserID(text string) bool {
	country, id, _ := strings.Cut(text, ".")
	return len(country) == 2 && madeOf(country, capitals) && madeOf(strings.TrimPrefix(id, "ENT."), alphanumeric)
}

func (c *cloud) Fits(text string) bool { return platform.UTF16Len(text) <= maxLength }

func (c *cloud) Channels(context.Context) ([]platform.Chat, error) { return nil, nil }

// sendRequest is the body of a request to send a text message.
type sendRequest struct {
	Product       string `json:"messaging_product"`
	RecipientType string `json:"recipient_type"`
	To            string `json:"to,omitempty"`
	Recipient     string `json:"recipient,omitempty"`
	Type          string `json:"type"`
	Text          struct {
		Body    string `json:"body"`
		Preview bool   `json:"preview_url"`
	} `json:"text"`
}

func (c *cloud) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	body := sendRequest{Product: "whatsapp", RecipientType: "individual", Type: "text"}
	body.Text.Body = part.Text
	group, isGroup := strings.CutPrefix(part.To.Chat, groupPrefix)
	switch {
	case isGroup:
		body.RecipientType, body.To = "group", group
	case isUserID(part.To.Chat):
		body.Recipient = part.To.Chat
	default:
		// Without the +, Meta may add the business's own country code in front of the number.
		body.To = "+" + part.To.Chat
	}
	response, err := c.api.Do(ctx, platform.Request{Method: http.MethodPost, Path: "/" + c.number + "/messages", Body: body})
	if err != nil {
		return platform.Sent{}, err
	}
	if response.Status/100 != 2 {
		return platform.Sent{}, c.responseError(response)
	}
	var accepted struct {
		Contacts []contact `json:"contacts"`
		Messages []struct {
			ID string `json:"id"`
		} `json:"messages"`
	}
	if err := response.Decode(&accepted); err != nil {
		return platform.Sent{}, err
	}
	if len(accepted.Messages) == 0 {
		return platform.Sent{}, platform.Errorf(platform.Unknown, "the answer names no message")
	}
	sent := platform.Sent{ID: accepted.Messages[0].ID}
	if len(accepted.Contacts) > 0 && body.RecipientType == "individual" {
		// Replies come from this number, which can differ from the one that was sent to.
		sent.To.Chat = accepted.Contacts[0].Number
	}
	return sent, nil
}

// A graphAPIError is an error that Meta reports in a response or in a webhook notification.
type graphAPIError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		Details string `json:"details"`
	} `json:"error_data"`
}

// responseError converts a failed response to an error. As Meta advises, it goes by the error code
// rather than the status: a rate limit can come with status 400.
func (c *cloud) responseError(response *platform.Response) error {
	var body struct {
		Error graphAPIError `json:"error"`
	}
	if json.Unmarshal(response.Body, &body) != nil || response.Status == http.StatusTooManyRequests {
		return response.Err("")
	}
	switch body.Error.Code {
	case 4, 80007, 130429: // the rate limits of the app, the business account and the number
		return platform.RateLimitError(0)
	case 131056: // the limit of one message every 6 seconds to the same person
		return platform.RateLimitError(6 * time.Second)
	case 1, 2, 131000, 131016: // an unknown error or an outage at Meta
		return platform.Errorf(platform.Unknown, "%s", c.explain(body.Error))
	}
	return response.Err(c.explain(body.Error))
}

// explain formats an error for the user, with advice for the common codes.
func (c *cloud) explain(f graphAPIError) string {
	// Meta's message quotes a token that it can't parse, so the token is redacted.
	detail := strings.ReplaceAll(cmp.Or(f.Data.Details, f.Message), c.token, "[REDACTED]")
	text := fmt.Sprintf("%.300s (code %d)", detail, f.Code)
	switch f.Code {
	case 190:
		text += "; set " + c.settings.FullName(tokenVariable) + " to a system user's token, which need not expire"
	case 131030:
		text += "; add the person to the test number's recipients on the app's API Setup page"
	case 131047:
		text += "; WhatsApp takes free text only for 24 hours after the person's last message, so ask them to write first"
	}
	return text
}
