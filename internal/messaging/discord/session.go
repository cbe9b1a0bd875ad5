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
	// identifyInterval is the least time that Discord allows between two new sessions.
	identifyInterval = 5 * time.Second
	// reservedStarts are left unused of the day's 1,000: Discord resets the token of a
	// bot that uses them all. It keeps the count, so this holds across processes.
	reservedStarts = 100
)

// errSessionOver says that a session can't be resumed.
var errSessionOver = errors.New("the gateway ended the session")

// A session is the cursor: what any process needs to have missed events replayed.
type session struct {
	ID       string `json:"session"`
	URL      string `json:"url"`
	Sequence int64  `json:"sequence"`
	Self     string `json:"self"`
}

type gatewayInfo struct {
	URL    string `json:"url"`
	Starts struct {
		Remaining  int     `json:"remaining"`
		ResetAfter float64 `json:"reset_after"` // milliseconds
	} `json:"session_start_limit"`
}

// Receive resumes the stored session if it can, and begins at most one new one.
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

func (a *adapter) resume(ctx context.Context, stored session, sink platform.Sink) error {
	conn, err := a.dial(ctx, stored.URL)
	if err != nil { // the session may outlive its host
		var info gatewayInfo
		if err = a.get(ctx, "/gateway/bot", &info); err != nil {
			return err
		}
		if conn, err = a.dial(ctx, info.URL); err != nil {
			return err
		}
	}
	return a.listen(ctx, conn, stored, sink)
}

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

func (a *adapter) dial(ctx context.Context, address string) (socket.Conn, error) {
	u, err := url.Parse(address)
	if err != nil {
		return socket.Conn{}, errors.New("the gateway's address can't be read")
	}
	u.RawQuery = "v=10&encoding=json"
	return socket.Dial(ctx, a.api, u.String())
}
