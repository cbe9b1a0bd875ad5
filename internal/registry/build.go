package registry

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Source is one configured server as input to [Build].
type Source struct {
	Config  *config.Server
	Listing *Listing // nil until the server has listed
	Handler Handler  // sends a call to the server
	// Verbatim offers the server's items under their own names and URIs, and adds no wrappers and no
	// descriptions. Nothing resolves conflicts between such names, so it must be the only source.
	Verbatim bool
}

// A Notice is a message about one server that [Build] has for the user, such as a filter pattern that
// matches no tool.
type Notice struct {
	Level   slog.Level
	Server  string
	Line    int // the line of the config that it concerns, or 0
	Message string
}

// DefaultMaxName is the longest tool name that all the major model APIs accept.
const DefaultMaxName = 64

// Build makes a snapshot from the servers and the built-in tools. The sources must be in the order of
// the config, which decides conflicts between names. Offered names have at most maxName bytes, or
// [DefaultMaxName] if that is zero. Build is a pure function: it does no I/O and does not modify its
// arguments.
func Build(sources []Source, builtins []*Entry, maxName int) *Snapshot {
	return (&Snapshot{maxName: cmp.Or(maxName, DefaultMaxName)}).Rebuild(sources, builtins)
}

// Rebuild returns what [Build] would return with the maxName of s, which it does not modify. It does
// not match the filters again for a server whose config and listing are the same as in s.
func (s *Snapshot) Rebuild(sources []Source, builtins []*Entry) *Snapshot {
	b := &builder{&Snapshot{maxName: s.maxName}}
	for kind := range numKinds {
		b.offered[kind] = map[string]*Entry{}
	}
	// Built-in tools come first, so they always keep their names.
	for _, e := range builtins {
		if len(e.Name) > b.maxName {
			short := *e
			short.Name = shorten(e.Name, b.maxName)
			e = &short
		}
		b.entries[Tool] = append(b.entries[Tool], e)
		b.offered[Tool][e.Name] = e
		if e.ForEveryone {
			b.forEveryone = append(b.forEveryone, e)
		}
	}
	before := make(map[*config.Server]*source, len(s.sources))
	for _, src := range s.sources {
		before[src.Config] = src
	}
	for _, each := range sources {
		src := newSource(each)
		if old := before[src.Config]; old != nil && old.Listing == src.Listing {
			src.selection = old.selection
		} else if src.Listing != nil {
			src.selection = selectTools(src, b.maxName)
		}
		b.sources = append(b.sources, src)
	}
	for _, src := range b.sources {
		if src.Listing != nil {
			b.addEntries(src)
		}
		if src.serves(Resource) {
			b.resourceServers++
		}
	}
	b.assignNames(Tool)
	b.assignNames(Prompt)
	b.assignURIs(Resource)
	b.assignURIs(Template)
	for _, src := range b.sources {
		if src.Listing != nil {
			b.applyReview(src)
			b.assignPages(src)
		}
		for kind, entries := range src.entries {
			b.entries[kind] = append(b.entries[kind], entries...)
		}
	}
	return b.Snapshot
}

// A builder fills in a snapshot during [Build].
type builder struct{ *Snapshot }

// A source is a [Source] together with the entries that were made from it, including hidden ones.
type source struct {
	Source
	namespace
	toolset         string
	aliasPrefix     string
	overriddenNames map[string]string // what takes the place of {tool}, by the tool's own name
	entries         [numKinds][]*Entry
	selection       *selection // nil until the server has listed
	waitsFor        []*source  // the servers that have not listed and reserve some of its names
}

func newSource(s Source) *source {
	return &source{
		Source: s, namespace: namespaceOf(s.Config), toolset: s.Config.Toolset(),
		aliasPrefix: aliasPrefix(s.Config.Name), overriddenNames: overriddenNames(s.Config),
	}
}

// newEntry returns an entry for one of the server's items, still under its original name.
func (src *source) newEntry(kind Kind, item *Item) *Entry {
	return &Entry{
		Kind: kind, Name: item.Name, Server: src.Config.Name, Toolset: src.toolset, Item: item,
		Handler: src.Handler, Policy: src.selection.serverPolicy, config: src.Config, listing: src.Listing, verbatim: src.Verbatim,
	}
}

// serves reports whether items of a kind are taken from the server. For prompts and resources, the
// server must declare the capability, and the config must not turn them off.
func (src *source) serves(kind Kind) bool {
	if src.Listing == nil {
		return false
	}
	switch kind {
	case Prompt:
		return src.Config.Tools.Prompts && src.Listing.Has("prompts")
	case Resource, Template:
		return src.Config.Tools.Resources && src.Listing.Has("resources")
	}
	return true
}

func (b *builder) noticef(level slog.Level, src *source, line int, format string, args ...any) {
	b.Notices = append(b.Notices, Notice{level, src.Config.Name, line, fmt.Sprintf(format, args...)})
}

// addEntries makes the entries for a server's items and wrappers, and hides those that are filtered
// out or withheld.
func (b *builder) addEntries(src *source) {
	for kind := range numKinds {
		if !src.serves(kind) {
			continue
		}
		for i, item := range src.Listing.Items[kind] {
			e := src.newEntry(kind, item)
			src.entries[kind] = append(src.entries[kind], e)
			if kind == Tool {
				e.Hidden = src.selection.hidden[i]
				e.unwrappedOutput = item.WrapsOutput && src.Listing.Version != wire.VersionStateless
			}
			switch {
			case e.Hidden != "":
				// The user has filtered it out, so its faults are not worth a notice.
			case item.Withheld != "":
				e.Hidden = "withheld: " + item.Withheld
				b.noticef(slog.LevelWarn, src, 0, "%s %q is withheld: %s", kind, item.Name, item.Withheld)
			case len(item.Repairs) > 0:
				b.noticef(slog.LevelDebug, src, 0, "%s %q was repaired: %s", kind, item.Name, strings.Join(item.Repairs, "; "))
			}
		}
	}
	b.Notices = append(b.Notices, src.selection.notices...)
	src.entries[Tool] = append(src.entries[Tool], wrappers(src)...)
	for i, e := range src.entries[Tool] {
		e.NeedsApproval = src.selection.asks[i] || src.Config.Untrusted && !e.Item.ReadOnly()
		e.Policy, e.overriddenName = cmp.Or(src.selection.policies[i], e.Policy), src.overriddenNames[e.Item.Name]
	}
	if src.Verbatim {
		// They are removed only now, so that an approve pattern which names one is not taken for a typo.
		src.entries[Tool] = slices.DeleteFunc(src.entries[Tool], func(e *Entry) bool { return e.Wrapper })
	}
}
