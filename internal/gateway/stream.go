package gateway

import (
	"context"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// backlogBytes is how much may wait for one client that reads slowly. Past it,
// notifications are dropped and answers wait.
const backlogBytes = 4 << 20

// A stream takes the messages that come before a request's answer. It never
// blocks, and reports whether the message was queued.
type stream func(*wire.Message) bool

func outboxStream(out *wire.Outbox) stream {
	return func(m *wire.Message) bool {
		_, err := out.Post(m)
		return err == nil
	}
}

func notification(method string, params wire.Object) *wire.Message {
	return &wire.Message{Method: method, Params: params.JSON()}
}

// keepAlive writes a comment now and then, until ctx ends or the client has gone.
func keepAlive(ctx context.Context, out stream) {
	ticker := time.NewTicker(25 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if !out(nil) {
				return
			}
		}
	}
}
