package registry

import (
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
)

// reservedNames are the full names of one kind that the servers which have not listed yet might turn
// out to have. The ints are positions in servers.
type reservedNames struct {
	kind        Kind
	servers     []*source         // in order of priority
	byName      map[string]int    // the first server that reserves a single name
	byNamespace map[namespace]int // the first server that reserves all names in a namespace
	lengths     [][2]int          // the different lengths of those namespaces' prefixes and suffixes
}

func newReservedNames(kind Kind) *reservedNames {
	return &reservedNames{kind: kind, byName: map[string]int{}, byNamespace: map[namespace]int{}}
}

// add reserves the names of a server, with a lower priority than those that were added before.
func (r *reservedNames) add(src *source) {
	position := len(r.servers)
	r.servers = append(r.servers, src)
	tools := src.Config.Tools
	switch {
	case r.kind == Prompt && !tools.Prompts:
	case r.kind == Prompt || !tools.HasInclude || slices.ContainsFunc(tools.Include, isGlob):
		setIfAbsent(r.byNamespace, src.namespace, position)
		if lengths := [2]int{len(src.prefix), len(src.suffix)}; !slices.Contains(r.lengths, lengths) {
			r.lengths = append(r.lengths, lengths)
		}
	default:
		names := slices.Clone(tools.Include)
		for _, w := range wrapperTable() {
			names = append(names, config.Pattern{Text: w.name})
		}
		for _, name := range src.overriddenNames {
			names = append(names, config.Pattern{Text: name})
		}
		for _, name := range names {
			setIfAbsent(r.byName, src.fullName(name.Text), position)
		}
	}
}

// holder returns the server with the highest priority that reserves a full name, or nil.
func (r *reservedNames) holder(name string) *source {
	first, found := r.byName[name]
	for _, lengths := range r.lengths {
		start, end := lengths[0], len(name)-lengths[1]
		if start >= end {
			continue
		}
		if position, ok := r.byNamespace[namespace{name[:start], name[end:]}]; ok && (!found || position < first) {
			first, found = position, true
		}
	}
	if !found {
		return nil
	}
	return r.servers[first]
}

func setIfAbsent[K comparable](positions map[K]int, key K, position int) {
	if _, present := positions[key]; !present {
		positions[key] = position
	}
}
