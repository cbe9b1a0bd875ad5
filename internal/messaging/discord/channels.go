package discord

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// These are Discord's channel types. The three types of thread are 10 to 12.
const (
	textChannel         = 0
	announcementChannel = 5
	announcementThread  = 10
	privateThread       = 12
	forumChannel        = 15
	mediaChannel        = 16
)

const guildsPerPage = 200

// A guild is what Discord's users call a server.
type guild struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// A channel is Discord's Channel object, which also represents threads.
type channel struct {
	ID   string `json:"id"`
	Type int    `json:"type"`
	Name string `json:"name"`
	// Parent is a thread's channel, or a channel's category.
	Parent string `json:"parent_id"`
}

func (c channel) isThread() bool { return c.Type >= announcementThread && c.Type <= privateThread }

// address returns where messages to c are sent. A thread is addressed as part of its parent channel.
func (c channel) address() platform.Address {
	if c.isThread() {
		return platform.Address{Chat: c.Parent, Thread: c.ID}
	}
	return platform.Address{Chat: c.ID}
}

func (c channel) chat(g guild) platform.Chat {
	return platform.Chat{Address: c.address(), Type: platform.Channel, Name: c.Name, Guild: g.Name}
}

// channel looks up a channel or thread, through a cache. It uses the REST API rather than the events
// on Discord's WebSocket, because Discord does not send the channels again when a session resumes.
func (a *adapter) channel(ctx context.Context, id string) (channel, error) {
	return a.channels.Get(id, func() (c channel, err error) {
		err = a.get(ctx, "/channels/"+url.PathEscape(id), &c)
		c.ID = id
		return c, err
	})
}

// guild looks up a guild, through a cache.
func (a *adapter) guild(ctx context.Context, id string) (guild, error) {
	return a.guilds.Get(id, func() (g guild, err error) {
		err = a.get(ctx, "/guilds/"+url.PathEscape(id), &g)
		return g, err
	})
}

// Channels lists the text channels and active threads of all the bot's guilds, up to
// [platform.MaxChannels].
func (a *adapter) Channels(ctx context.Context) ([]platform.Chat, error) {
	var chats []platform.Chat
	query := url.Values{"limit": {strconv.Itoa(guildsPerPage)}}
	for range platform.MaxChannels / guildsPerPage {
		var page []guild
		if err := platform.RetryRateLimits(ctx, func() error {
			return a.call(ctx, platform.Request{Method: http.MethodGet, Path: "/users/@me/guilds", Query: query}, &page)
		}); err != nil {
			return nil, err
		}
		for _, g := range page {
			found, err := a.channelsOf(ctx, g)
			// A guild that has just removed the bot refuses the request. The other guilds are still
			// listed.
			if fault, _ := platform.FaultOf(err); err != nil && fault != platform.Refused {
				return nil, err
			}
			chats = append(chats, found...)
			if len(chats) >= platform.MaxChannels {
				return chats[:platform.MaxChannels], nil
			}
			query.Set("after", g.ID)
		}
		if len(page) < guildsPerPage {
			break
		}
	}
	return chats, nil
}

// channelsOf lists a guild's text channels and active threads.
func (a *adapter) channelsOf(ctx context.Context, g guild) ([]platform.Chat, error) {
	var channels []channel
	var active struct {
		Threads []channel `json:"threads"`
	}
	path := "/guilds/" + url.PathEscape(g.ID)
	if err := platform.RetryRateLimits(ctx, func() error { return a.get(ctx, path+"/channels", &channels) }); err != nil {
		return nil, err
	}
	err := platform.RetryRateLimits(ctx, func() error { return a.get(ctx, path+"/threads/active", &active) })
	var chats []platform.Chat
	for _, c := range append(channels, active.Threads...) {
		if c.Type == textChannel || c.Type == announcementChannel || c.isThread() {
			chats = append(chats, c.chat(g))
		}
	}
	return chats, err
}
