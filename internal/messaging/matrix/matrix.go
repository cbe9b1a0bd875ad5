// Package matrix is the adapter for the Matrix client-server API. It does not support end-to-end
// encryption. [Kind] is its entry point.
package matrix

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	serverVariable   = "MATRIX_HOMESERVER"
	tokenVariable    = "MATRIX_ACCESS_TOKEN"
	userVariable     = "MATRIX_USER_ID"
	passwordVariable = "MATRIX_PASSWORD"
	// maxBytes limits the text of a message. An event may have 65,536 bytes, which must also hold
	// its ids and signatures.
	maxBytes = 60_000
	// wordJoiner is an invisible character. Inserted into "@room", it keeps the text from notifying
	// everyone.
	wordJoiner = "\u2060"
)

// Kind describes Matrix.
func Kind() platform.Kind {
	return platform.Kind{
		Name:              "matrix",
		EnablingVariables: []string{serverVariable, tokenVariable, passwordVariable},
		SecretVariables:   []string{tokenVariable, passwordVariable},
		Idempotent:        true,
		New:               newClient,
	}
}

// client implements [platform.Adapter] for one Matrix account.
type client struct {
	settings    platform.Settings
	api         platform.API
	roomMention *regexp.Regexp // matches "@room"

	sessionMu     contextMutex // guards session
	session       session
	directRoomsMu contextMutex // locked while the list of direct rooms is read and updated

	rooms platform.Cache[platform.Chat]
	names platform.Cache[string] // display names, by room and user
}

func newClient(s platform.Settings) (platform.Adapter, error) {
	base, err := s.URL(serverVariable, "")
	if err != nil {
		return nil, err
	}
	if s.Getenv(tokenVariable) == "" && (s.Getenv(userVariable) == "" || s.Getenv(passwordVariable) == "") {
		return nil, fmt.Errorf("set %s, or both %s and %s", s.FullName(tokenVariable), s.FullName(userVariable), s.FullName(passwordVariable))
	}
	return &client{
		settings: s, api: platform.API{Client: s.HTTP(), Base: base + "/_matrix/client/v3"},
		roomMention: regexp.MustCompile(`(?i)@(room(?:[^a-z0-9]|$))`), sessionMu: make(contextMutex, 1), directRoomsMu: make(contextMutex, 1),
	}, nil
}

// Account identifies the account by its homeserver and user id. If no user id is configured it uses
// the token, since only the server knows which user that belongs to.
func (c *client) Account() string {
	if user := c.settings.Getenv(userVariable); user != "" {
		return c.api.Base + " " + user
	}
	return c.api.Base + " " + c.settings.Getenv(tokenVariable)
}

func (c *client) CanReceive() error { return nil }

// Parse accepts a room id, optionally followed by ":" and the event id of a thread, or a user id. A
// room id need not name a server, since those of room version 12 and later do not.
func (c *client) Parse(reference string) (platform.Address, bool) {
	chat, event, inThread := strings.Cut(reference, ":$")
	name, server, _ := strings.Cut(chat, ":")
	switch {
	case len(name) < 2 || len(reference) > 512 || strings.ContainsFunc(reference, unicode.IsSpace):
		return platform.Address{}, false
	case inThread:
		return platform.Address{Chat: chat, Thread: "$" + event}, name[0] == '!' && event != ""
	}
	return platform.Address{Chat: chat}, name[0] == '!' || name[0] == '@' && server != ""
}

// Fits measures the text encoded as JSON, and allows for a word joiner after each @.
func (c *client) Fits(text string) bool {
	encoded, err := json.Marshal(text)
	return err == nil && len(encoded)+len(wordJoiner)*strings.Count(text, "@") <= maxBytes
}

// messageContent is the content of an m.room.message event to send. Its empty m.mentions says that
// it mentions nobody.
type messageContent struct {
	Type     string   `json:"msgtype"`
	Body     string   `json:"body"`
	Mentions struct{} `json:"m.mentions"`
	Relation relation `json:"m.relates_to,omitzero"`
}

// A relation is the m.relates_to member, which makes an event a reply, an edit, a reaction or part
// of a thread.
type relation struct {
	Type        string `json:"rel_type"`
	Event       string `json:"event_id"`
	FallingBack bool   `json:"is_falling_back"`
	InReplyTo   struct {
		Event string `json:"event_id"`
	} `json:"m.in_reply_to"`
}

func (c *client) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	to, err := c.destination(ctx, part.To)
	if err != nil {
		return platform.Sent{}, platform.MarkNotSent(err)
	}
	// Servers that predate m.mentions still look for @room in the text.
	content := messageContent{Type: "m.text", Body: c.roomMention.ReplaceAllString(part.Text, "@"+wordJoiner+"$1")}
	if to.Thread != "" {
		content.Relation = relation{Type: "m.thread", Event: to.Thread, FallingBack: true}
		content.Relation.InReplyTo.Event = to.Thread
	}
	var created struct {
		ID string `json:"event_id"`
	}
	err = c.call(ctx, platform.Request{Method: http.MethodPut, Path: path("rooms", to.Chat, "send", "m.room.message", part.Key), Body: content}, &created)
	if err == nil && created.ID == "" {
		err = platform.Errorf(platform.Unknown, "the answer names no message")
	}
	return platform.Sent{ID: created.ID, To: to}, err
}

// destination resolves a user id to the direct room with that user, and refuses a room that is
// encrypted. It checks for encryption on every send, without a cache, because a server accepts
// plain text even in an encrypted room.
func (c *client) destination(ctx context.Context, to platform.Address) (_ platform.Address, err error) {
	if strings.HasPrefix(to.Chat, "@") {
		to.Chat, err = c.directRoom(ctx, to.Chat)
		if err != nil {
			return to, err
		}
	}
	_, encrypted, err := c.state(ctx, to.Chat, "m.room.encryption", "")
	if encrypted {
		err = platform.Errorf(platform.Refused, "room %s is end-to-end encrypted, which Talaria does not support; use a room without encryption", to.Chat)
	}
	return to, err
}
