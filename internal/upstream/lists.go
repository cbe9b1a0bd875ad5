package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A limitError means that a list exceeded one of talaria.limits.
type limitError struct{ error }

// hasList reports whether the server should be asked for a kind of list.
func (c *conn) hasList(kind registry.Kind) bool {
	if kind == registry.Tool {
		// A server that declares no capability at all probably has tools anyway.
		return c.declared.Has(kind.Capability()) || len(c.declared.Capabilities) == 0
	}
	return c.declared.Has(kind.Capability()) && !c.toolsOnly
}

// list fetches all pages of one list. A list that the server does not have is empty.
func (c *conn) list(ctx context.Context, kind registry.Kind) ([]*registry.Item, error) {
	if !c.hasList(kind) {
		return nil, nil
	}
	announcesChanges := c.declared.Capabilities.Object(kind.Capability()).IsTrue("listChanged")
	var definitions []json.RawMessage
	var firstPage json.RawMessage
	var params wire.Object
	seen, size := map[string]bool{}, 0
	for pages := 1; ; pages++ {
		var page wire.Object
		var err error
		if string(params.Get("cursor")) != `""` {
			page, err = c.ownRequest(ctx, kind.Method(), params)
		} else {
			page = c.pageAtEmptyCursor(ctx, kind, firstPage)
			if page == nil {
				return c.parseItems(kind, definitions), nil
			}
		}
		if pages == 1 && wire.HasCode(err, wire.CodeMethodNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", kind.Method(), err)
		}
		if ttl := page.Get("ttlMs"); ttl != nil && c.stateless && !announcesChanges {
			c.freshness.noteTTL(kind, milliseconds(ttl), pages == 1)
		}
		// Only the list counts toward the limit, so the copy keeps the rest of the page from being held.
		list, cursor := bytes.Clone(page.Get(kind.Field())), page.Get("nextCursor")
		elements, tooMany := wire.FirstElements(list, c.limits.ListItems-len(definitions))
		definitions = append(definitions, elements...)
		size += len(list) + len(cursor)
		if pages == 1 {
			firstPage = list
		}
		// Only the stateless era says that an empty string is a cursor like any other.
		isLast := cursor == nil || string(cursor) == `""` && !c.stateless
		switch {
		case list != nil && !wire.IsArray(list):
			return nil, fmt.Errorf("%s: %s is not a list", kind.Method(), kind.Field())
		case tooMany:
			return nil, limitError{fmt.Errorf("it lists more than %d %ss (talaria.limits.list_items)", c.limits.ListItems, kind)}
		case size > c.limits.MessageBytes:
			return nil, limitError{fmt.Errorf("its list of %ss is larger than %d bytes (talaria.limits.message_bytes)", kind, c.limits.MessageBytes)}
		case isLast || seen[string(cursor)]: // Some servers ignore the cursor, and repeat a page.
			return c.parseItems(kind, definitions), nil
		case pages >= c.limits.ListPages:
			return nil, limitError{fmt.Errorf("its list of %ss has more than %d pages (talaria.limits.list_pages)", kind, pages)}
		}
		seen[string(cursor)] = true
		params = wire.Object{}.With("cursor", cursor)
	}
}

// pageAtEmptyCursor requests the page whose cursor is the empty string. It returns nil if the
// server meant that cursor as the end of the list: the request fails in any way, or the list starts
// again.
func (c *conn) pageAtEmptyCursor(ctx context.Context, kind registry.Kind, firstPage json.RawMessage) wire.Object {
	if c.toolsOnly { // This request may be what ended the earlier connections.
		return nil
	}
	ctx, cancel := awake.WithTimeout(ctx, c.server.config().ConnectTimeout/4)
	defer cancel()
	page, err := c.ownRequest(ctx, kind.Method(), wire.Object{}.WithText("cursor", ""))
	if err != nil {
		c.server.Logger.Info("the request for an empty cursor failed, so the list ends there", "method", kind.Method(), "error", err)
		return nil
	}
	list := page.Get(kind.Field())
	if list != nil && !wire.IsArray(list) || bytes.Equal(list, firstPage) {
		return nil
	}
	return page
}

func (c *conn) parseItems(kind registry.Kind, definitions []json.RawMessage) []*registry.Item {
	return c.server.ParsedLists.parse(kind, definitions, c.stateless && c.settings.Transport == config.HTTPStream)
}

// parseItems parses definitions. With needsHeaders, which is for stateless HTTP, a tool whose
// x-mcp-header annotations are invalid is withheld.
func parseItems(kind registry.Kind, definitions []json.RawMessage, needsHeaders bool) []*registry.Item {
	items := registry.ParseItems(kind, definitions)
	for _, item := range items {
		if needsHeaders && item.HeaderError != nil {
			item.Withheld = item.HeaderError.Error()
		}
	}
	return items
}

// otherListsTimeout is how long fetching prompts and resources may delay a server's tools.
const otherListsTimeout = 2 * time.Second

// firstListing fetches every list of a new connection. Only the tools must succeed. Another list
// that fails or is slow keeps its items from before, which may be nil, and is marked as stale.
func (c *conn) firstListing(ctx context.Context, before *registry.Listing) (*registry.Listing, error) {
	listing := c.declared
	c.listenForChanges(ctx)
	var err error
	listing.Items[registry.Tool], err = c.list(ctx, registry.Tool)
	if err != nil {
		return nil, err
	}
	ctx, cancel := awake.WithTimeout(ctx, otherListsTimeout)
	defer cancel()
	var fetches sync.WaitGroup
	for _, kind := range registry.Kinds()[1:] {
		fetches.Go(func() {
			var err error
			listing.Items[kind], err = c.list(ctx, kind)
			if err != nil {
				c.freshness.markStale(kind)
				if before != nil {
					listing.Items[kind] = before.Items[kind]
				}
			}
		})
	}
	fetches.Wait()
	if err := context.Cause(c.ctx); err != nil {
		return nil, lostListingError{err}
	}
	return &listing, nil
}

// These limit the pause between refreshes. It grows while refreshes fail or find no change.
const (
	shortestRefreshPause = 50 * time.Millisecond
	longestRefreshPause  = 5 * time.Second
	longestRetryPause    = time.Minute
)

// refreshLists fetches lists as they become stale, and passes each changed listing to publish,
// until the connection is out of service. listing is the one that the connection began with.
func (c *conn) refreshLists(listing *registry.Listing, publish func(*registry.Listing)) {
	pause, lastErr := shortestRefreshPause, ""
	for {
		// After a quiet second, the pause starts again from the shortest.
		if !await(c.inService, c.freshness.marked, time.Second) {
			pause = shortestRefreshPause
			select {
			case <-c.freshness.marked:
			case <-c.inService.Done():
				return
			}
		}
		stale, done := c.freshness.takeStale()
		fresh, changed, err := c.refetch(listing, stale)
		if changed {
			listing = fresh
			publish(listing)
		}
		done()
		switch {
		case err != nil && c.inService.Err() == nil:
			if err.Error() != lastErr {
				c.server.Logger.Warn("a list could not be fetched, so the last one stands", "error", err)
			}
			pause = min(max(2*pause, time.Second), longestRetryPause)
			lastErr = err.Error()
		case changed:
			pause = min(pause, time.Second)
		default:
			pause = min(pause+pause/2, longestRefreshPause)
		}
		if !sleep(c.inService, pause) {
			return
		}
	}
}

// refetch returns a copy of before in which the stale lists are replaced. A list that can't be
// fetched keeps its items.
func (c *conn) refetch(before *registry.Listing, stale map[registry.Kind]bool) (_ *registry.Listing, changed bool, err error) {
	limit := c.server.config().ConnectTimeout
	ctx, cancel := awake.WithTimeoutCause(c.inService, limit, timeoutError(limit))
	defer cancel()
	after := *before
	for _, kind := range registry.Kinds() {
		if !stale[kind] {
			continue
		}
		switch items, listErr := c.list(ctx, kind); {
		case listErr != nil:
			err = errors.Join(err, listErr)
			// Retry, unless the list is too large or the server refused a list other than the tools.
			if !is[limitError](listErr) && (kind == registry.Tool || !is[*wire.Error](listErr)) {
				c.freshness.markStale(kind)
			}
		case !registry.SameItems(items, before.Items[kind]):
			after.Items[kind], changed = items, true
		}
	}
	return &after, changed, err
}

// listenForChanges opens the stream on which a stateless server announces list changes.
func (c *conn) listenForChanges(ctx context.Context) {
	var filter wire.Object
	for _, capability := range []string{"tools", "prompts", "resources"} {
		if c.declared.Capabilities.Object(capability).IsTrue("listChanged") {
			filter = filter.With(capability+"ListChanged", json.RawMessage("true"))
		}
	}
	if !c.stateless || filter == nil {
		return
	}
	ctx, cancel := awake.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = c.listen(ctx, c.inService, filter, func() { c.freshness.markStale() }) // If this fails, changes are only noticed later.
}
