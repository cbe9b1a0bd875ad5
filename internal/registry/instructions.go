package registry

import (
	"fmt"
	"slices"
	"strings"
)

// Limits in bytes on the instructions of one server and of all together. A model reads them on
// every turn.
const (
	maxServerInstructions = 8 << 10
	maxInstructions       = 32 << 10
)

// Instructions merges the instructions of the servers of which scope can see at least one entry. Each
// server's text is a block quote under a heading with its name, so that it can't pose as the text of
// another server.
func (s *Snapshot) Instructions(scope Scope) string {
	var included []*source
	for _, src := range s.sources {
		if src.offersTo(scope) && strings.TrimSpace(src.Listing.Instructions) != "" && src.Listing.Review.Instructions.Held == "" {
			included = append(included, src)
		}
	}
	sections := make([]string, len(included))
	for i, src := range included {
		lines := strings.FieldsFunc(src.Listing.Instructions, func(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) })
		text := "> " + strings.Join(lines, "\n> ")
		if limit := min(maxServerInstructions, maxInstructions/len(included)); len(text) > limit {
			text = strings.ToValidUTF8(text[:limit], "") + " [cut]"
		}
		naming := src.prefix + "<tool>" + src.suffix
		sections[i] = fmt.Sprintf("## Instructions from MCP server %q (its tools are named %s)\n%s", src.Config.Name, naming, text)
	}
	return strings.Join(sections, "\n\n")
}

// offersTo reports whether scope can see any of the server's entries.
func (src *source) offersTo(scope Scope) bool {
	return slices.ContainsFunc(src.entries[:], func(entries []*Entry) bool {
		return slices.ContainsFunc(entries, func(e *Entry) bool { return e.visibleTo(scope) })
	})
}
