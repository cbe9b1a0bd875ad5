package config

import (
	"slices"
	"strings"
)

// Labels is a set of the labels by which the flow guard classifies a server or a tool.
type Labels uint8

// The labels.
const (
	Private   Labels = 1 << iota // its results hold the user's own data
	Untrusted                    // its results hold text that strangers wrote
	Outbound                     // its calls can carry data to strangers
)

// labelNames are the labels as they are written, in the order of their bits.
const labelNames = "private untrusted outbound"

// ParseLabel returns the label with that name, or 0.
func ParseLabel(name string) Labels {
	if i := slices.Index(strings.Fields(labelNames), name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Has reports whether the set has any of the labels.
func (l Labels) Has(labels Labels) bool { return l&labels != 0 }

// Names returns the names of the labels in the set.
func (l Labels) Names() (names []string) {
	for i, name := range strings.Fields(labelNames) {
		if l.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// readLabels reads a label or a list of them.
func (s *sectionReader) readLabels(f field) (labels Labels) {
	const want = "a list of private, untrusted and outbound"
	switch {
	case f.kind == mapping && !namesLabel(f):
		// Other programs describe a server with such a mapping.
		s.reportInvalid(Warning, f, want)
		return 0
	case f.kind == mapping || f.isEmpty():
		s.reportInvalid(Error, f, want)
		return 0
	}
	for _, name := range s.toolsetNames(f) {
		label := ParseLabel(strings.ToLower(name.Text))
		if label == 0 {
			s.report(Error, name.Line, f.path+" must be "+want, suggestionHint(name.Text, labelNames, "remove the other entries"))
		}
		labels |= label
	}
	return labels
}

// namesLabel reports whether a value, or one of its items or keys, resembles a label.
func namesLabel(f field) bool {
	resembles := func(text string) bool { return Suggest(text, strings.Fields(labelNames)) != "" }
	return resembles(f.text) || slices.ContainsFunc(f.children, func(child field) bool { return resembles(child.key) || child.key == "" && resembles(child.text) })
}
