package slack

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	// maxPages limits the pages that are read of one list.
	maxPages = 500
	// nameTimeout limits the look-up of a name. A message needs up to two look-ups, and Slack waits
	// only 3 seconds for its acknowledgement.
	nameTimeout = time.Second
)

// userOrChannel has the fields of both Slack's user object and its conversation object.
type userOrChannel struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
	Profile struct {
		DisplayName string `json:"display_name"`
		RealName    string `json:"real_name"`
	} `json:"profile"`
}

// list calls a paginated method, and calls yield for each user or channel until yield returns
// false. An empty page is not necessarily the last one.
func (a *adapter) list(ctx context.Context, method string, form url.Values, yield func(userOrChannel) bool) error {
	form.Set("limit", "200")
	for range maxPages {
		var page struct {
			Channels []userOrChannel `json:"channels"`
			Members  []userOrChannel `json:"members"`
			Metadata struct {
				Next string `json:"next_cursor"`
			} `json:"response_metadata"`
		}
		if err := platform.RetryRateLimits(ctx, func() error { return a.call(ctx, method, form, &page) }); err != nil {
			return err
		}
		for _, e := range append(page.Channels, page.Members...) {
			if !yield(e) {
				return nil
			}
		}
		if page.Metadata.Next == "" {
			return nil
		}
		form.Set("cursor", page.Metadata.Next)
	}
	return platform.Errorf(platform.Refused, "%s has more than %d pages; use an id in place of a name", method, maxPages)
}

func (a *adapter) Channels(ctx context.Context) ([]platform.Chat, error) {
	chats, err := a.channelsOf(ctx, "public_channel,private_channel")
	// The app may lack the OAuth scope groups:read, which private channels need.
	if fault, _ := platform.FaultOf(err); fault == platform.Refused {
		return a.channelsOf(ctx, "public_channel")
	}
	return chats, err
}

// channelsOf lists the bot's channels of the given comma-separated types.
func (a *adapter) channelsOf(ctx context.Context, types string) (chats []platform.Chat, err error) {
	err = a.list(ctx, "users.conversations", url.Values{"types": {types}, "exclude_archived": {"true"}}, func(e userOrChannel) bool {
		chats = append(chats, platform.Chat{Address: platform.Address{Chat: e.ID}, Type: platform.Channel, Name: e.Name})
		return len(chats) < platform.MaxChannels
	})
	return chats, err
}

// directChat returns the id of the direct chat with a person, who is given as a user id or an
// @handle. It opens the chat if necessary.
func (a *adapter) directChat(ctx context.Context, person string) (string, error) {
	return a.directChats.Get(person, func() (_ string, err error) {
		if handle, ok := strings.CutPrefix(person, "@"); ok {
			person, err = a.findUser(ctx, handle)
			if err != nil {
				return "", err
			}
		}
		var opened struct {
			Channel userOrChannel `json:"channel"`
		}
		err = a.call(ctx, "conversations.open", url.Values{"users": {person}}, &opened)
		return opened.Channel.ID, err
	})
}

// findUser returns the id of the user whose name or display name is handle. It fails if several
// users match, because anyone can take another's display name.
func (a *adapter) findUser(ctx context.Context, handle string) (string, error) {
	var ids, candidates []string
	err := a.list(ctx, "users.list", url.Values{}, func(e userOrChannel) bool {
		if !e.Deleted && (strings.EqualFold(e.Name, handle) || strings.EqualFold(e.Profile.DisplayName, handle)) {
			ids = append(ids, e.ID)
			candidates = append(candidates, "slack:"+e.ID+" ("+cmp.Or(e.Profile.RealName, e.Name)+")")
		}
		return len(ids) < 10
	})
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", platform.Errorf(platform.Refused, "nobody in the workspace is called @%s; use the member id (U...)", handle)
	case len(ids) > 1:
		return "", platform.Errorf(platform.Refused, "@%s is ambiguous; choose one of %s", handle, strings.Join(candidates, ", "))
	}
	return ids[0], nil
}

// lookUpName returns the name of a user or channel, by calling method with id as the named
// argument. It returns "" if that fails, so that the message is still delivered.
func (a *adapter) lookUpName(ctx context.Context, method, argument, id string) string {
	name, _ := a.names.Get(id, func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, nameTimeout)
		defer cancel()
		var info struct {
			User    userOrChannel `json:"user"`
			Channel userOrChannel `json:"channel"`
		}
		err := a.call(ctx, method, url.Values{argument: {id}}, &info)
		// A refusal is cached as an empty name, because a missing OAuth scope would make every
		// look-up fail.
		if fault, _ := platform.FaultOf(err); fault == platform.Refused {
			err = nil
		}
		return cmp.Or(info.User.Profile.DisplayName, info.User.Profile.RealName, info.User.Name, info.Channel.Name), err
	})
	return name
}
