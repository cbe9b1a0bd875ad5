// Package socket is a client for WebSockets that carry JSON frames, on which Discord and Slack
// deliver their events. [Dial] opens a [Conn].
package socket

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// Timeout limits a dial, a write and the wait for the first frame.
const Timeout = 30 * time.Second

// A Conn is an open socket. One goroutine may read while others write.
type Conn struct{ *websocket.Conn }

// Dial opens a WebSocket to an address that api returned. The address may contain a credential, so
// errors name only its host, and it must use TLS if api does.
func Dial(ctx context.Context, api platform.API, address string) (Conn, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "wss" && (u.Scheme != "ws" || !strings.HasPrefix(api.Base, "http://")) {
		return Conn{}, platform.Errorf(platform.NotSent, "the platform's socket has no wss:// address")
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: api.Client}) //nolint:bodyclose // The library closes it.
	if err != nil {
		return Conn{}, platform.Errorf(platform.NotSent, "the socket at %s can't be opened: %w", u.Host, platform.WithoutURL(err))
	}
	conn.SetReadLimit(platform.MaxBodyBytes)
	return Conn{conn}, nil
}

// Receive reads the next frame and decodes it. If ctx ends first, the connection is closed without
// a close code.
func (c Conn) Receive(ctx context.Context, into any) error {
	_, data, err := c.Read(ctx)
	if err != nil {
		return fmt.Errorf("the socket was lost: %w", err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("a frame on the socket can't be read: %w", err)
	}
	return nil
}

// ReceiveFirst is like [Conn.Receive], but waits no longer than [Timeout]. It is for the frame that
// a platform sends as soon as the socket opens.
func (c Conn) ReceiveFirst(ctx context.Context, into any) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return c.Receive(ctx, into)
}

// Send writes frame as JSON.
func (c Conn) Send(ctx context.Context, frame any) error {
	data, err := json.Marshal(frame)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := c.Write(ctx, websocket.MessageText, data); err != nil {
		return fmt.Errorf("the socket was lost: %w", err)
	}
	return nil
}
