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

// A channelCache is the platform's last answer about its channels.
type channelCache struct {
	semaphore chan struct{} // guards what follows
	chats     []platform.Chat
	err       error
	fetched   time.Time
}

func (a *account) cachedChannels(ctx context.Context, maxAge time.Duration) ([]platform.Chat, error) {
	l := &a.channelCache
	select {
	case l.semaphore <- struct{}{}:
		defer func() { <-l.semaphore }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if age := time.Since(l.fetched); age >= maxAge || l.err != nil && age >= channelRefetchInterval {
		chats, err := a.Channels(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		l.fetched = time.Now()
		l.err = nil
		if err != nil {
			l.err = fmt.Errorf("%s did not list its channels: %w", a.kind.Name, err)
		} else {
			l.chats = chats
		}
	}
	return l.chats, l.err
}

// A channel is a chat that is known on some platform.
type channel struct {
	platform.Chat
	platform string
	alias    string   // the user's name for it
	names    []string // all that it goes by
}

func (c *channel) target() string { return c.platform + ":" + c.String() }

// A directory is the known chats of one platform or all, each once.
type directory struct {
	onlyPlatform string
	accounts     map[string]*account
	channels     []*channel
	byTarget     map[string]*channel
	sourceErrors []error // of sources that are left out
}

// add keeps what is known of a chat already, and fills the gaps. It returns nil for one that is left out.
func (d *directory) add(name string, chat platform.Chat) *channel {
	if d.onlyPlatform != "" && name != d.onlyPlatform || chat.Chat == "" {
		return nil
	}
	c := &channel{platform: name, Chat: platform.Chat{Address: chat.Address}}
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

// directory gathers what is known without asking a platform.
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
	listed, listErr := b.hermes().Channels()
	ours, storeErr := b.options.Store.Chats(ctx, only)
	theirs, sessionsErr := b.hermes().Conversations(ctx, hermes.Filter{})
	d.sourceErrors = append(d.sourceErrors, listErr, storeErr, sessionsErr)
	add := func(on, chat, thread, kind, name, guild string) *channel {
		return d.add(on, platform.Chat{Address: platform.Address{Chat: chat, Thread: thread}, Type: platform.ChatType(kind), Name: name, Guild: guild})
	}
	for _, c := range ours {
		// A group is not named after whoever wrote last.
		if c.Type == string(platform.Direct) {
			c.Name = c.DisplayName()
		}
		d.add(c.Platform, platform.Chat{
			Address: platform.Address{Chat: c.ID, Thread: c.Thread}, Type: platform.ChatType(c.Type), Name: c.Name, Guild: c.Guild, Encrypted: c.Encrypted,
		})
	}
	for _, c := range listed {
		if known := add(c.Platform, c.ID, "", c.Type, c.Name, c.Guild); known != nil && c.Alias != "" {
			known.alias = c.Alias
			known.names = append(known.names, c.Alias)
		}
	}
	for _, c := range theirs {
		add(c.Platform, c.ChatID, c.ThreadID, c.ChatType, cmp.Or(c.DisplayName, c.ChatName), "")
	}
	for on, a := range d.accounts {
		reference, name := a.homeChannel()
		if home, ok := a.Parse(reference); ok {
			add(on, home.Chat, home.Thread, "", name, "")
		}
	}
	return d
}

// addPlatformChannels adds the channels that the platforms list.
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

func (b *Bridge) listChannels(ctx context.Context, _ *registry.Call, in channelsArguments) (channelsResult, error) {
	d := b.directory(ctx, strings.ToLower(strings.TrimSpace(in.Platform)))
	d.addPlatformChannels(ctx, channelCacheTTL)
	permits := b.writableFilter(d)
	views := []channelRow{}
	for _, c := range d.channels {
		writable := !b.settings().ReadOnly && d.accounts[c.platform] != nil && !c.Encrypted && permits(c)
		views = append(views, channelRow{c.target(), c.platform, cmp.Or(c.alias, c.Name), string(c.Type), c.Guild, c.Encrypted, writable})
	}
	slices.SortFunc(views, func(x, y channelRow) int { return strings.Compare(x.Target, y.Target) })
	return channelsResult{len(views), views, b.warnings(d.sourceErrors...)}, nil
}
