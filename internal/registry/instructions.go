package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// Limits in bytes on the instructions of one server and of all together. A model reads them on
// every turn.
const (
	maxServerInstructions = 8 << 10
	maxInstructions       = 32 << 10
)

const (
	// MinMaxInstructions is the lowest limit on the length of instructions that a user may set.
	MinMaxInstructions = 256
	// minInstructionsShare is the least that a server keeps of its text, however many servers there are.
	minInstructionsShare = 32

	cutMark          = " [cut]"
	sectionSeparator = "\n\n"
)

// Instructions merges the instructions of the servers of which scope can see at least one entry. Each
// server's text is a block quote under a heading with its name, so that it can't pose as the text of
// another server. Those of the built-in toolsets come first.
func (s *Snapshot) Instructions(scope Scope) string { return s.InstructionsWithin(scope, 0) }

// InstructionsWithin is like [Snapshot.Instructions], for a client that reads only the first limit
// UTF-16 code units. If the whole is longer, it uses short headings and cuts the longest texts to an
// equal length. A limit of zero means that the client has none.
func (s *Snapshot) InstructionsWithin(scope Scope, limit int) string {
	own := s.builtinInstructions(scope)
	if own == "" {
		return s.serverInstructions(scope, limit)
	}
	own += sectionSeparator
	if limit > 0 {
		limit = max(limit-utf16Length(own), 1)
	}
	return strings.TrimSuffix(own+s.serverInstructions(scope, limit), sectionSeparator)
}

// builtinInstructions returns the instructions of the built-in toolsets of which scope can see a tool.
func (s *Snapshot) builtinInstructions(scope Scope) string {
	var texts []string
	for _, e := range s.entries[Tool] {
		if e.Instructions != "" && e.visibleTo(scope) && !slices.Contains(texts, e.Instructions) {
			texts = append(texts, e.Instructions)
		}
	}
	return strings.Join(texts, sectionSeparator)
}

func (s *Snapshot) serverInstructions(scope Scope, limit int) string {
	sections := s.instructionSections(scope)
	if whole := joinSections(sections); limit == 0 || utf16Length(whole) <= limit {
		return whole
	}
	room := limit + len(sectionSeparator) // No separator follows the last section.
	var shortestFirst []*instructionSection
	for i := range sections {
		section := &sections[i]
		section.heading = fmt.Sprintf("## Server %q (%s)\n", section.server, section.naming)
		room -= utf16Length(section.heading) + len(sectionSeparator)
		shortestFirst = append(shortestFirst, section)
	}
	slices.SortStableFunc(shortestFirst, func(a, b *instructionSection) int {
		return cmp.Compare(utf16Length(a.quote), utf16Length(b.quote))
	})
	// What a short text leaves of its share goes to the longer ones after it.
	for i, section := range shortestFirst {
		share := max(room/(len(sections)-i), minInstructionsShare)
		if utf16Length(section.quote) > share {
			section.quote = utf16Prefix(strings.TrimSuffix(section.quote, cutMark), share-len(cutMark)) + cutMark
		}
		room -= utf16Length(section.quote)
	}
	return joinSections(sections)
}

// An instructionSection is one server's part of the merged instructions.
type instructionSection struct {
	server  string
	naming  string // the form of its tools' names
	heading string
	quote   string // its instructions as a block quote
}

// instructionSections returns a section for each server whose instructions scope may read.
func (s *Snapshot) instructionSections(scope Scope) []instructionSection {
	var included []*source
	for _, src := range s.sources {
		if src.offersTo(scope) && strings.TrimSpace(src.Listing.Instructions) != "" && src.Listing.Review.Instructions.Held == "" {
			included = append(included, src)
		}
	}
	sections := make([]instructionSection, len(included))
	for i, src := range included {
		lines := strings.FieldsFunc(src.Listing.Instructions, func(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) })
		quote := "> " + strings.Join(lines, "\n> ")
		if limit := min(maxServerInstructions, maxInstructions/len(included)); len(quote) > limit {
			quote = strings.ToValidUTF8(quote[:limit], "") + cutMark
		}
		naming := src.prefix + "<tool>" + src.suffix
		heading := fmt.Sprintf("## Instructions from MCP server %q (its tools are named %s)\n", src.Config.Name, naming)
		sections[i] = instructionSection{server: src.Config.Name, naming: naming, heading: heading, quote: quote}
	}
	return sections
}

func joinSections(sections []instructionSection) string {
	texts := make([]string, len(sections))
	for i, section := range sections {
		texts[i] = section.heading + section.quote
	}
	return strings.Join(texts, sectionSeparator)
}

// utf16Length returns the length of text as JavaScript counts it.
func utf16Length(text string) int { return len(utf16.Encode([]rune(text))) }

// utf16Prefix returns the longest prefix of text that has whole characters and at most length UTF-16
// code units.
func utf16Prefix(text string, length int) string {
	for i, r := range text {
		length -= utf16.RuneLen(r)
		if length < 0 {
			return text[:i]
		}
	}
	return text
}

// offersTo reports whether scope can see any of the server's entries.
func (src *source) offersTo(scope Scope) bool {
	return slices.ContainsFunc(src.entries[:], func(entries []*Entry) bool {
		return slices.ContainsFunc(entries, func(e *Entry) bool { return e.visibleTo(scope) })
	})
}
