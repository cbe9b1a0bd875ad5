package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/hermes"
	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/registry"
)

const (
	// channelCacheTTL is how long a platform's list of channels is reused.
	channelCacheTTL = 5 * time.Minute
	// channelRefetchInterval is how soon the list is fetched again if fetching it failed, or if a
	// target was not in it.
	channelRefetchInterval = 10 * time.Second
)

// A channelCache holds the list of channels that a platform last returned.
type channelCache struct {
	// semaphore guards the fields below. It is a channel of capacity 1 rather than a mutex, so that
	// a caller can give up while another is fetching.
	semaphore chan struct{}
	chats     []platform.Chat
	err       error
	fetched   time.Time
}

// cachedChannels returns the platform's channels, and fetches them first if the cache is older than
// maxAge. If fetching fails, it returns the last good list together with the error.
func (a *account) cachedChannels(ctx context.Context, maxAge time.Duration) ([]platform.Chat, error) {
	cache := &a.channelCache
	select {
	case cache.semaphore <- struct{}{}:
		defer func() { <-cache.semaphore }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if age := time.Since(cache.fetched); age >= maxAge || cache.err != nil && age >= channelRefetchInterval {
		chats, err := a.Channels(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		cache.fetched = time.Now()
		cache.err = nil
		if err != nil {
			cache.err = fmt.Errorf("%s did not list its channels: %w", a.kind.Name, err)
		} else {
			cache.chats = chats
		}
	}
	return cache.chats, cache.err
}

// A channel is a chat in a directory.
type channel struct {
	platform.Chat
	platform string
	alias    string   // the name that the user gave it in Hermes's aliases
	names    []string // every name under which a source knows it, including the alias
}

// target returns the channel as messages_send takes it: "platform:chat" or "platform:chat:thread".
func (c *channel) target() string { return c.platform + ":" + c.String() }

// A directory merges the chats that Talaria's store, Hermes's files and the platforms know, so that
// each appears once. It is built for one call, and is not safe for concurrent use.
type directory struct {
	onlyPlatform string              // empty for all platforms
	accounts     map[string]*account // the platforms that are set up, by name
	channels     []*channel
	byTarget     map[string]*channel
	sourceErrors []error // why sources could not be read; may contain nil
}

// add adds a chat on the named platform. If the chat is known already, only its empty fields are
// filled in. It returns nil if the chat has no id or is on a platform that the directory does not
// cover.
func (d *directory) add(name string, chat platform.Chat) *channel {
	if d.onlyPlatform != "" && name != d.onlyPlatform || chat.Chat == "" {
		return nil
	}
	c := &channel{platform: name, Chat: platform.Chat{Address: chat.Address}}
	// Let the adapter normalize the address, since sources may spell one chat differently.
	if a := d.accounts[name]; a != nil {
		if address, ok := a.Parse(chat.String()); ok {
			c.Address = address
		}
	}
	if known := d.byTarget[c.target()]; known != nil {
		c = known
	} else {
		d.channels = append(d.channels, c)
		d.byTarget[c.target()] = c
	}
	c.Name = cmp.Or(c.Name, chat.Name)
	c.Type = cmp.Or(c.Type, chat.Type)
	c.Guild = cmp.Or(c.Guild, chat.Guild)
	c.Encrypted = c.Encrypted || chat.Encrypted
	if chat.Name != "" {
		c.names = append(c.names, chat.Name)
	}
	return c
}

// directory returns the chats that are known without contacting a platform. If only is not empty,
// it covers just that platform.
func (b *Bridge) directory(ctx context.Context, only string) *directory {
	d := &directory{onlyPlatform: only, accounts: map[string]*account{}, byTarget: map[string]*channel{}}
	for _, name := range b.platforms() {
		if only != "" && name != only {
			continue
		}
		if a, err := b.account(name); err == nil {
			d.accounts[name] = a
		} else if !errors.Is(err, errNotSetUp) {
			d.sourceErrors = append(d.sourceErrors, err)
		}
	}
	hermesChannels, listErr := b.hermes().Channels()
	talariaChats, storeErr := b.options.Store.Chats(ctx, only)
	hermesConversations, sessionsErr := b.hermes().Conversations(ctx, hermes.Filter{})
	d.sourceErrors = append(d.sourceErrors, listErr, storeErr, sessionsErr)
	add := func(platformName, chat, thread, kind, name, guild string) *channel {
		return d.add(platformName, platform.Chat{Address: platform.Address{Chat: chat, Thread: thread}, Type: platform.ChatType(kind), Name: name, Guild: guild})
	}
	for _, c := range talariaChats {
		// Only a direct chat is named after the last person who wrote in it.
		if c.Type == string(platform.Direct) {
			c.Name = c.DisplayName()
		}
		d.add(c.Platform, platform.Chat{
			Address: platform.Address{Chat: c.ID, Thread: c.Thread}, Type: platform.ChatType(c.Type), Name: c.Name, Guild: c.Guild, Encrypted: c.Encrypted,
		})
	}
	for _, c := range hermesChannels {
		if known := add(c.Platform, c.ID, "", c.Type, c.Name, c.Guild); known != nil && c.Alias != "" {
			known.alias = c.Alias
			known.names = append(known.names, c.Alias)
		}
	}
	for _, c := range hermesConversations {
		add(c.Platform, c.ChatID, c.ThreadID, c.ChatType, cmp.Or(c.DisplayName, c.ChatName), "")
	}
	for platformName, a := range d.accounts {
		reference, name := a.homeChannel()
		if home, ok := a.Parse(reference); ok {
			add(platformName, home.Chat, home.Thread, "", name, "")
		}
	}
	return d
}

// addPlatformChannels adds the channels that the platforms list, from caches that are no older than
// maxAge.
func (d *directory) addPlatformChannels(ctx context.Context, maxAge time.Duration) {
	for name, a := range d.accounts {
		chats, err := a.cachedChannels(ctx, maxAge)
		for _, chat := range chats {
			d.add(name, chat)
		}
		d.sourceErrors = append(d.sourceErrors, err)
	}
}

type channelsArguments struct {
	Platform string `json:"platform,omitempty" jsonschema:"Only this platform, such as telegram"`
}

// A channelRow is one chat in the result of channels_list.
type channelRow struct {
	Target    string `json:"target"`
	Platform  string `json:"platform"`
	Name      string `json:"name"`
	ChatType  string `json:"chat_type"`
	Guild     string `json:"guild,omitempty"`
	Encrypted bool   `json:"encrypted,omitempty"`
	Writable  bool   `json:"writable"`
}

type channelsResult struct {
	Count    int          `json:"count"`
	Channels []channelRow `json:"channels"`
	Warnings []string     `json:"warnings,omitempty"`
}

// listChannels implements channels_list.
func (b *Bridge) listChannels(ctx context.Context, _ *registry.Call, in channelsArguments) (channelsResult, error) {
	d := b.directory(ctx, strings.ToLower(strings.TrimSpace(in.Platform)))
	d.addPlatformChannels(ctx, channelCacheTTL)
	isAllowed := b.writableFilter(d)
	rows := []channelRow{}
	for _, c := range d.channels {
		writable := !b.settings().ReadOnly && d.accounts[c.platform] != nil && !c.Encrypted && isAllowed(c)
		rows = append(rows, channelRow{c.target(), c.platform, cmp.Or(c.alias, c.Name), string(c.Type), c.Guild, c.Encrypted, writable})
	}
	slices.SortFunc(rows, func(x, y channelRow) int { return strings.Compare(x.Target, y.Target) })
	return channelsResult{len(rows), rows, b.warnings(d.sourceErrors...)}, nil
}
