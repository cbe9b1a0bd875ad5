package whatsapp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	enabledVariable = "WHATSAPP_ENABLED"
	portVariable    = "WHATSAPP_BRIDGE_PORT"
	// personSuffix follows the phone number in the id of a direct chat.
	personSuffix = "@s.whatsapp.net"
	// bridgeLength limits a message's text, leaving room for a heading that the bridge may add.
	bridgeLength = 4000
)

// Bridge describes the platform "whatsapp", which sends through the WhatsApp bridge of a running
// Hermes.
func Bridge() platform.Kind {
	return platform.Kind{Name: "whatsapp", EnablingVariables: []string{enabledVariable}, New: newBridge}
}

// bridge implements [platform.Adapter] for Hermes's WhatsApp bridge. It can only send.
type bridge struct{ api platform.API }

func newBridge(s platform.Settings) (platform.Adapter, error) {
	if !s.IsOn(enabledVariable) {
		return nil, platform.ErrOff
	}
	port, err := portIn(s, portVariable, "3000")
	if err != nil {
		return nil, err
	}
	base, err := s.URL("WHATSAPP_API_URL", "http://127.0.0.1:"+port)
	if err != nil {
		return nil, err
	}
	return bridge{platform.API{Client: s.HTTP(), Base: base}}, nil
}

// portIn returns the port number in a variable, or fallback if the variable is not set.
func portIn(s platform.Settings, variable, fallback string) (string, error) {
	port := cmp.Or(s.Getenv(variable), fallback)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("%s must be a port's number", s.FullName(variable))
	}
	return port, nil
}

func (b bridge) Account() string { return b.api.Base }

// CanReceive always fails, because reading the bridge's queue would take its messages away from
// Hermes.
func (b bridge) CanReceive() error {
	return errors.New("the bridge's messages go to Hermes, whose conversations are shown; to receive in Talaria, set up the Cloud API")
}

func (b bridge) Receive(context.Context, string, platform.Sink) error { return b.CanReceive() }

func (b bridge) Channels(context.Context) ([]platform.Chat, error) { return nil, nil }

func (b bridge) Fits(text string) bool { return platform.UTF16Len(text) <= bridgeLength }

// Parse accepts a phone number, or a WhatsApp id of a person or a group, such as 123@g.us.
func (b bridge) Parse(reference string) (platform.Address, bool) {
	if number, ok := phoneNumber(reference); ok {
		return platform.Address{Chat: number + personSuffix}, true
	}
	id, server, _ := strings.Cut(strings.ToLower(reference), "@")
	known := server == "s.whatsapp.net" || server == "g.us" || server == "lid"
	return platform.Address{Chat: id + "@" + server}, known && madeOf(id, digits+"-")
}

func (b bridge) Send(ctx context.Context, part platform.Part) (platform.Sent, error) {
	response, err := b.api.Do(ctx, platform.Request{
		Method: http.MethodPost, Path: "/send", Body: map[string]string{"chatId": part.To.Chat, "message": part.Text},
	})
	if err != nil {
		return platform.Sent{}, fmt.Errorf("%w; the bridge runs only while Hermes's gateway does", err)
	}
	var outcome struct {
		Success bool   `json:"success"`
		ID      string `json:"messageId"`
		Error   string `json:"error"`
	}
	_ = json.Unmarshal(response.Body, &outcome) // an unreadable body leaves Success false, which is handled below
	if response.Status == http.StatusServiceUnavailable && strings.HasPrefix(outcome.Error, "Not connected") {
		return platform.Sent{}, platform.Errorf(platform.NotSent, "the bridge is not connected to WhatsApp; pair it again in Hermes")
	}
	if err := response.Err(outcome.Error); err != nil {
		return platform.Sent{}, err
	}
	if !outcome.Success && outcome.ID == "" {
		return platform.Sent{}, platform.Errorf(platform.Unknown, "the answer is not that of Hermes's bridge; check its port")
	}
	return platform.Sent{ID: outcome.ID}, nil
}
