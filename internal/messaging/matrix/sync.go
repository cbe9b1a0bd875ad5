package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	pollTimeout = 30 * time.Second
	// syncTimeout is long because a server may need minutes for an account's first sync.
	syncTimeout = 5 * time.Minute
	// pageEvents of the largest size fit in an answer.
	pageEvents = 100
	// maxGapPages bounds what is fetched of one room after the listener was down.
	maxGapPages = 1000
	// timelineEvents is what a sync holds of each room. The rest is fetched by pages.
	timelineEvents = 20
)

type syncResponse struct {
	Next  string `json:"next_batch"`
	Rooms struct {
		Join   map[string]roomUpdate
		Invite map[string]struct {
			State struct{ Events []event } `json:"invite_state"`
		}
	}
}

type roomUpdate struct {
	State    struct{ Events []event }
	Timeline struct {
		Events   []event
		Limited  bool
		Previous string `json:"prev_batch"`
	}
}

// A listener is one run of Receive.
type listener struct {
	*client
	sink platform.Sink
	self string
}

// Receive keeps the sync token as its cursor, and stores it only after all that came before it.
func (c *client) Receive(ctx context.Context, since string, sink platform.Sink) error {
	s, err := c.signIn(ctx, "")
	if err != nil {
		return err
	}
	l := listener{c, sink, s.User}
	for wait := time.Duration(0); ; wait = pollTimeout { // none at first, to learn at once that it works
		news, err := c.sync(ctx, since, wait)
		if since != "" && statusOf(err) == http.StatusBadRequest { // as after the server's database was replaced
			c.settings.Log().Warn("the homeserver refused the stored position, so messages written since then will not arrive", "error", err)
			since = ""
			news, err = c.sync(ctx, since, 0)
		}
		if err != nil {
			return err
		}
		for room, invitation := range news.Rooms.Invite {
			if err := l.handleInvitation(ctx, room, invitation.State.Events); err != nil {
				return err
			}
		}
		// A first sync stores nothing before its cursor, so that "listening" means nothing later is lost.
		last := platform.Batch{Cursor: news.Next}
		for _, room := range slices.Sorted(maps.Keys(news.Rooms.Join)) {
			changed := l.forgetChanged(room, news.Rooms.Join[room])
			chat, err := l.room(ctx, room)
			if err == nil && since != "" { // a first sync's messages are history
				err = l.catchUp(ctx, chat, since, news.Rooms.Join[room])
			}
			if err != nil {
				return err
			}
			if changed || since == "" {
				last.Chats = append(last.Chats, chat)
			}
		}
		if err := sink.Store(ctx, last); err != nil {
			return err
		}
		since = news.Next
	}
}

func (c *client) sync(ctx context.Context, since string, wait time.Duration) (news syncResponse, err error) {
	query := url.Values{"timeout": {strconv.FormatInt(wait.Milliseconds(), 10)}, "set_presence": {"offline"}}
	limit := 1
	if since != "" {
		query.Set("since", since)
		limit = timelineEvents
	}
	const none = `{"not_types":["*"]}`
	query.Set("filter", `{"presence":`+none+`,"account_data":`+none+`,"room":{"ephemeral":`+none+`,"account_data":`+none+
		`,"state":{"lazy_load_members":true},"timeline":{"limit":`+strconv.Itoa(limit)+`}}}`)
	err = c.call(ctx, platform.Request{Method: http.MethodGet, Path: "/sync", Query: query, Timeout: syncTimeout}, &news)
	if err == nil && news.Next == "" {
		err = platform.Errorf(platform.Unknown, "the answer to a sync has no position")
	}
	return news, err
}

// handleInvitation joins a room if an allowed user sent the invitation. A room that can't be
// joined, as when its server is down, must not hold up the others.
func (l listener) handleInvitation(ctx context.Context, room string, state []event) error {
	i := slices.IndexFunc(state, func(e event) bool {
		return e.Type == "m.room.member" && e.StateKey == l.self && e.Content.Membership == "invite"
	})
	if i < 0 {
		return nil
	}
	invitation := state[i]
	chat := platform.Chat{Address: platform.Address{Chat: room}, Type: platform.Group}
	if invitation.Content.Direct {
		chat.Type = platform.Direct
	}
	if !l.sink.Allows(chat, platform.Sender{ID: invitation.Sender}) {
		l.settings.Log().Info("left an invitation unanswered, as its sender is not allowed", "room", room, "sender", invitation.Sender)
		return nil
	}
	err := platform.RetryRateLimits(ctx, func() error {
		return l.call(ctx, platform.Request{Method: http.MethodPost, Path: path("rooms", room, "join"), Body: struct{}{}}, new(json.RawMessage))
	})
	if err == nil && chat.Type == platform.Direct {
		_, err = l.withDirectRooms(ctx, invitation.Sender, func(string, []string) (string, error) { return room, nil })
	}
	if statusOf(err) == 0 { // no answer yet, so the next sync brings the invitation again
		return err
	}
	l.settings.Log().Warn("an invitation could not be accepted; send it again", "room", room, "error", err)
	return nil
}

// forgetChanged drops the names that a room's news may have changed, and reports whether there were any.
func (c *client) forgetChanged(room string, news roomUpdate) (changed bool) {
	for _, e := range slices.Concat(news.State.Events, news.Timeline.Events) {
		switch e.Type {
		case "m.room.member":
			c.names.Forget(room + " " + e.StateKey)
			fallthrough
		case "m.room.name", "m.room.canonical_alias", "m.room.encryption":
			c.rooms.Forget(room)
			changed = true
		}
	}
	return changed
}

// catchUp stores what was written in a room since the last sync.
func (l listener) catchUp(ctx context.Context, chat platform.Chat, since string, news roomUpdate) error {
	events, whole := eventsSinceJoin(news.Timeline.Events, l.self)
	if news.Timeline.Limited && !whole {
		if err := l.fillGap(ctx, chat, since, news.Timeline.Previous, events); err != nil {
			return err
		}
	}
	return l.sink.Store(ctx, platform.Batch{Messages: l.convert(ctx, chat, events)})
}

type page struct {
	Events []event `json:"chunk"`
	End    string
}

// index finds the first of some events in a page, or gives -1.
func (p page) index(events []event) int {
	return slices.IndexFunc(p.Events, func(e event) bool { return len(events) > 0 && e.ID == events[0].ID })
}

// fillGap stores, oldest first, what lies between the last sync and this one's timeline.
// It first steps back by one event: going forward from a sync token, Dendrite skips
// an event unless the token was last moved by this very room.
func (l listener) fillGap(ctx context.Context, chat platform.Chat, since, to string, timeline []event) error {
	messages := path("rooms", chat.Chat, "messages")
	var seen page
	err := l.get(ctx, messages, url.Values{"dir": {"b"}, "from": {since}, "limit": {"1"}}, &seen)
	from := cmp.Or(seen.End, since)
	for n := 0; err == nil && n < maxGapPages; n++ {
		var p page
		if err = l.get(ctx, messages, url.Values{"dir": {"f"}, "from": {from}, "to": {to}, "limit": {strconv.Itoa(pageEvents)}}, &p); err != nil {
			break
		}
		p.Events = p.Events[p.index(seen.Events)+1:]
		met := p.index(timeline)
		if met >= 0 {
			p.Events = p.Events[:met]
		}
		if err := l.sink.Store(ctx, platform.Batch{Messages: l.convert(ctx, chat, p.Events)}); err != nil || met >= 0 || p.End == "" || p.End == from {
			return err
		}
		from = p.End
	}
	if fault, _ := platform.FaultOf(err); err != nil && fault != platform.Refused {
		return err
	}
	l.settings.Log().Warn("not all that was written while the listener was down could be fetched", "room", chat.Chat)
	return nil
}

func (l listener) convert(ctx context.Context, chat platform.Chat, events []event) (messages []platform.Message) {
	for _, e := range events {
		if m, ok := e.message(chat); ok && e.Sender != l.self {
			if l.sink.Allows(m.Chat, m.Sender) { // a stranger costs no request
				m.Sender.Name = l.displayName(ctx, chat.Chat, e.Sender)
			}
			messages = append(messages, m)
		}
	}
	return messages
}
