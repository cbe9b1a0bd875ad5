package registry

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Source is one configured server, as far as it is known.
type Source struct {
	Config  *config.Server
	Listing *Listing // nil until the server has listed
	Handler Handler
}

// A Notice is something about one server that the user may want to mend.
type Notice struct {
	Level   slog.Level
	Server  string
	Line    int // in the config, if it is about a line
	Message string
}

// DefaultMaxName is the longest tool name that all the large model APIs take.
const DefaultMaxName = 64

// Build makes the registry from sources in the config's order, and from
// built-in tools. It is a pure function.
func Build(sources []Source, builtins []*Entry, maxName int) *Snapshot {
	b := &builder{Snapshot: new(Snapshot), maxName: cmp.Or(maxName, DefaultMaxName)}
	for kind := range numKinds {
		b.offered[kind] = map[string]*Entry{}
	}
	for _, e := range builtins {
		if len(e.Name) > b.maxName {
			short := *e
			short.Name = shorten(e.Name, b.maxName)
			e = &short
		}
		b.entries[Tool] = append(b.entries[Tool], e)
		b.offered[Tool][e.Name] = e
	}
	for _, s := range sources {
		b.sources = append(b.sources, newSource(s))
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
		}
		for kind, entries := range src.entries {
			b.entries[kind] = append(b.entries[kind], entries...)
		}
	}
	return b.Snapshot
}

type builder struct {
	*Snapshot
	maxName int
}

type source struct {
	Source
	namespace
	toolset string
	entries [numKinds][]*Entry
}

func newSource(s Source) *source {
	return &source{Source: s, namespace: namespaceOf(s.Config), toolset: s.Config.Toolset()}
}

func (src *source) newEntry(kind Kind, item *Item) *Entry {
	return &Entry{Kind: kind, Name: item.Name, Server: src.Config.Name, Toolset: src.toolset, Item: item, Handler: src.Handler, config: src.Config, listing: src.Listing}
}

// serves reports whether the server has a kind and its switch is on.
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

// addEntries makes a source's entries, and hides those that must not be offered.
func (b *builder) addEntries(src *source) {
	filter := newFilter(b, src)
	for kind := range numKinds {
		if !src.serves(kind) {
			continue
		}
		for _, item := range src.Listing.Items[kind] {
			e := src.newEntry(kind, item)
			src.entries[kind] = append(src.entries[kind], e)
			if kind == Tool {
				e.Hidden = filter.hiddenReason(item.Name)
				e.unwrappedOutput = item.WrapsOutput && src.Listing.Version != wire.VersionStateless
			}
			switch {
			case e.Hidden != "":
			case item.Withheld != "":
				e.Hidden = "withheld: " + item.Withheld
				b.noticef(slog.LevelWarn, src, 0, "%s %q is withheld: %s", kind, item.Name, item.Withheld)
			case len(item.Repairs) > 0:
				b.noticef(slog.LevelDebug, src, 0, "%s %q was repaired: %s", kind, item.Name, strings.Join(item.Repairs, "; "))
			}
		}
	}
	filter.reportUnused()
	src.entries[Tool] = append(src.entries[Tool], wrappers(src)...)
	b.markApprovals(src)
}
