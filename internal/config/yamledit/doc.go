// Package yamledit changes a YAML file by splicing its text, so that comments, order, quoting,
// indentation and line endings stay as they were.
//
// [Parse] returns a [Doc]. Edit it with [Doc.Set], [Doc.Delete], [Doc.Append] and [Doc.Remove], and
// take the result from [Doc.String]. Each edit is parsed again, and kept only if the document, with
// its aliases resolved, has changed as requested and nowhere else. New text means the same in YAML
// 1.1 and 1.2.
package yamledit

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// These limits apply to a document with its aliases expanded.
const (
	maxNodes = 1 << 20
	maxDepth = 200
)

// A Doc is the text of a YAML file that holds one mapping, or nothing. An edit that fails leaves it
// unchanged. A copy of a Doc is an independent snapshot, because an edit replaces the fields and
// never changes what they point to. A Doc is not safe for concurrent use.
type Doc struct {
	text  string
	lines []int      // the offset of each line, as the parser counts lines
	root  *yaml.Node // nil if the text has no document
	value Map        // the content, with aliases and merge keys resolved
}

// Parse reads text, which must have no byte order mark.
func Parse(text string) (*Doc, error) {
	root, err := parseRoot(maskInvalid(text))
	if err != nil {
		return nil, err
	}
	d := &Doc{text: text, lines: lineOffsets(text), root: root}
	if isNull(root) {
		return d, nil
	}
	if !utf8.ValidString(text) {
		// The masked text gives the right positions but wrong values. In the values, U+FFFD marks
		// the invalid bytes, so that commit can refuse to copy them.
		root, err = parseRoot(strings.ToValidUTF8(text, "\uFFFD"))
		if err != nil {
			return nil, err
		}
	}
	var r resolver
	d.value, _ = r.resolve(root, 0).(Map)
	if r.nodes > maxNodes {
		return nil, errors.New("the file has too many values or is nested too deeply, counting what its aliases stand for")
	}
	return d, nil
}

// parseRoot returns the top node of the one document in text that is not empty. If there is no
// such document, the result is nil or a null node.
func parseRoot(text string) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, err
		}
		switch top := doc.Content[0]; {
		case !isNull(top) && (top.Kind != yaml.MappingNode || !isNull(root)):
			return nil, errors.New("the file must be one mapping of keys to values")
		case root == nil || !isNull(top):
			root = top
		}
	}
}

// String returns the text with all edits so far.
func (d *Doc) String() string { return d.text }

// Get returns the value at a path of keys, with aliases and merge keys resolved.
// The caller must not change it.
func (d *Doc) Get(path ...string) (v Value, ok bool) {
	v = d.value
	for _, key := range path {
		m, _ := v.(Map)
		v, ok = m.Get(key)
		if !ok {
			return nil, false
		}
	}
	return v, true
}

// maskInvalid replaces each byte that is not valid UTF-8, such as in a Latin-1 comment, with an
// underscore. The parser then accepts the text, and all offsets stay the same.
func maskInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	masked := []byte(text)
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			masked[i] = '_'
		}
	}
	return string(masked)
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// isMerge reports whether key is the merge key, <<.
func isMerge(key *yaml.Node) bool { return key.ShortTag() == "!!merge" }

// isFlow reports whether n is written in flow style, with [] or {}.
func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// resolveAlias returns the node that an alias refers to, or n itself if it is not an alias.
func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// mergeSources returns the nodes that a mapping's merge keys refer to, in order of precedence.
func mergeSources(m *yaml.Node) (sources []*yaml.Node) {
	for i := 0; i < len(m.Content); i += 2 {
		if value := m.Content[i+1]; isMerge(m.Content[i]) && resolveAlias(value).Kind == yaml.SequenceNode {
			sources = append(sources, resolveAlias(value).Content...)
		} else if isMerge(m.Content[i]) {
			sources = append(sources, value)
		}
	}
	return sources
}

// A resolver converts nodes to values, and counts the nodes. A count above maxNodes means that a
// limit was exceeded and the result is incomplete.
type resolver struct{ nodes int }

func (r *resolver) resolve(n *yaml.Node, depth int) Value {
	r.nodes++
	if r.nodes > maxNodes || depth > maxDepth {
		r.nodes = maxNodes + 1
		return nil
	}
	n = resolveAlias(n)
	switch n.Kind {
	case yaml.SequenceNode:
		list := make([]Value, len(n.Content))
		for i, item := range n.Content {
			list[i] = r.resolve(item, depth+1)
		}
		return list
	case yaml.MappingNode:
		return r.mapping(n, depth+1)
	}
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(n.Value, "true")
	case n.Style == 0 && (tag != "!!str" || isKeyword(n.Value)):
		return Literal(n.Value)
	}
	return n.Value
}

// mapping converts a mapping. Its own keys come first, and take precedence over merged keys.
func (r *resolver) mapping(n *yaml.Node, depth int) Map {
	m, taken := Map{}, map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		if key := resolveAlias(n.Content[i]); !isMerge(key) {
			m = append(m, Entry{key.Value, r.resolve(n.Content[i+1], depth)})
			taken[key.Value] = true
		}
	}
	for _, source := range mergeSources(n) {
		inherited, _ := r.resolve(source, depth).(Map)
		for _, e := range inherited {
			if !taken[e.Key] {
				m = append(m, e)
				taken[e.Key] = true
			}
		}
	}
	return m
}
