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
	// eventChars is the length at which a message's text is truncated in its event.
	eventChars = 500
	// maxCursor is the largest cursor that an argument can give.
	maxCursor = 1e18
	// hermesInterval is how often events_wait checks Hermes's state.db for new messages.
	hermesInterval = 250 * time.Millisecond
	// hermesBatch is the number of Hermes's rows that are turned into events in one transaction.
	hermesBatch = 500
)

// messageEvent returns the event that announces a message.
func messageEvent(sessionKey string, m store.Message) store.Event {
	content, truncated := truncate(m.Content, eventChars)
	return store.Event{
		Type: store.MessageEvent, SessionKey: sessionKey, Role: m.Role, Content: content, Truncated: truncated,
		Timestamp: strconv.FormatFloat(unixSeconds(m.Time), 'f', -1, 64), MessageID: strconv.FormatInt(m.ID, 10),
	}
}

// followHermes turns the new messages in Hermes's database into events. A checkpoint in the store
// holds the last row id that was read; unlike a file's or a message's time, row ids miss nothing.
// All processes share the checkpoint, so each message becomes exactly one event.
//
// Messages that exist when the checkpoint is first set do not become events. If catchUp is false,
// followHermes only makes sure that the checkpoint is set.
func (b *Bridge) followHermes(ctx context.Context, catchUp bool) error {
	home := b.hermes()
	latest, found, err := home.LatestMessageID(ctx)
	if err != nil || !found {
		b.hermesIsNew.Store(err == nil)
		return err
	}
	name := "hermes-" + digest(string(home))
	for {
		checkpoint, err := b.options.Store.Checkpoint(ctx, name)
		if err != nil || checkpoint != "" && !catchUp {
			return err
		}
		seen, _ := strconv.ParseInt(checkpoint, 10, 64)
		if checkpoint == "" && !b.hermesIsNew.Load() {
			seen = latest
		} else if seen > latest {
			// Either another process has read further in the meantime, or rows were deleted, or the
			// file was replaced. Reading the latest id again tells the first case from the others.
			latest, _, err = home.LatestMessageID(ctx)
			if err != nil {
				return err
			}
		}
		// Do not start past the end of the database, or with more messages than the store keeps
		// events.
		seen = max(min(seen, latest), latest-store.MaxEvents)
		through := min(seen+hermesBatch, latest)
		next := strconv.FormatInt(through, 10)
		if next == checkpoint {
			return nil
		}
		messages, err := home.MessagesBetween(ctx, seen, through)
		if err != nil {
			return err
		}
		var events []store.Event
		for _, m := range messages {
			events = append(events, messageEvent(m.SessionKey, store.Message{ID: m.ID, Role: m.Role, Content: m.Text, Time: m.Time}))
		}
		if err := b.options.Store.AdvanceCheckpoint(ctx, name, checkpoint, next, events); err != nil {
			return err
		}
	}
}

// eventFilter holds the arguments that events_poll and events_wait have in common.
type eventFilter struct {
	AfterCursor *integer `json:"after_cursor,omitempty" jsonschema:"Only events past this cursor (default 0, the oldest that is kept)"`
	SessionKey  string   `json:"session_key,omitempty" jsonschema:"Only this conversation's events"`
}

// eventPosition holds the result fields that events_poll and events_wait have in common.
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

// pollEvents implements events_poll.
func (b *Bridge) pollEvents(ctx context.Context, _ *registry.Call, in pollArguments) (pollResult, error) {
	return b.events(ctx, in.eventFilter, int(in.Limit.clamp(1, maxPage, 20)))
}

// events catches up with Hermes's database, and returns up to limit events that match filter.
func (b *Bridge) events(ctx context.Context, filter eventFilter, limit int) (result pollResult, err error) {
	hermesErr := b.followHermes(ctx, true)
	after := filter.AfterCursor.clamp(0, maxCursor, 0)
	result.Events, err = b.options.Store.EventsAfter(ctx, after, filter.SessionKey, limit)
	if err != nil {
		return result, err
	}
	result.LatestCursor, err = b.options.Store.LatestCursor(ctx)
	if err != nil {
		return result, err
	}
	result.NextCursor = after
	if len(result.Events) > 0 {
		result.NextCursor = result.Events[len(result.Events)-1].Cursor
	}
	var cursorErr error
	if lastDeleted := result.LatestCursor - store.MaxEvents; after > 0 && after < lastDeleted {
		cursorErr = fmt.Errorf("the events up to cursor %d are no longer kept; messages_read still has their messages", lastDeleted)
	} else if after > result.LatestCursor {
		cursorErr = fmt.Errorf("the cursor %d is not from this database, whose latest is %d", after, result.LatestCursor)
	}
	result.Warnings = b.warnings(hermesErr, cursorErr)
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

// waitForEvent implements events_wait.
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
