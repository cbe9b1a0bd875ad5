package slack

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/messaging/socket"
)

const (
	pingInterval = 30 * time.Second
	// Slack routinely asks the app to reconnect, hours apart. If it asks again within
	// minRefreshInterval, Receive returns, so that its caller waits before it reconnects.
	minRefreshInterval = 10 * time.Second
)

// errRefresh means that Slack has asked the app to reconnect.
var errRefresh = errors.New("a new connection was asked for")

// An envelope is one Socket Mode frame. If it has an ID, it must be acknowledged.
type envelope struct {
	Type        string          `json:"type"`
	ID          string          `json:"envelope_id"`
	Reason      string          `json:"reason"`
	Connections int             `json:"num_connections"`
	Payload     json.RawMessage `json:"payload"`
}

// Receive reads events from a Socket Mode connection. It needs no cursor, because Slack resends
// events that were not acknowledged.
func (a *adapter) Receive(ctx context.Context, _ string, sink platform.Sink) error {
	var self identity
	if err := a.call(ctx, "auth.test", url.Values{}, &self); err != nil {
		return err
	}
	conn, open, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	if open > 1 {
		a.settings.Log().Warn("Slack counts another connection of this app, and shares its messages among them; if Hermes is running, give Talaria an app of its own")
	}
	// An empty batch reports that the connection works.
	if err := sink.Store(ctx, platform.Batch{}); err != nil {
		return err
	}
	for refreshed := (time.Time{}); ; refreshed = time.Now() {
		if err := a.listen(ctx, conn, self, sink); !errors.Is(err, errRefresh) || time.Since(refreshed) < minRefreshInterval {
			return err
		}
		// The old socket stays open until the new one is open, so that the app is never without a
		// connection.
		next, _, err := a.connect(ctx)
		if err != nil {
			return err
		}
		_ = conn.CloseNow()
		conn = next
	}
}

// connect opens a Socket Mode connection, and also returns the number of connections that the app
// now has.
func (a *adapter) connect(ctx context.Context) (conn socket.Conn, open int, err error) {
	var ticket struct {
		URL string `json:"url"`
	}
	if err := a.callWith(ctx, appVariable, "apps.connections.open", url.Values{}, &ticket); err != nil {
		return conn, 0, err
	}
	conn, err = socket.Dial(ctx, a.api, ticket.URL)
	if err != nil {
		return conn, 0, err
	}
	var hello envelope
	if err = conn.ReceiveFirst(ctx, &hello); err == nil && hello.Type != "hello" {
		err = disconnectError(hello)
	}
	if err != nil {
		_ = conn.CloseNow()
	}
	return conn, hello.Connections, err
}

// disconnectError returns the error for a frame with which Slack ends a connection.
func disconnectError(e envelope) error {
	if e.Reason == "link_disabled" {
		return platform.Errorf(platform.Refused, "Socket Mode is off; turn it on in the app's settings")
	}
	return errRefresh
}

// listen reads from a connection and pings it, until it fails or ctx ends.
func (a *adapter) listen(ctx context.Context, conn socket.Conn, self identity, sink platform.Sink) error {
	ctx, stop := context.WithCancelCause(ctx)
	var pinger sync.WaitGroup
	pinger.Go(func() {
		for platform.Sleep(ctx, pingInterval) == nil {
			if !answersPing(ctx, conn) {
				stop(errors.New("the socket stopped answering pings"))
			}
		}
	})
	stop(a.read(ctx, conn, self, sink))
	pinger.Wait()
	return context.Cause(ctx)
}

func answersPing(ctx context.Context, conn socket.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, socket.Timeout)
	defer cancel()
	return conn.Ping(ctx) == nil
}

// read stores each incoming message, and acknowledges each envelope only after that.
func (a *adapter) read(ctx context.Context, conn socket.Conn, self identity, sink platform.Sink) error {
	for {
		var e envelope
		if err := conn.Receive(ctx, &e); err != nil {
			return err
		}
		if e.Type == "disconnect" {
			return disconnectError(e)
		}
		if m, ok := a.messageIn(e); ok {
			if err := sink.Store(ctx, platform.Batch{Messages: a.convert(ctx, m, self, sink)}); err != nil {
				return err
			}
		}
		if e.ID != "" {
			if err := conn.Send(ctx, map[string]string{"envelope_id": e.ID}); err != nil {
				return err
			}
		}
	}
}

// messageIn returns the message event in an envelope, if there is one. It decodes the event's type
// first, because other events use the same keys for values of other shapes.
func (a *adapter) messageIn(e envelope) (message, bool) {
	var head struct {
		Event struct {
			Type string `json:"type"`
		} `json:"event"`
	}
	if e.Type != "events_api" || json.Unmarshal(e.Payload, &head) != nil || head.Event.Type != "message" {
		return message{}, false
	}
	var body struct {
		Event message `json:"event"`
	}
	err := json.Unmarshal(e.Payload, &body)
	if err != nil {
		a.settings.Log().Warn("a message can't be read and is skipped", "error", err)
	}
	return body.Event, err == nil
}
