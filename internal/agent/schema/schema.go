// Package schema restates a tool's JSON Schema in the subset that a model's
// provider accepts. What has no place there is dropped, so a model may send
// more than the original allows; the server still checks its own arguments.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Dialect is one provider's rules for tools.
type Dialect string

// The dialects.
const (
	OpenAI    Dialect = "openai"
	Anthropic Dialect = "anthropic"
	Gemini    Dialect = "gemini"
	// Local is for servers on the user's machine, such as llama.cpp and LM Studio, which have the API of OpenAI.
	Local Dialect = "local"
)

// Bounds on one tool.
const (
	maxName  = 64
	maxBytes = 128 << 10 // of the result
	maxWork  = 8 << 20   // bytes handled on the way there
	maxDepth = 32        // schemas within schemas
)

// MaxTools is how many tools one request may hold.
func (d Dialect) MaxTools() int {
	if d == Anthropic {
		return 10_000
	}
	return 128
}

// A Repaired schema is fit for one dialect.
type Repaired struct {
	JSON json.RawMessage // nil if the dialect wants none for a tool without arguments
	// renamed holds the original of each argument whose name the dialect refuses.
	renamed map[string]string
}

// Restore gives arguments their original names.
func (r Repaired) Restore(arguments json.RawMessage) json.RawMessage {
	if r.renamed == nil {
		return arguments
	}
	fields := wire.Fields(arguments)
	for i, m := range fields {
		if original, ok := r.renamed[m.Name]; ok && !has(fields, original) {
			fields[i].Name = original
		}
	}
	return fields.JSON()
}

// Repair restates a tool's input schema, which must be valid JSON. An error says why the tool must be withheld.
func Repair(d Dialect, tool string, raw json.RawMessage) (Repaired, error) {
	if tool != d.ToolName(tool) {
		return Repaired{}, errors.New("the provider does not accept its name")
	}
	// References are inlined less and less deeply, until the result fits.
	for _, references := range []int{16, 4, 2, 1, 0} {
		r := &repairer{dialect: d, root: raw, references: references, open: []string{"#"}}
		root, renamed := d.rename(flatten(r.simplify(raw, 0)))
		root = r.render(root, false)
		if d == Gemini && root.Get("properties") == nil && r.work <= maxWork {
			return Repaired{}, nil
		}
		if encoded := root.JSON(); r.work <= maxWork && len(encoded) <= maxBytes {
			return Repaired{encoded, renamed}, nil
		}
	}
	return Repaired{}, fmt.Errorf("its schema is larger than %d KiB", maxBytes>>10)
}

// ToolName returns the nearest name that the dialect accepts for a tool.
func (d Dialect) ToolName(name string) string { return d.fit(name, "_-") }

func (d Dialect) argumentName(name string) string {
	switch d {
	case Anthropic:
		return d.fit(name, "_.-")
	case Gemini:
		return d.fit(name, "_")
	}
	return name
}

func (d Dialect) fit(name, punctuation string) string {
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(punctuation, r) {
			return r
		}
		return '_'
	}, name)
	if name == "" || d == Gemini && name[0] <= '9' {
		name = "_" + name
	}
	return name[:min(len(name), maxName)]
}

func (d Dialect) rename(root wire.Object) (wire.Object, map[string]string) {
	var renamed map[string]string
	properties, required := root.Object("properties"), wire.Texts(root.Get("required"))
	for i, property := range properties {
		base := d.argumentName(property.Name)
		if base == property.Name {
			continue
		}
		name := base
		for n := i; has(properties, name); n++ {
			name = fmt.Sprintf("%.56s_%d", base, n)
		}
		if renamed == nil {
			renamed = map[string]string{}
		}
		renamed[name], properties[i].Name = property.Name, name
		if at := slices.Index(required, property.Name); at >= 0 {
			required[at] = name
		}
	}
	return withRequired(root.With("properties", properties.JSON()), required), renamed
}

// flatten makes one object of a root's alternatives, which no provider takes
// there. It requires what all of them do, and describes the rest.
func flatten(root wire.Object) wire.Object {
	branches := alternatives(root)
	own := root.Object("properties")
	offers, properties := map[string][]wire.Object{}, slices.Clone(own)
	var common, choices []string
	for i, branch := range branches {
		for _, property := range branch.Object("properties") {
			if offers[property.Name] == nil && !has(own, property.Name) {
				properties = append(properties, property)
			}
			offers[property.Name] = append(offers[property.Name], wire.Fields(property.Value))
		}
		required := wire.Texts(branch.Get("required"))
		if choices = append(choices, "("+strings.Join(required, ", ")+")"); i == 0 {
			common = required
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(required, name) })
	}
	for i := len(own); i < len(properties); i++ {
		properties[i].Value = union(nil, offers[properties[i].Name]).JSON()
	}
	flat := wire.Object{}.WithText("type", "object").With("properties", properties.JSON())
	for _, key := range []string{"description", "additionalProperties"} {
		if value := root.Get(key); value != nil {
			flat = flat.With(key, value)
		}
	}
	if choices = slices.Compact(choices); len(choices) > 1 && !slices.Contains(choices, "()") {
		flat = remark(flat, "Give one of these sets of arguments: "+strings.Join(choices, " or ")+".")
	}
	return withRequired(flat, append(wire.Texts(root.Get("required")), common...))
}

func has(o wire.Object, name string) bool {
	return slices.ContainsFunc(o, func(m wire.Member) bool { return m.Name == name })
}

func withRequired(s wire.Object, names []string) wire.Object {
	quoted := make([]json.RawMessage, len(names))
	for i, name := range names {
		quoted[i] = wire.Quote(name)
	}
	return withList(s, "required", quoted)
}

// withList sets a list without its duplicates, or removes an empty one.
func withList(s wire.Object, key string, values []json.RawMessage) wire.Object {
	seen := map[string]bool{}
	values = slices.DeleteFunc(values, func(value json.RawMessage) (repeated bool) {
		repeated, seen[string(value)] = seen[string(value)], true
		return repeated
	})
	if len(values) == 0 {
		return s.Without(key)
	}
	return s.With(key, wire.Array(values...))
}

func alternatives(s wire.Object) (branches []wire.Object) {
	elements, _ := wire.Elements(s.Get("anyOf"))
	for _, element := range elements {
		branches = append(branches, wire.Fields(element))
	}
	return branches
}

func withAlternatives(s wire.Object, branches []wire.Object) wire.Object {
	encoded := make([]json.RawMessage, len(branches))
	for i, branch := range branches {
		encoded[i] = branch.JSON()
	}
	return withList(s, "anyOf", encoded)
}

// remark adds to a description what the schema can no longer say.
func remark(s wire.Object, text string) wire.Object {
	return s.WithText("description", strings.TrimSpace(s.Text("description")+" "+text))
}
