package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// An inventory is what the pages show of one snapshot's tools. It never changes.
type inventory struct {
	snapshot        *registry.Snapshot
	tools           []*tool // hidden ones too
	toolsets        []*toolset
	offered, tokens int
	index           func() *search.Index // the hub's own leaves out what is hidden
}

type tool struct {
	*registry.Entry
	ID     string
	Tokens int
	// Switchable is false for what no filter decides. On is what the filter says.
	Switchable, On bool
}

// Owner is the server, or the toolset of a built-in.
func (t *tool) Owner() string { return cmp.Or(t.Server, t.Toolset) }

// Destructive reports whether the server says so.
func (t *tool) Destructive() bool {
	return t.Definition(true).Object("annotations").IsTrue("destructiveHint")
}

// A toolset sums up one server's tools, or a group of built-ins.
type toolset struct {
	Name                    string
	Offered, Hidden, Tokens int
}

func toolID(server, name string, wrapper bool) string {
	return idOf(server, name, strconv.FormatBool(wrapper))
}

func (c *Console) currentInventory() *inventory {
	snapshot := c.Hub.Snapshot()
	if last := c.inventory.Load(); last != nil && last.snapshot == snapshot {
		return last
	}
	entries := snapshot.All(registry.Tool)
	inv := &inventory{snapshot: snapshot, index: sync.OnceValue(func() *search.Index { return search.NewIndex(entries) })}
	sets, admitted := map[string]*toolset{}, map[string]map[string]bool{}
	for _, e := range entries {
		t := &tool{Entry: e, ID: toolID(e.Server, e.Item.Name, e.Wrapper), Tokens: setup.ContextTokens(e), On: e.Hidden == ""}
		set := sets[t.Owner()]
		if set == nil {
			set = &toolset{Name: t.Owner()}
			sets[set.Name], inv.toolsets = set, append(inv.toolsets, set)
		}
		if t.Switchable = e.Server != "" && e.Item.Withheld == ""; t.Switchable && !e.Wrapper && e.Hidden != "" {
			if admitted[e.Server] == nil {
				admitted[e.Server] = c.admitted(e.Server)
			}
			t.On = admitted[e.Server][e.Item.Name]
		}
		if inv.tools = append(inv.tools, t); e.Hidden != "" {
			set.Hidden++
			continue
		}
		set.Offered, set.Tokens = set.Offered+1, set.Tokens+t.Tokens
		inv.offered, inv.tokens = inv.offered+1, inv.tokens+t.Tokens
	}
	slices.SortStableFunc(inv.toolsets, func(a, b *toolset) int { return b.Tokens - a.Tokens })
	c.inventory.Store(inv)
	return inv
}

// admitted tells which of a server's tools its filter lets through.
func (c *Console) admitted(name string) map[string]bool {
	server, listing := c.Hub.Config().Server(name), c.Hub.Listing(name)
	if server == nil || listing == nil { // a reload has just removed it
		return nil
	}
	return setup.AllowedTools(server, listing)
}

func (inv *inventory) cost(server string) int {
	if i := slices.IndexFunc(inv.toolsets, func(set *toolset) bool { return set.Name == server }); i >= 0 {
		return inv.toolsets[i].Tokens
	}
	return 0
}

func (inv *inventory) find(id string) *tool {
	if i := slices.IndexFunc(inv.tools, func(t *tool) bool { return t.ID == id }); i >= 0 {
		return inv.tools[i]
	}
	return nil
}

// maxRanked is how many hits by words follow those by name.
const maxRanked = 100

// search returns the tools whose name holds the query, and then those that tools search would find.
func (inv *inventory) search(query string, admits func(*tool) bool) (hits []*tool) {
	rest, part := map[*registry.Entry]*tool{}, strings.ToLower(query)
	for _, t := range inv.tools {
		switch {
		case !admits(t):
		case query == "" || strings.Contains(strings.ToLower(t.Name), part) || strings.Contains(strings.ToLower(t.Item.Name), part):
			hits = append(hits, t)
		default:
			rest[t.Entry] = t
		}
	}
	if len(rest) > 0 {
		for _, e := range inv.index().Search(query, maxRanked, func(e *registry.Entry) bool { return rest[e] != nil }) {
			hits = append(hits, rest[e])
		}
	}
	return hits
}

func countHeld(snapshot *registry.Snapshot) (n int) {
	for _, kind := range registry.Kinds() {
		for _, e := range snapshot.All(kind) {
			if e.Held {
				n++
			}
		}
	}
	return n
}
