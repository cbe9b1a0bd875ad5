package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/messaging/socket"
)

// These are the opcodes of gateway frames.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11
)

// intents selects the events that the bot receives: GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES and
// MESSAGE_CONTENT.
const intents = 1<<0 | 1<<9 | 1<<12 | 1<<15

// A frame is one message from the gateway.
type frame struct {
	Op       int             `json:"op"`
	Data     json.RawMessage `json:"d"`
	Sequence int64           `json:"s"`
	Event    string          `json:"t"`
}

// A gateway is one connection to Discord's gateway. The goroutine that reads owns session, and
// shares only the atomic fields with the goroutine that sends heartbeats.
type gateway struct {
	*adapter
	conn    socket.Conn
	sink    platform.Sink
	session session
	// stored is the sequence number of the last event that was stored. Heartbeats report it, so
	// that they never acknowledge an event that could still be lost.
	stored atomic.Int64
	// alive is set by each received frame and cleared by each scheduled heartbeat. Any frame
	// counts, not only a heartbeat's acknowledgement, because during a long replay the
	// acknowledgement is queued behind events.
	alive atomic.Bool
}

// listen handles a connection until it fails or ctx ends, and then closes it. It resumes s, or
// starts a new session if s has no id.
func (a *adapter) listen(ctx context.Context, conn socket.Conn, s session, sink platform.Sink) error {
	defer func() { _ = conn.CloseNow() }() // a normal WebSocket close would also end the session
	var hello struct {
		Op   int `json:"op"`
		Data struct {
			Interval float64 `json:"heartbeat_interval"` // milliseconds
		} `json:"d"`
	}
	if err := conn.ReceiveFirst(ctx, &hello); err != nil {
		return a.explainClose(err)
	}
	interval := platform.Seconds(hello.Data.Interval / 1000)
	if hello.Op != opHello || interval < 10*time.Millisecond {
		return errors.New("the gateway did not begin with a valid Hello frame")
	}
	g := &gateway{adapter: a, conn: conn, sink: sink, session: s}
	g.stored.Store(s.Sequence)
	g.alive.Store(true)
	if err := g.identifyOrResume(ctx); err != nil {
		return a.explainClose(err)
	}

	ctx, stop := context.WithCancelCause(ctx)
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() {
		if g.heartbeatLoop(ctx, interval) {
			stop(errors.New("the gateway stopped answering heartbeats"))
		}
	})
	stop(g.read(ctx))
	heartbeats.Wait()
	return a.explainClose(context.Cause(ctx))
}

func (g *gateway) send(ctx context.Context, op int, data any) error {
	return g.conn.Send(ctx, map[string]any{"op": op, "d": data})
}

// identifyOrResume sends the frame that resumes the session, or that starts one if there is none.
func (g *gateway) identifyOrResume(ctx context.Context) error {
	if g.session.ID != "" {
		return g.send(ctx, opResume, map[string]any{"token": g.token, "session_id": g.session.ID, "seq": g.session.Sequence})
	}
	return g.send(ctx, opIdentify, map[string]any{
		"token":      g.token,
		"intents":    intents,
		"properties": map[string]string{"os": runtime.GOOS, "browser": "Talaria", "device": "Talaria"},
	})
}

// heartbeatLoop sends heartbeats, the first after a random part of the interval, as Discord
// requires. It returns true if nothing was received between two heartbeats, and false when ctx
// ends.
func (g *gateway) heartbeatLoop(ctx context.Context, interval time.Duration) (silent bool) {
	for wait := rand.N(interval); platform.Sleep(ctx, wait) == nil; wait = interval {
		if !g.alive.Swap(false) {
			return true
		}
		g.sendHeartbeat(ctx)
	}
	return false
}

// sendHeartbeat sends one heartbeat. It ignores a failure, because read then fails too, and gets
// the close code that explains why.
func (g *gateway) sendHeartbeat(ctx context.Context) {
	var sequence *int64
	if n := g.stored.Load(); n > 0 {
		sequence = &n
	}
	_ = g.send(ctx, opHeartbeat, sequence)
}

// read handles frames until the connection fails or the gateway asks for a new one.
func (g *gateway) read(ctx context.Context) error {
	for {
		var f frame
		if err := g.conn.Receive(ctx, &f); err != nil {
			return err
		}
		g.alive.Store(true)
		switch f.Op {
		case opDispatch:
			if err := g.dispatch(ctx, f); err != nil {
				return err
			}
		case opHeartbeat:
			g.sendHeartbeat(ctx)
		case opInvalidSession:
			if string(f.Data) != "true" { // "true" means that the session can still be resumed
				return errSessionOver
			}
			fallthrough
		case opReconnect:
			return errors.New("the gateway asked for a new connection")
		case opHeartbeatAck:
		}
	}
}

// dispatch stores an event's message, if it has one, together with its sequence number.
func (g *gateway) dispatch(ctx context.Context, f frame) error {
	var batch platform.Batch
	switch f.Event {
	case "READY":
		var ready struct {
			Session string `json:"session_id"`
			URL     string `json:"resume_gateway_url"`
			User    user   `json:"user"`
		}
		if err := json.Unmarshal(f.Data, &ready); err != nil {
			return fmt.Errorf("the gateway's READY can't be read: %w", err)
		}
		g.session = session{ID: ready.Session, URL: ready.URL, Self: ready.User.ID}
	case "MESSAGE_CREATE":
		var m message
		err := json.Unmarshal(f.Data, &m)
		// The message is skipped, because a replay would fail in the same way and block all later
		// events.
		if err != nil {
			g.settings.Log().Warn("a message can't be read and is skipped", "error", err)
			break
		}
		batch.Messages, err = g.convert(ctx, m, g.session.Self)
		if err != nil {
			return err
		}
	}
	g.session.Sequence = max(g.session.Sequence, f.Sequence)
	cursor, err := json.Marshal(g.session)
	if err != nil {
		return err
	}
	batch.Cursor = string(cursor)
	if err := g.sink.Store(ctx, batch); err != nil {
		return err
	}
	g.stored.Store(g.session.Sequence)
	return nil
}

// explainClose converts a gateway close code to an error that says what to do. It returns other
// errors as they are.
func (a *adapter) explainClose(err error) error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok {
		return err
	}
	switch closed.Code {
	case 4003, 4007, 4009: // not authenticated, invalid sequence number, session timed out
		return errSessionOver
	case 4004:
		return platform.Errorf(platform.Refused, "%s", a.badTokenMessage())
	case 4008: // rate limited
		return platform.RateLimitError(time.Minute)
	case 4011:
		return platform.Errorf(platform.Refused, "the bot is in too many servers for one connection, and Talaria does not shard; give it a bot of its own")
	case 4010, 4012, 4013:
		return platform.Errorf(platform.Refused, "the gateway no longer accepts how Talaria connects (close code %d); update Talaria", int(closed.Code))
	case 4014:
		return platform.Errorf(platform.Refused, "the bot may not read messages; turn on Message Content Intent on the Developer Portal's Bot page")
	}
	return fmt.Errorf("the gateway closed the connection with code %d %q", int(closed.Code), a.withoutToken(closed.Reason))
}
