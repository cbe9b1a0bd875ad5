package registry

import (
	"fmt"
	"slices"
	"strings"
)

// Bounds on instructions, which a model reads on every turn.
const (
	maxServerInstructions = 8 << 10
	maxInstructions       = 32 << 10
)

// Instructions merges those of the servers from which scope sees anything. Each
// is quoted under its server's name, so that none can pass for another's.
func (s *Snapshot) Instructions(scope Scope) string {
	var speakers []*source
	for _, src := range s.sources {
		if src.offersTo(scope) && strings.TrimSpace(src.Listing.Instructions) != "" && src.Listing.Review.Instructions.Held == "" {
			speakers = append(speakers, src)
		}
	}
	sections := make([]string, len(speakers))
	for i, src := range speakers {
		lines := strings.FieldsFunc(src.Listing.Instructions, func(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) })
		text := "> " + strings.Join(lines, "\n> ")
		if share := min(maxServerInstructions, maxInstructions/len(speakers)); len(text) > share {
			text = strings.ToValidUTF8(text[:share], "") + " [cut]"
		}
		naming := src.prefix + "<tool>" + src.suffix
		sections[i] = fmt.Sprintf("## Instructions from MCP server %q (its tools are named %s)\n%s", src.Config.Name, naming, text)
	}
	return strings.Join(sections, "\n\n")
}

func (src *source) offersTo(scope Scope) bool {
	return slices.ContainsFunc(src.entries[:], func(entries []*Entry) bool {
		return slices.ContainsFunc(entries, func(e *Entry) bool { return e.visibleTo(scope) })
	})
}
