// Package matrix speaks the Matrix client-server API, without end-to-end encryption.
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
	// maxBytes leaves room, in an event's 65,536, for the ids and signatures around the text.
	maxBytes = 60_000
	// wordJoiner is invisible, and keeps "@room" from being read as that word.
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

type client struct {
	settings    platform.Settings
	api         platform.API
	roomMention *regexp.Regexp

	sessionMu     contextMutex // guards session
	session       session
	directRoomsMu contextMutex // held while the list of direct rooms is read and changed

	rooms platform.Cache[platform.Chat]
	names platform.Cache[string] // by room and user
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

// Account has to be the token where no user is named, as only the server knows whose it is.
func (c *client) Account() string {
	if user := c.settings.Getenv(userVariable); user != "" {
		return c.api.Base + " " + user
	}
	return c.api.Base + " " + c.settings.Getenv(tokenVariable)
}

func (c *client) CanReceive() error { return nil }

// Parse takes a room's id without a server too, as rooms have from version 12 on.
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

// Fits measures the text as JSON, with a word joiner for each @.
func (c *client) Fits(text string) bool {
	encoded, err := json.Marshal(text)
	return err == nil && len(encoded)+len(wordJoiner)*strings.Count(text, "@") <= maxBytes
}

type messageContent struct {
	Type     string   `json:"msgtype"`
	Body     string   `json:"body"`
	Mentions struct{} `json:"m.mentions"`
	Relation relation `json:"m.relates_to,omitzero"`
}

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
	// Servers from before m.mentions still look for @room in the text.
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

// destination asks each time whether the room is encrypted: a server would take plain text even there.
func (c *client) destination(ctx context.Context, to platform.Address) (_ platform.Address, err error) {
	if strings.HasPrefix(to.Chat, "@") {
		if to.Chat, err = c.directRoom(ctx, to.Chat); err != nil {
			return to, err
		}
	}
	_, encrypted, err := c.state(ctx, to.Chat, "m.room.encryption", "")
	if encrypted {
		err = platform.Errorf(platform.Refused, "room %s is end-to-end encrypted, which Talaria does not support; use a room without encryption", to.Chat)
	}
	return to, err
}
