package registry

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// MinMaxName is the lowest limit on the length of names that still leaves room for some text before a
// hash.
const MinMaxName = 16

// hashLength is the length of the suffix that withHash appends.
const hashLength = len("_12345678")

// sanitize replaces everything but ASCII letters and digits with underscores, because model APIs may
// refuse other characters in a name.
func sanitize(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

// withHash appends a hash of key to name, which it first truncates so that the result has at most
// maxName bytes. Users write these names into their settings, so the hash must never change.
func withHash(name, key string, maxName int) string {
	sum := sha256.Sum256([]byte(key))
	return name[:min(len(name), maxName-hashLength)] + "_" + hex.EncodeToString(sum[:4])
}

// shorten returns name if it fits in maxName bytes, and otherwise truncates it and appends a hash.
func shorten(name string, maxName int) string {
	if len(name) <= maxName {
		return name
	}
	return withHash(name, name, maxName)
}

// hashedName returns the name for a tool whose plain name belongs to another tool.
func hashedName(name, server, original string, maxName int) string {
	return withHash(name, server+"\x00"+original, maxName)
}

// A namespace is the text that a server's tool_name setting puts before and after its tools' names.
type namespace struct{ prefix, suffix string }

func namespaceOf(server *config.Server) namespace {
	prefix, suffix, _ := strings.Cut(server.ToolName, "{tool}")
	fill := func(part string) string { return sanitize(strings.ReplaceAll(part, "{server}", server.Name)) }
	return namespace{fill(prefix), fill(suffix)}
}

// fullName returns a tool's name within the namespace, before any shortening.
func (n namespace) fullName(original string) string { return n.prefix + sanitize(original) + n.suffix }

// PlainName returns the name under which a server's tool is offered if no other tool has that name,
// and the limit on its length is the default.
func PlainName(server *config.Server, original string) string {
	return shorten(namespaceOf(server).fullName(original), DefaultMaxName)
}

// ConnectToolName returns the name of the tool with which a caller connects an account for a server.
func ConnectToolName(server *config.Server) string {
	return "mcp_" + sanitize(server.Name) + "_connect"
}

// CouldOwn reports whether a tool of the server could be offered under name, or could keep another
// tool from having that name. It needs only the config, so it can be used to decide which servers to
// start.
func CouldOwn(server *config.Server, name string, maxName int) bool {
	prefix := namespaceOf(server).prefix
	return strings.HasPrefix(name, prefix[:min(len(prefix), cmp.Or(maxName, DefaultMaxName)-hashLength)])
}

// assignNames gives each tool or prompt its offered name. If two entries have the same plain name,
// the one with the higher priority keeps it. Servers with allow_tool_override have the highest
// priority, and otherwise the order of the config decides. A server that has not listed yet
// reserves the names that it might have, so a name never leads to a different server depending on
// which ones are running.
func (b *builder) assignNames(kind Kind) {
	ranked := slices.Clone(b.sources)
	slices.SortStableFunc(ranked, func(x, y *source) int { return trueFirst(x.Config.AllowToolOverride, y.Config.AllowToolOverride) })

	reserved := newReservedNames(kind) // by the servers so far that have not listed
	overriding := map[string]bool{}    // whether a server's entries replace those of the same name
	for _, src := range ranked {
		overriding[src.Config.Name] = src.Config.AllowToolOverride && kind == Tool
		if src.Listing == nil {
			reserved.add(src)
		}
		for _, e := range slices.SortedStableFunc(slices.Values(src.entries[kind]), byNamePriority) {
			e.Name = e.BaseName()
			full := src.fullName(e.Name)
			if !src.Verbatim {
				e.Name = shorten(full, b.maxName)
			}
			if e.Hidden != "" {
				continue
			}
			if holder := b.offered[kind][e.Name]; holder != nil {
				b.resolveConflict(src, e, holder, overriding[holder.Server])
				continue
			}
			reservedBy := reserved.holder(full)
			if reservedBy == nil {
				b.offered[kind][e.Name] = e
				continue
			}
			b.offerWithHash(src, e)
			if !slices.Contains(src.waitsFor, reservedBy) {
				src.waitsFor = append(src.waitsFor, reservedBy)
				b.noticef(slog.LevelInfo, src, 0, waitingForListing, reservedBy.Config.Name)
			}
		}
	}
}

// resolveConflict handles an entry whose plain name already belongs to holder. It hides the entry
// if holder is a built-in tool or overrides it, and otherwise offers it with a hash in its name.
func (b *builder) resolveConflict(src *source, e, holder *Entry, holderOverrides bool) {
	switch {
	case holder.Server == "":
		e.Hidden = "a built-in tool has its name"
		b.noticef(slog.LevelWarn, src, 0, "tool %q is skipped: %s is the name of a built-in tool", e.Item.Name, e.Name)
	case holder.Server != e.Server && holderOverrides && !src.Config.AllowToolOverride:
		e.Hidden = fmt.Sprintf("replaced by the tool of server %q (allow_tool_override)", holder.Server)
		b.noticef(slog.LevelDebug, src, 0, "tool %q is %s", e.Item.Name, e.Hidden)
	default:
		plain := b.offerWithHash(src, e)
		line := 0
		if holder.Server == e.Server && holder.overriddenName != "" {
			line = src.Config.Line // The config causes this conflict, so talaria check reports it.
		}
		b.noticef(slog.LevelWarn, src, line, "%s %q is offered as %s, because %s is %q of server %q", e.Kind, e.Item.Name, e.Name, plain, holder.Item.Name, holder.Server)
	}
}

// waitingForListing is the notice for a server whose plain names are reserved by another one.
const waitingForListing = "some of its names end in a hash until server %q, which has the first claim to them, has listed"

// offerWithHash offers an entry under a name that ends in a hash, and returns the plain name that it
// could not have. It takes the new name immediately, so that a server with lower priority can't take
// it too.
func (b *builder) offerWithHash(src *source, e *Entry) (plain string) {
	plain = e.Name
	// If the hashed name is taken as well, hash a longer input until the name is free.
	for original := e.Item.Name; e.Name == plain || b.offered[e.Kind][e.Name] != nil; original += "\x00" {
		e.Name = hashedName(src.fullName(e.BaseName()), e.Server, original, b.maxName)
	}
	b.offered[e.Kind][e.Name] = e
	return plain
}

// byNamePriority orders one server's entries by their priority for a plain name. A name from the config
// comes first, so that the server can't take it for another tool. The server's own tools come before
// wrappers, and names that sanitize leaves unchanged come before others.
func byNamePriority(x, y *Entry) int {
	return cmp.Or(
		trueFirst(x.overriddenName != "", y.overriddenName != ""),
		trueFirst(!x.Wrapper, !y.Wrapper),
		trueFirst(sanitize(x.Item.Name) == x.Item.Name, sanitize(y.Item.Name) == y.Item.Name),
		strings.Compare(x.Item.Name, y.Item.Name),
	)
}

// trueFirst compares two booleans so that true sorts before false.
func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
