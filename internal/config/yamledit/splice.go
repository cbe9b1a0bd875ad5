package yamledit

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A splice replaces a span with text.
type splice struct {
	span
	text string
}

// A plan is one way to make an edit, as a set of splices. The plan functions return the tidiest
// plan first. Where that can change a neighbouring value, such as a block scalar that keeps its
// trailing blank lines, they return alternatives after it, and [Doc.commit] takes the first that
// works.
type plan []splice

func insert(at int, text string) splice { return splice{span{at, at}, text} }

func cut(start, end int) splice { return splice{span: span{start, end}} }

// inserts reports whether the new text of any splice contains substr.
func (p plan) inserts(substr string) bool {
	return slices.ContainsFunc(p, func(s splice) bool { return strings.Contains(s.text, substr) })
}

// apply returns text with the splices applied. Overlapping spans are removed once.
func (p plan) apply(text string) string {
	slices.SortStableFunc(p, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	done := 0
	for _, s := range p {
		b.WriteString(text[done:max(done, s.start)])
		b.WriteString(s.text)
		done = max(done, s.end)
	}
	return b.String() + text[done:]
}

// breakBefore returns the offset of the line break above the line of i.
func (d *Doc) breakBefore(i int) int {
	start := d.lineStart(i)
	if strings.HasSuffix(d.text[:start], "\r\n") {
		return start - 2
	}
	return max(start-1, 0)
}

// cutLines removes the lines of a span. It removes the line break before them and not the one
// after, so that a file without a final newline stays that way.
func (d *Doc) cutLines(s span) splice {
	if d.lineStart(s.start) == 0 {
		return cut(0, d.nextLine(s.end))
	}
	return cut(d.breakBefore(s.start), d.lineEnd(s.end))
}

// planFirst fills a file that has no mapping yet.
func (d *Doc) planFirst(m Map) []plan {
	s := d.detectStyle()
	lines := s.block(m, "")
	// A root that is written as null, ~ or {} is replaced.
	if d.root != nil && !isAbsent(d.root) {
		start, end := d.start(d.root), d.end(d.root)
		if d.startsLine(start) && end == d.lineEnd(end) {
			start, lines = d.lineStart(start), strings.TrimPrefix(lines, s.newline)
		}
		return []plan{{cut(start, end), insert(d.lineEnd(end), lines)}}
	}
	// Otherwise the lines go after the document marker, or at the end of the file.
	if marker := strings.Index("\n"+d.text, "\n---"); marker >= 0 {
		return []plan{{insert(d.lineEnd(marker), lines)}}
	}
	if d.lineStart(len(d.text)) != len(d.text) {
		return []plan{{insert(len(d.text), lines)}}
	}
	return []plan{{insert(len(d.text), strings.TrimPrefix(lines, s.newline)+s.newline)}}
}

// planAdd adds the members of v, a Map or a list, to a collection that is not empty.
func (d *Doc) planAdd(n *yaml.Node, v Value) []plan {
	members := d.members(n)
	last := members[len(members)-1]
	s := d.detectStyle().withQuotesOf(n.Content[0])
	if isFlow(n) {
		return []plan{d.planAddFlow(last, v, s)}
	}
	if n.Kind == yaml.MappingNode {
		s.quote = 0
	}
	indent := d.indentation(last.start)
	lines := s.block(v, indent)
	return []plan{
		{insert(d.trailingCommentsEnd(last.end, indent, false), lines)},
		{insert(d.trailingCommentsEnd(last.end, indent, true), lines)},
		{insert(d.lineStart(last.start), strings.TrimPrefix(lines, s.newline)+s.newline)},
	}
}

// planAddFlow adds the members of v to a flow collection, after its member last. If last is on a
// line of its own, so is each new member.
func (d *Doc) planAddFlow(last span, v Value, s style) plan {
	var parts []string
	if m, ok := v.(Map); ok {
		for _, e := range m {
			parts = append(parts, s.pair(e))
		}
	} else {
		for _, item := range Items(v) {
			parts = append(parts, s.inline(item, true))
		}
	}
	end, gap := last.end, ""
	if d.byteAt(end-1) == ':' {
		gap = " " // Without a space, the comma would become part of the key.
	}
	comma, trailing := d.nextIs(end, ',')
	if trailing {
		end = comma + 1
	}
	if !d.startsLine(last.start) || !d.endsLine(end) {
		return plan{insert(last.end, gap+", "+strings.Join(parts, ", "))}
	}
	line := s.newline + d.indentation(last.start)
	lines := line + strings.Join(parts, ","+line)
	if trailing {
		return plan{insert(d.lineEnd(end), lines+",")}
	}
	return plan{insert(end, gap+","), insert(d.lineEnd(end), lines)}
}

// planReplace gives a key another value.
func (d *Doc) planReplace(at *keyLocation, v Value) []plan {
	old := at.value
	s := d.detectStyle().withQuotesOf(old)
	colon, hasColon := d.afterColon(at.key)
	inFlow := isFlow(at.parent)
	if inFlow && old.Kind != yaml.ScalarNode {
		s = s.withQuotesOf(at.key)
	}
	indent := d.indentation(d.start(at.key))
	// The new value is written either after the colon (inline) or below the key (lines).
	inline, lines := " "+s.inline(v, inFlow), ""
	if !inFlow && needsLines(v) && (!isFlow(old) || len(old.Content) == 0) {
		inline, lines = "", s.below(v, indent)
	}
	if isAbsent(old) {
		if !hasColon {
			inline = ":" + inline
		}
		return []plan{{insert(colon, inline), insert(d.lineEnd(colon), lines)}}
	}

	start, end := d.start(old), d.end(old)
	afterProperties, content := d.properties(old, start)
	var p plan
	switch {
	case inFlow || content < d.lineEnd(colon) && inline != "":
		// The new value takes the place of the old one, beside the key.
		p = plan{{span{start, end}, inline[1:]}}
	case content < d.lineEnd(colon) || content >= end:
		// The old value is beside the key and the new one goes below, or the old one has no content.
		p = plan{{span{colon, end}, inline}, insert(d.lineEnd(end), lines)}
	case start < d.lineEnd(colon):
		// The old value is below the key, and its anchor or tag is beside the key.
		p = plan{{span{colon, afterProperties}, inline}, {d.cutLines(span{content, end}).span, lines}}
	default:
		// The old value is entirely below the key.
		p = plan{insert(colon, inline), {d.cutLines(span{start, end}).span, lines}}
	}
	return []plan{p}
}

// planRemove removes members from the collection n. at is the location of n, or nil if n is the
// root.
func (d *Doc) planRemove(at *keyLocation, n *yaml.Node, isRemoved func(member int) bool) []plan {
	members := d.members(n)
	if isFlow(n) {
		return []plan{d.planRemoveFlow(members, isRemoved)}
	}
	var tidy, keepBreak, withComments plan
	for i, m := range members {
		if isRemoved(i) {
			tidy = append(tidy, d.cutLines(m))
			keepBreak = append(keepBreak, cut(d.lineStart(m.start), d.nextLine(m.end)))
			withComments = append(withComments, cut(d.lineStart(m.start), d.nextLine(d.trailingCommentsEnd(m.end, d.indentation(m.start), true))))
		}
	}
	plans := []plan{tidy, keepBreak, withComments}
	if len(tidy) < len(members) {
		return plans
	}
	if at == nil {
		// An empty document is not valid before an end marker ("..."), so {} is the last resort.
		return append(plans, plan{{members[0], "{}"}})
	}
	// A key with nothing below it would read as null, so write an empty collection.
	end, _ := d.afterColon(at.key)
	if afterProperties, content := d.properties(n, d.start(n)); content != afterProperties {
		end = afterProperties
	}
	empty := " []"
	if n.Kind == yaml.MappingNode {
		empty = " {}"
	}
	return []plan{append(tidy, insert(end, empty))}
}

// planRemoveFlow removes members from a flow collection, with their commas. The collection ends
// with a comma only if it did before.
func (d *Doc) planRemoveFlow(members []span, isRemoved func(int) bool) (p plan) {
	lastKept := -1
	for i := range members {
		if !isRemoved(i) {
			lastKept = i
		}
	}
	_, trailingComma := d.nextIs(members[len(members)-1].end, ',')
	for i, m := range members {
		comma, hasComma := d.nextIs(m.end, ',')
		if !isRemoved(i) {
			if i == lastKept && hasComma && !trailingComma {
				p = append(p, cut(comma, comma+1))
			}
			continue
		}
		if hasComma && comma == d.skip(m.end, " \t") {
			m.end = comma + 1
		} else if hasComma {
			p = append(p, cut(comma, comma+1))
		}
		switch {
		case d.startsLine(m.start) && d.endsLine(m.end):
			p = append(p, d.cutLines(m))
		case !d.startsLine(m.start) && (i > lastKept || d.endsLine(m.end)):
			p = append(p, cut(len(strings.TrimRight(d.text[:m.start], " \t")), m.end))
		default:
			p = append(p, cut(m.start, d.skip(m.end, " \t")))
		}
	}
	return p
}
