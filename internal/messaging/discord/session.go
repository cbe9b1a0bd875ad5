package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/messaging/socket"
)

const (
	// identifyInterval is the shortest time that Discord allows between the starts of two sessions.
	identifyInterval = 5 * time.Second
	// reservedStarts is how many of the 1,000 session starts per day are left unused, because
	// Discord resets the token of a bot that uses them all. Discord keeps the count, so the reserve
	// applies across processes.
	reservedStarts = 100
)

// errSessionOver says that a session can't be resumed.
var errSessionOver = errors.New("the gateway ended the session")

// A session is the state that any process needs to resume a gateway session and have missed events
// replayed. Its JSON is stored as the account's cursor.
type session struct {
	ID       string `json:"session"`
	URL      string `json:"url"`
	Sequence int64  `json:"sequence"` // the number of the last event that was handled
	Self     string `json:"self"`     // the bot's user id
}

// gatewayInfo is the response to GET /gateway/bot.
type gatewayInfo struct {
	URL    string `json:"url"`
	Starts struct {
		Remaining  int     `json:"remaining"`
		ResetAfter float64 `json:"reset_after"` // milliseconds
	} `json:"session_start_limit"`
}

// Receive resumes the stored session if it can. Otherwise it starts a new session, at most once in
// each call.
func (a *adapter) Receive(ctx context.Context, cursor string, sink platform.Sink) error {
	var stored session
	if json.Unmarshal([]byte(cursor), &stored) == nil && stored.ID != "" {
		if err := a.resume(ctx, stored, sink); !errors.Is(err, errSessionOver) {
			return err
		}
		a.settings.Log().Warn("Discord's session has expired, so messages written since it was lost will not arrive")
	}
	return a.identify(ctx, sink)
}

// resume continues a stored session. It returns errSessionOver if Discord no longer has it.
func (a *adapter) resume(ctx context.Context, stored session, sink platform.Sink) error {
	conn, err := a.dial(ctx, stored.URL)
	// The session's host may be gone while the session is still valid, so try the general gateway
	// address.
	if err != nil {
		var info gatewayInfo
		if err = a.get(ctx, "/gateway/bot", &info); err != nil {
			return err
		}
		conn, err = a.dial(ctx, info.URL)
		if err != nil {
			return err
		}
	}
	return a.listen(ctx, conn, stored, sink)
}

// identify starts a new session, unless that would come too close to one of Discord's limits.
func (a *adapter) identify(ctx context.Context, sink platform.Sink) error {
	if wait := identifyInterval - time.Since(a.identified); wait > 0 {
		return &platform.Error{Fault: platform.RateLimited, RetryAfter: wait, Err: errors.New("a session was begun moments ago")}
	}
	var info gatewayInfo
	if err := a.get(ctx, "/gateway/bot", &info); err != nil {
		return err
	}
	if info.Starts.Remaining <= reservedStarts {
		wait := max(platform.Seconds(info.Starts.ResetAfter/1000), time.Minute)
		return &platform.Error{Fault: platform.RateLimited, RetryAfter: wait, Err: fmt.Errorf(
			"the bot has %d session starts left today, and Discord resets its token at none; waiting %s. Look for a program that keeps reconnecting with it",
			info.Starts.Remaining, wait.Round(time.Minute))}
	}
	conn, err := a.dial(ctx, info.URL)
	if err != nil {
		return err
	}
	a.identified = time.Now()
	return a.listen(ctx, conn, session{}, sink)
}

// dial connects to a gateway address, and selects API version 10 with JSON frames.
func (a *adapter) dial(ctx context.Context, address string) (socket.Conn, error) {
	u, err := url.Parse(address)
	if err != nil {
		return socket.Conn{}, errors.New("the gateway's address can't be read")
	}
	u.RawQuery = "v=10&encoding=json"
	return socket.Dial(ctx, a.api, u.String())
}
