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

// An inventory is what the pages show of one snapshot's tools. It never changes once it is built,
// so requests share it.
type inventory struct {
	snapshot *registry.Snapshot
	tools    []*tool    // including hidden ones
	toolsets []*toolset // those with the most tokens first
	offered  int        // the number of offered tools
	// The context tokens of the offered tools when all are listed, and when they are behind tool
	// search. tokens is the one that applies to the gateway's view.
	listTokens, searchTokens, tokens int
	index                            func() *search.Index // built on first use; unlike the hub's, it includes hidden tools
}

// A tool is a registry entry with what the pages show beside it.
type tool struct {
	*registry.Entry
	ID     string
	Tokens int // an estimate of the context tokens that its definition takes
	// Switchable is whether the config's filters decide if the tool is offered. On is whether they
	// let it through.
	Switchable, On bool
}

// Owner returns the name of the tool's server or, for a built-in tool, of its toolset.
func (t *tool) Owner() string { return cmp.Or(t.Server, t.Toolset) }

// Destructive reports whether the server marks the tool as destructive.
func (t *tool) Destructive() bool {
	return t.Definition(true).Object("annotations").IsTrue("destructiveHint")
}

// isOfKind reports whether the tool passes the filter of the tools page that has that value.
func (t *tool) isOfKind(kind string) bool {
	switch kind {
	case "offered":
		return t.Hidden == ""
	case "hidden":
		return t.Hidden != ""
	case "destructive":
		return t.Destructive()
	case "read-only":
		return t.Item.ReadOnly() && !t.Destructive()
	}
	return true
}

// A toolset holds the totals for one server's tools, or for one group of built-in tools.
type toolset struct {
	Name                    string
	Offered, Hidden, Tokens int
}

// ID identifies the toolset in a page.
func (set *toolset) ID() string { return idOf(set.Name) }

// toolID identifies a tool in URLs. wrapper distinguishes a tool that Talaria generates for a
// server's prompts or resources from the server's own tool of the same name.
func toolID(server, name string, wrapper bool) string {
	return idOf(server, name, strconv.FormatBool(wrapper))
}

// currentInventory returns the inventory of the hub's current snapshot. It builds a new one only if
// the snapshot has changed.
func (c *Console) currentInventory() *inventory {
	snapshot := c.Hub.Snapshot()
	if last := c.inventory.Load(); last != nil && last.snapshot == snapshot {
		return last
	}
	entries := snapshot.All(registry.Tool)
	inv := &inventory{snapshot: snapshot, index: sync.OnceValue(func() *search.Index { return search.NewIndex(entries) })}
	sets := map[string]*toolset{}
	admitted := map[string]map[string]bool{} // by server, and then by tool
	for _, e := range entries {
		t := &tool{Entry: e, ID: toolID(e.Server, e.Item.Name, e.Wrapper), Tokens: setup.ContextTokens(e), On: e.Hidden == ""}
		set := sets[t.Owner()]
		if set == nil {
			set = &toolset{Name: t.Owner()}
			sets[set.Name] = set
			inv.toolsets = append(inv.toolsets, set)
		}
		t.Switchable = e.Server != "" && e.Item.Withheld == ""
		if t.Switchable && !e.Wrapper && e.Hidden != "" {
			// The tool may be hidden for another reason than the filter, such as being held.
			if admitted[e.Server] == nil {
				admitted[e.Server] = c.admitted(e.Server)
			}
			t.On = admitted[e.Server][e.Item.Name]
		}
		inv.tools = append(inv.tools, t)
		if e.Hidden != "" {
			set.Hidden++
			continue
		}
		set.Offered++
		set.Tokens += t.Tokens
		inv.offered++
		inv.listTokens += t.Tokens
	}
	inv.searchTokens, inv.tokens = setup.SearchTokens(snapshot, c.View), inv.listTokens
	if c.View.Mode == registry.SearchTools {
		inv.tokens = inv.searchTokens
	}
	slices.SortStableFunc(inv.toolsets, func(a, b *toolset) int { return b.Tokens - a.Tokens })
	c.inventory.Store(inv)
	return inv
}

// admitted returns the tools that the named server's filter lets through.
func (c *Console) admitted(name string) map[string]bool {
	server, listing := c.Hub.Config().Server(name), c.Hub.Listing(name)
	if server == nil || listing == nil { // A reload has just removed the server.
		return nil
	}
	return setup.AllowedTools(server, listing)
}

// cost returns the context tokens of a server's offered tools.
func (inv *inventory) cost(server string) int {
	if i := slices.IndexFunc(inv.toolsets, func(set *toolset) bool { return set.Name == server }); i >= 0 {
		return inv.toolsets[i].Tokens
	}
	return 0
}

// find returns the tool with that id, or nil.
func (inv *inventory) find(id string) *tool {
	if i := slices.IndexFunc(inv.tools, func(t *tool) bool { return t.ID == id }); i >= 0 {
		return inv.tools[i]
	}
	return nil
}

// maxRanked limits the ranked results that follow the matches by name.
const maxRanked = 100

// search returns the tools whose name contains the query, followed by those that talaria tools
// search would find. It considers only the tools that admits accepts. capped means that more
// tools match than maxRanked lets through.
func (inv *inventory) search(query string, admits func(*tool) bool) (hits []*tool, capped bool) {
	rest := map[*registry.Entry]*tool{}
	part := strings.ToLower(query)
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
		ranked := inv.index().Search(query, maxRanked+1, func(e *registry.Entry) bool { return rest[e] != nil })
		capped = len(ranked) > maxRanked
		for _, e := range ranked[:min(len(ranked), maxRanked)] {
			hits = append(hits, rest[e])
		}
	}
	return hits, capped
}

// countHeld returns how many of the snapshot's entries the guard holds.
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
