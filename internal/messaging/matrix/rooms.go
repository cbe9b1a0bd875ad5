package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// state returns the content of the room's state event with the given type and state key.
func (c *client) state(ctx context.Context, room, kind, key string) (state content, found bool, err error) {
	err = c.call(ctx, platform.Request{Method: http.MethodGet, Path: path("rooms", room, "state", kind, key)}, &state)
	if isNotFound(err) {
		return state, false, nil
	}
	return state, err == nil, err
}

// room returns the description of a room, through a cache. If the server refuses, as for a room
// that the account has just left, the room is returned without a name.
func (c *client) room(ctx context.Context, id string) (chat platform.Chat, err error) {
	err = platform.RetryRateLimits(ctx, func() (err error) {
		chat, err = c.rooms.Get(id, func() (platform.Chat, error) { return c.fetchRoom(ctx, id) })
		return err
	})
	if fault, _ := platform.FaultOf(err); fault == platform.Refused {
		return chat, nil
	}
	return chat, err
}

// fetchRoom fetches a room's name and whether it is encrypted. A room that has no name and at most
// one other member counts as a direct chat, and is named after that member.
func (c *client) fetchRoom(ctx context.Context, id string) (chat platform.Chat, err error) {
	chat = platform.Chat{Address: platform.Address{Chat: id}, Type: platform.Group}
	_, chat.Encrypted, err = c.state(ctx, id, "m.room.encryption", "")
	if err != nil {
		return chat, err
	}
	for _, kind := range []string{"m.room.name", "m.room.canonical_alias"} {
		state, _, err := c.state(ctx, id, kind, "")
		chat.Name = strings.TrimPrefix(cmp.Or(state.Name, state.Alias), "#")
		if err != nil || chat.Name != "" {
			return chat, err
		}
	}
	self, err := c.signIn(ctx, "")
	if err != nil {
		return chat, err
	}
	var members struct {
		Joined map[string]struct {
			Name string `json:"display_name"`
		}
	}
	if err := c.get(ctx, path("rooms", id, "joined_members"), nil, &members); err != nil {
		return chat, err
	}
	delete(members.Joined, self.User)
	if len(members.Joined) <= 1 {
		chat.Type = platform.Direct
		for user, member := range members.Joined {
			chat.Name = cmp.Or(member.Name, user)
		}
	}
	return chat, nil
}

// displayName returns a user's name in a room. It returns "" if the look-up fails, so that the
// message is still delivered.
func (c *client) displayName(ctx context.Context, room, user string) string {
	name, _ := c.names.Get(room+" "+user, func() (string, error) {
		member, _, err := c.state(ctx, room, "m.room.member", user)
		return member.DisplayName, err
	})
	return name
}

func (c *client) joinedRooms(ctx context.Context) ([]string, error) {
	var list struct {
		Rooms []string `json:"joined_rooms"`
	}
	err := c.get(ctx, "/joined_rooms", nil, &list)
	return list.Rooms, err
}

func (c *client) Channels(ctx context.Context) ([]platform.Chat, error) {
	ids, err := c.joinedRooms(ctx)
	if err != nil {
		return nil, err
	}
	chats := make([]platform.Chat, min(len(ids), platform.MaxChannels))
	for i := range chats {
		chats[i], err = c.room(ctx, ids[i])
		if err != nil {
			return nil, err
		}
	}
	return chats, nil
}

// withDirectRooms calls choose with the account's user id and the rooms that its m.direct data
// lists for a person, and returns the room that choose selects. It adds that room to m.direct,
// where other processes and other Matrix clients will find it.
func (c *client) withDirectRooms(ctx context.Context, person string, choose func(self string, known []string) (string, error)) (string, error) {
	self, err := c.signIn(ctx, "")
	if err != nil {
		return "", err
	}
	if err := c.directRoomsMu.lock(ctx); err != nil {
		return "", err
	}
	defer c.directRoomsMu.unlock()
	request := platform.Request{Method: http.MethodGet, Path: path("user", self.User, "account_data", "m.direct")}
	var direct map[string][]string
	if err := c.call(ctx, request, &direct); err != nil && !isNotFound(err) {
		return "", err
	}
	room, err := choose(self.User, direct[person])
	if err != nil || slices.Contains(direct[person], room) {
		return room, err
	}
	if direct == nil {
		direct = map[string][]string{}
	}
	direct[person] = append(direct[person], room)
	request.Method, request.Body = http.MethodPut, direct
	return room, c.call(ctx, request, new(json.RawMessage))
}

// directRoom returns the room whose only members are the account and a person, and creates one if
// there is none. It prefers a room without encryption. If there are only encrypted ones it returns
// one of those, so that the send is refused rather than made in plain text in a new room.
func (c *client) directRoom(ctx context.Context, person string) (string, error) {
	return c.withDirectRooms(ctx, person, func(self string, known []string) (string, error) {
		joined, err := c.joinedRooms(ctx)
		if err != nil {
			return "", err
		}
		var choice struct {
			ID string `json:"room_id"`
		}
		for _, room := range slices.Backward(known) {
			if !slices.Contains(joined, room) {
				continue
			}
			var state []event
			if err := c.get(ctx, path("rooms", room, "state"), nil, &state); err != nil {
				return "", err
			}
			if !isDirectRoomWith(state, self, person) {
				continue
			}
			choice.ID = room
			encrypted := slices.ContainsFunc(state, func(e event) bool { return e.Type == "m.room.encryption" })
			if !encrypted {
				break
			}
		}
		if choice.ID == "" {
			err = c.call(ctx, platform.Request{Method: http.MethodPost, Path: "/createRoom", Body: map[string]any{
				"preset": "trusted_private_chat", "is_direct": true, "invite": []string{person},
			}}, &choice)
		}
		return choice.ID, err
	})
}

// isDirectRoomWith reports whether a room's state shows that person has joined or is invited, and
// that nobody else apart from self has or is.
func isDirectRoomWith(state []event, self, person string) (present bool) {
	for _, e := range state {
		if m := e.Content.Membership; e.Type == "m.room.member" && (m == "join" || m == "invite") {
			if e.StateKey.Text() != self && e.StateKey.Text() != person {
				return false
			}
			present = present || e.StateKey.Text() == person
		}
	}
	return present
}
