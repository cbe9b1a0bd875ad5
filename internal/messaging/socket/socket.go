// Package socket is the WebSocket of JSON frames that Discord and Slack deliver on.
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

// Timeout bounds a dial, a write and the wait for a greeting.
const Timeout = 30 * time.Second

// A Conn is an open socket. One goroutine may read while others write.
type Conn struct{ *websocket.Conn }

// Dial opens an address that api gave out. The address may hold a ticket, so no
// error names more than its host, and it must be encrypted if api is.
func Dial(ctx context.Context, api platform.API, address string) (Conn, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "wss" && (u.Scheme != "ws" || !strings.HasPrefix(api.Base, "http://")) {
		return Conn{}, platform.Errorf(platform.NotSent, "the platform's socket has no wss:// address")
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: api.Client})
	if err != nil {
		return Conn{}, platform.Errorf(platform.NotSent, "the socket at %s can't be opened: %w", u.Host, platform.WithoutURL(err))
	}
	conn.SetReadLimit(platform.MaxBodyBytes)
	return Conn{conn}, nil
}

// Receive decodes the next frame. If ctx ends first, the socket is cut with no close code.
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

// ReceiveFirst is [Conn.Receive] for a frame that is due at once.
func (c Conn) ReceiveFirst(ctx context.Context, into any) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return c.Receive(ctx, into)
}

// Send writes one frame.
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
