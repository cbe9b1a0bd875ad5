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

// MinMaxName is the lowest limit on names that leaves room beside the hash.
const MinMaxName = 16

const hashLength = len("_12345678")

// sanitize replaces each character that model APIs may refuse in a name.
func sanitize(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

func withHash(name, of string, maxName int) string {
	sum := sha256.Sum256([]byte(of))
	return name[:min(len(name), maxName-hashLength)] + "_" + hex.EncodeToString(sum[:4])
}

func shorten(name string, maxName int) string {
	if len(name) <= maxName {
		return name
	}
	return withHash(name, name, maxName)
}

// hashedName is the name of a tool that lost its plain one to another.
func hashedName(name, server, original string, maxName int) string {
	return withHash(name, server+"\x00"+original, maxName)
}

// A namespace is what a server's tool_name puts around its tools' names.
type namespace struct{ prefix, suffix string }

func namespaceOf(server *config.Server) namespace {
	prefix, suffix, _ := strings.Cut(server.ToolName, "{tool}")
	fill := func(part string) string { return sanitize(strings.ReplaceAll(part, "{server}", server.Name)) }
	return namespace{fill(prefix), fill(suffix)}
}

func (n namespace) fullName(original string) string { return n.prefix + sanitize(original) + n.suffix }

// PlainName is the name under which a server's tool is offered, unless another has it too.
func PlainName(server *config.Server, original string) string {
	return shorten(namespaceOf(server).fullName(original), DefaultMaxName)
}

// CouldOwn reports whether a tool of server could be offered under name, or
// could take that name from another.
func CouldOwn(server *config.Server, name string, maxName int) bool {
	prefix := namespaceOf(server).prefix
	return strings.HasPrefix(name, prefix[:min(len(prefix), cmp.Or(maxName, DefaultMaxName)-hashLength)])
}

// couldHaveName reports whether a server that has not listed yet might turn out to
// have an entry with that full name.
func (src *source) couldHaveName(kind Kind, name string) bool {
	rest, hasPrefix := strings.CutPrefix(name, src.prefix)
	rest, hasSuffix := strings.CutSuffix(rest, src.suffix)
	tools := src.Config.Tools
	switch {
	case !hasPrefix || !hasSuffix || rest == "":
		return false
	case kind == Prompt:
		return tools.Prompts
	case !tools.HasInclude || slices.ContainsFunc(wrapperTable(), func(w wrapper) bool { return w.name == rest }):
		return true
	}
	return slices.ContainsFunc(tools.Include, func(p config.Pattern) bool {
		return isGlob(p) || sanitize(p.Text) == rest
	})
}

// assignNames gives each tool or prompt its offered name. Servers claim names in an
// order that the config fixes, and one that has not listed yet keeps its claim,
// so a name never leads to one server today and to another tomorrow.
func (b *builder) assignNames(kind Kind) {
	ranked := slices.Clone(b.sources)
	slices.SortStableFunc(ranked, func(x, y *source) int { return trueFirst(x.Config.AllowToolOverride, y.Config.AllowToolOverride) })

	var unlisted []*source
	overriding := map[string]bool{}
	for _, src := range ranked {
		overriding[src.Config.Name] = src.Config.AllowToolOverride && kind == Tool
		if src.Listing == nil {
			unlisted = append(unlisted, src)
		}
		for _, e := range slices.SortedStableFunc(slices.Values(src.entries[kind]), byNamePriority) {
			full := src.fullName(e.Item.Name)
			e.Name = shorten(full, b.maxName)
			mightClaim := func(rival *source) bool { return rival.couldHaveName(kind, full) }
			switch holder := b.offered[kind][e.Name]; {
			case e.Hidden != "":
			case holder == nil && !slices.ContainsFunc(unlisted, mightClaim):
				b.offered[kind][e.Name] = e
			case holder != nil && holder.Server == "":
				e.Hidden = "a built-in tool has its name"
				b.noticef(slog.LevelWarn, src, 0, "tool %q is skipped: %s is the name of a built-in tool", e.Item.Name, e.Name)
			case holder != nil && holder.Server != e.Server && overriding[holder.Server] && !src.Config.AllowToolOverride:
				e.Hidden = fmt.Sprintf("replaced by the tool of server %q (allow_tool_override)", holder.Server)
				b.noticef(slog.LevelDebug, src, 0, "tool %q is %s", e.Item.Name, e.Hidden)
			case holder != nil:
				plain := b.offerWithHash(src, e)
				b.noticef(slog.LevelWarn, src, 0, "%s %q is offered as %s, because %s is %q of server %q", kind, e.Item.Name, e.Name, plain, holder.Item.Name, holder.Server)
			default:
				b.offerWithHash(src, e)
				rival := unlisted[slices.IndexFunc(unlisted, mightClaim)]
				if n := (Notice{slog.LevelInfo, src.Config.Name, 0, fmt.Sprintf(waitingForListing, rival.Config.Name)}); !slices.Contains(b.Notices, n) {
					b.Notices = append(b.Notices, n)
				}
			}
		}
	}
}

const waitingForListing = "some of its names end in a hash until server %q, which has the first claim to them, has listed"

// offerWithHash offers an entry whose plain name is taken, and returns that name.
// It does so at once, or a server further down could take the suffixed name too.
func (b *builder) offerWithHash(src *source, e *Entry) (plain string) {
	plain = e.Name
	for original := e.Item.Name; e.Name == plain || b.offered[e.Kind][e.Name] != nil; original += "\x00" {
		e.Name = hashedName(src.fullName(e.Item.Name), e.Server, original, b.maxName)
	}
	b.offered[e.Kind][e.Name] = e
	return plain
}

// byNamePriority orders one server's entries by their right to a plain name: its own
// tools before wrappers, and names that needed no change first.
func byNamePriority(x, y *Entry) int {
	return cmp.Or(
		trueFirst(!x.Wrapper, !y.Wrapper),
		trueFirst(sanitize(x.Item.Name) == x.Item.Name, sanitize(y.Item.Name) == y.Item.Name),
		strings.Compare(x.Item.Name, y.Item.Name),
	)
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
