package messaging

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	eventChars = 500
	maxCursor  = 1e18
	// hermesInterval is how often a waiting call looks into state.db.
	hermesInterval = 250 * time.Millisecond
	// hermesBatch is how many of Hermes's rows become events in one transaction.
	hermesBatch = 500
)

func messageEvent(sessionKey string, m store.Message) store.Event {
	content, truncated := truncate(m.Content, eventChars)
	return store.Event{
		Type: store.MessageEvent, SessionKey: sessionKey, Role: m.Role, Content: content, Truncated: truncated,
		Timestamp: strconv.FormatFloat(unixSeconds(m.Time), 'f', -1, 64), MessageID: strconv.FormatInt(m.ID, 10),
	}
}

// followHermes turns Hermes's new messages into events. It goes by row ids, which
// miss nothing, as a file's time or a message's would. The mark is shared, so each
// message is one event however many processes look. What came before the first look is history.
// Without catchUp it only makes sure of that first look.
func (b *Bridge) followHermes(ctx context.Context, catchUp bool) error {
	home := b.hermes()
	latest, found, err := home.LatestMessageID(ctx)
	if err != nil || !found {
		b.hermesIsNew.Store(err == nil)
		return err
	}
	name := "hermes-" + digest(string(home))
	for {
		mark, err := b.options.Store.Checkpoint(ctx, name)
		if err != nil || mark != "" && !catchUp {
			return err
		}
		seen, _ := strconv.ParseInt(mark, 10, 64)
		if mark == "" && !b.hermesIsNew.Load() {
			seen = latest
		} else if seen > latest {
			// Either another process has looked since, or rows have gone or the file was replaced.
			if latest, _, err = home.LatestMessageID(ctx); err != nil {
				return err
			}
		}
		seen = max(min(seen, latest), latest-store.MaxEvents)
		through := min(seen+hermesBatch, latest)
		next := strconv.FormatInt(through, 10)
		if next == mark {
			return nil
		}
		said, err := home.MessagesBetween(ctx, seen, through)
		if err != nil {
			return err
		}
		var events []store.Event
		for _, m := range said {
			events = append(events, messageEvent(m.SessionKey, store.Message{ID: m.ID, Role: m.Role, Content: m.Text, Time: m.Time}))
		}
		if err := b.options.Store.AdvanceCheckpoint(ctx, name, mark, next, events); err != nil {
			return err
		}
	}
}

type eventFilter struct {
	AfterCursor *integer `json:"after_cursor,omitempty" jsonschema:"Only events past this cursor (default 0, the oldest that is kept)"`
	SessionKey  string   `json:"session_key,omitempty" jsonschema:"Only this conversation's events"`
}

// A eventPosition says where a reader stands.
type eventPosition struct {
	NextCursor   int64    `json:"next_cursor"`
	LatestCursor int64    `json:"latest_cursor"`
	Warnings     []string `json:"warnings,omitempty"`
}

type pollArguments struct {
	eventFilter
	Limit *integer `json:"limit,omitempty" jsonschema:"How many, from 1 to 200 (default 20)"`
}

type pollResult struct {
	Events []store.Event `json:"events"`
	eventPosition
}

func (b *Bridge) pollEvents(ctx context.Context, _ *registry.Call, in pollArguments) (pollResult, error) {
	return b.events(ctx, in.eventFilter, int(in.Limit.clamp(1, maxPage, 20)))
}

func (b *Bridge) events(ctx context.Context, filter eventFilter, limit int) (result pollResult, err error) {
	trouble := b.followHermes(ctx, true)
	after := filter.AfterCursor.clamp(0, maxCursor, 0)
	if result.Events, err = b.options.Store.EventsAfter(ctx, after, filter.SessionKey, limit); err != nil {
		return result, err
	}
	if result.LatestCursor, err = b.options.Store.LatestCursor(ctx); err != nil {
		return result, err
	}
	result.NextCursor = after
	if len(result.Events) > 0 {
		result.NextCursor = result.Events[len(result.Events)-1].Cursor
	}
	var astray error
	if gone := result.LatestCursor - store.MaxEvents; after > 0 && after < gone {
		astray = fmt.Errorf("the events up to cursor %d are no longer kept; messages_read still has their messages", gone)
	} else if after > result.LatestCursor {
		astray = fmt.Errorf("the cursor %d is not from this database, whose latest is %d", after, result.LatestCursor)
	}
	result.Warnings = b.warnings(trouble, astray)
	return result, nil
}

type waitArguments struct {
	eventFilter
	Timeout *integer `json:"timeout_ms,omitempty" jsonschema:"How long to wait, up to 300000 (default 30000)"`
}

type waitResult struct {
	Event  *store.Event `json:"event"`
	Reason string       `json:"reason,omitempty"`
	eventPosition
}

func (b *Bridge) waitForEvent(ctx context.Context, _ *registry.Call, in waitArguments) (waitResult, error) {
	timeout := time.NewTimer(time.Duration(in.Timeout.clamp(0, 300_000, 30_000)) * time.Millisecond)
	defer timeout.Stop()
	var draining <-chan struct{}
	if b.options.Draining != nil {
		draining = b.options.Draining()
	}
	changed, stop := b.options.Store.Watch(store.TopicEvents)
	defer stop()
	ticks := time.NewTicker(hermesInterval)
	defer ticks.Stop()
	for {
		found, err := b.events(ctx, in.eventFilter, 1)
		if err != nil {
			return waitResult{}, err
		} else if len(found.Events) > 0 {
			return waitResult{Event: &found.Events[0], eventPosition: found.eventPosition}, nil
		}
		select {
		case <-changed:
		case <-ticks.C:
		case <-timeout.C:
			return waitResult{Reason: "timeout", eventPosition: found.eventPosition}, nil
		case <-draining:
			return waitResult{Reason: "shutdown", eventPosition: found.eventPosition}, nil
		case <-ctx.Done():
			return waitResult{}, context.Cause(ctx)
		}
	}
}
