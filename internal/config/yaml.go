package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A kind is the type of a YAML value.
type kind int

const (
	null kind = iota
	scalar
	list
	mapping
	tagged // carries a tag such as !include, which no setting accepts
)

// A field is a YAML value together with its key. Aliases and merge keys are resolved, and duplicate
// keys are kept. The zero value stands for an absent key.
type field struct {
	key       string
	quotedKey bool
	path      string // the dotted path for messages, from the server or the top of the file
	line      int

	kind     kind
	text     string  // as typed
	quoted   bool    // it has quotes or another explicit style
	children []field // a list's items or a mapping's entries
	anchored bool    // it has an &anchor
	size     int     // its approximate size in bytes, with every alias expanded

	takesCallerSecrets bool // whether its text may have a ${caller:} reference
	takesLocalSecrets  bool // whether its text may have a ${cmd:} or ${file:} reference
}

// has reports whether f has an entry with any of the keys.
func (f field) has(keys ...string) bool {
	for _, key := range keys {
		if len(f.all(key)) > 0 {
			return true
		}
	}
	return false
}

// all returns the entries with that key: more than one if it is duplicated.
func (f field) all(key string) []field {
	var found []field
	for _, child := range f.children {
		if child.key == key {
			found = append(found, child)
		}
	}
	return found
}

// parseYAML parses a file that holds one mapping, or nothing. An error is a [Problem] in the file
// at path.
func parseYAML(path, text string) (field, error) {
	var root field
	r := resolver{path: path, anchors: map[*yaml.Node]field{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return field{}, syntaxProblem(path, text, err)
		}
		f, err := r.resolve(doc.Content[0])
		switch {
		case err != nil:
			return field{}, err
		case f.kind == null:
		case root.kind != null:
			return field{}, r.problem(doc.Line, "a second YAML document starts here", "remove the --- line")
		case f.kind != mapping:
			return field{}, r.problem(f.line, "the file must be a mapping of keys to values", "start it with the line mcp_servers:")
		default:
			root = f
		}
	}
}

// A resolver converts YAML nodes to fields.
type resolver struct {
	path         string
	anchors      map[*yaml.Node]field // the anchored nodes that have been fully converted
	aliasedBytes int                  // the sum of the sizes of the aliases so far
}

func (r *resolver) problem(line int, message, hint string) Problem {
	return Problem{Severity: Error, File: r.path, Line: line, Message: message, Hint: hint}
}

// nodeOverhead is the bytes that are counted for each key and value, besides its text.
const nodeOverhead = 64

// tooLarge returns the problem of a file that has exceeded maxExpandedBytes at a line. Aliases are
// blamed only if they account for a good part of that.
func (r *resolver) tooLarge(line int) Problem {
	if r.aliasedBytes > maxExpandedBytes/4 {
		return r.problem(line, fmt.Sprintf("with its aliases written out, the file is over %d MiB", maxExpandedBytes>>20), "nest fewer aliases")
	}
	message := fmt.Sprintf("the file has too many keys and values: at %d bytes each, plus their text, they take over %d MiB", nodeOverhead, maxExpandedBytes>>20)
	return r.problem(line, message, "shorten its longest lists")
}

// resolve converts n. Aliases share their anchor's value, but its size is counted for each of them,
// so that a small file can't expand without limit.
func (r *resolver) resolve(n *yaml.Node) (field, error) {
	if n.Kind == yaml.AliasNode {
		f, ok := r.anchors[n.Alias]
		if !ok {
			return field{}, r.problem(n.Line, "an alias refers to the value that contains it", "move the anchor out of this block")
		}
		f.line = n.Line
		r.aliasedBytes += f.size
		return f, nil
	}
	f := field{kind: kindOf(n), line: n.Line, text: n.Value, quoted: n.Style != 0, anchored: n.Anchor != "", size: nodeOverhead + len(n.Value)}
	for _, content := range n.Content {
		child, err := r.resolve(content)
		if err != nil {
			return field{}, err
		}
		f.size += child.size
		if f.size > maxExpandedBytes {
			return field{}, r.tooLarge(content.Line)
		}
		f.children = append(f.children, child)
	}
	if n.Kind == yaml.MappingNode {
		var err error
		f.children, err = r.entries(n, f.children)
		if err != nil {
			return field{}, err
		}
	}
	if f.anchored {
		r.anchors[n] = f
	}
	return f, nil
}

func kindOf(n *yaml.Node) kind {
	switch tag := n.ShortTag(); {
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary":
		return tagged
	case n.Kind == yaml.MappingNode:
		return mapping
	case n.Kind == yaml.SequenceNode:
		return list
	case tag == "!!null":
		return null
	}
	return scalar
}

// entries pairs up flat, the alternating keys and values of the mapping n, and applies its merge
// keys.
func (r *resolver) entries(n *yaml.Node, flat []field) ([]field, error) {
	var own, merged []field
	for i := 0; i+1 < len(flat); i += 2 {
		key, value := flat[i], flat[i+1]
		if n.Content[i].ShortTag() != "!!merge" {
			value.key, value.line = key.text, key.line
			value.quotedKey = n.Content[i].Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
			// YAML does not count such spaces as indentation, so the key is not in the block that
			// it appears to be in.
			if at := unusualSpace.FindStringIndex(key.text); at != nil && at[0] == 0 && !value.quotedKey {
				return nil, r.problem(key.line, "this line is indented with no-break or invisible spaces", retypeSpacesHint)
			}
			own = append(own, value)
			continue
		}
		sources := []field{value}
		if value.kind == list {
			sources = value.children
		}
		var inherited []field
		taken := map[string]bool{}
		for _, source := range sources {
			if source.kind != mapping {
				return nil, r.problem(key.line, "<< needs a mapping to merge", "write <<: *name, where &name marks a mapping")
			}
			inherited = append(inherited, claimKeys(source.children, taken)...)
		}
		// A key that two << keys both supply is kept twice, and is later reported as a duplicate.
		merged = append(merged, inherited...)
	}
	taken := map[string]bool{}
	own = claimKeys(own, taken)
	return append(claimKeys(merged, taken), own...), nil
}

// claimKeys returns the entries whose keys are not in taken, and then adds those keys to taken.
// Duplicates within entries are all returned.
func claimKeys(entries []field, taken map[string]bool) []field {
	var free []field
	for _, f := range entries {
		if !taken[f.key] {
			free = append(free, f)
		}
	}
	for _, f := range free {
		taken[f.key] = true
	}
	return free
}

// unusualSpace matches no-break and invisible spaces, which are common in text copied from a web
// page.
var unusualSpace = regexp.MustCompile(`[\x{A0}\x{2000}-\x{200B}\x{202F}\x{3000}\x{FEFF}]`)

const retypeSpacesHint = "retype the spaces, which may come from copying a web page"

var (
	errorLine     = regexp.MustCompile(`^line (\d+): `)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t`)
	controlChar   = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]`)
)

// syntaxProblem turns an error of the YAML parser into a problem. It looks in text for the likely
// cause, to give a better line and hint.
func syntaxProblem(path, text string, err error) Problem {
	p := Problem{Severity: Error, File: path, Hint: "check the indentation and quotes from this line on"}
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := errorLine.FindStringSubmatch(reason); m != nil {
		p.Line, _ = strconv.Atoi(m[1])
		reason = reason[len(m[0]):]
	}
	lineAt := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	tab, control, odd := tabIndent.FindStringIndex(text), controlChar.FindStringIndex(text), unusualSpace.FindStringIndex(text)
	switch anchor := unknownAnchor.FindStringSubmatch(reason); {
	case anchor != nil:
		// The name is left out: it may be a password that starts with *.
		reason = "an alias has no anchor"
		p.Line, p.Hint = lineAt(strings.Index(text, "*"+anchor[1])), "put quotes around a value that starts with *"
	case control != nil && strings.Contains(reason, "control characters"):
		p.Line, p.Hint = lineAt(control[0]), "save the file as plain UTF-8 text"
	case tab != nil && (strings.Contains(reason, "tab character") || lineAt(tab[0]) == p.Line):
		p.Line, p.Hint = lineAt(tab[0]), "indent with spaces, not tabs"
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		p.Hint = "remove the ``` lines"
	case odd != nil && lineAt(odd[0]) <= max(p.Line, 1)+1 && lineAt(odd[0]) >= p.Line-1:
		p.Line, p.Hint = lineAt(odd[0]), "this line has a no-break or invisible space: "+retypeSpacesHint
	case strings.Contains(reason, "escape") || strings.Contains(reason, "hexdecimal"):
		p.Hint = "put a value with backslashes in single quotes"
	case strings.Contains(reason, "cannot start any token") || strings.Contains(reason, "alphabetic or numeric"):
		p.Hint = "put quotes around a value that starts with @, * or another sign"
	case strings.Contains(reason, "expected ','"):
		p.Hint = "close each bracket, and put quotes around ${VAR} inside [ ] or { }"
	}
	p.Line = max(p.Line, 1)
	p.Message = "not valid YAML: " + reason
	return p
}
