// Package schema rewrites a tool's JSON Schema in the subset that a model's
// provider accepts. Providers refuse a whole request for one schema outside
// their subset.
//
// Call [Repair] once for each tool definition, and send [Repaired.JSON] to the
// model. Pass the arguments of the model's calls through [Repaired.Restore]
// before they go to the server. What a provider does not accept is dropped or
// moved to a description, so a model may send more than the original schema
// allows. The server still checks its own arguments.
//
// # How a schema is repaired
//
// The input is parsed once (json.go, source.go). A walk that builds nothing
// measures how large it would be with its references inlined (references.go).
// The schema is then simplified to a form that all dialects share (simplify.go,
// root.go), adapted to one dialect (render.go, gemini.go, local.go) and encoded
// (node.go). If it is too large, references are inlined less deeply. Time and
// memory are linear in the size of the input plus a fixed limit.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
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
	// Local is for servers such as llama.cpp and LM Studio, which have the API
	// of OpenAI and compile each schema to a grammar. It has the rules of
	// OpenAI, and also leaves out what that compiler refuses.
	Local Dialect = "local"
)

// These are the limits on one tool.
const (
	// maxNameLength limits the name of a tool or an argument.
	maxNameLength = 64
	// maxInputBytes limits the schema that the server publishes.
	maxInputBytes = 8 << 20
	// maxOutputBytes limits the repaired schema.
	maxOutputBytes = 128 << 10
	// maxGrowthBytes limits what copying may add to a schema during its repair.
	// It is larger than maxOutputBytes because equal copies are merged later.
	maxGrowthBytes = 1 << 20
	// maxDepth limits how deeply schemas nest. A deeper one keeps only its type and description.
	maxDepth = 32
)

var errTooLarge = fmt.Errorf("its schema is larger than %d KiB", maxOutputBytes>>10)

// MaxTools returns how many tools one request may hold.
func (d Dialect) MaxTools() int {
	if d == Anthropic {
		return 10_000
	}
	return 128
}

// ToolName returns the nearest name that the dialect accepts for a tool.
func (d Dialect) ToolName(name string) string { return d.sanitize(name, "_-") }

// argumentName returns the nearest name that the dialect accepts for a top-level argument.
func (d Dialect) argumentName(name string) string {
	switch {
	case d == Anthropic:
		return d.sanitize(name, "_.-")
	case d == Gemini, d == Local && name == "$ref":
		return d.sanitize(name, "_")
	}
	return name
}

// sanitize replaces all but ASCII letters, digits and the given punctuation with underscores.
func (d Dialect) sanitize(name, punctuation string) string {
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(punctuation, r) {
			return r
		}
		return '_'
	}, name)
	if name == "" || d == Gemini && name[0] <= '9' {
		name = "_" + name
	}
	return name[:min(len(name), maxNameLength)]
}

// A Repaired is a schema that one dialect accepts. It never changes, so it may
// be cached and shared between goroutines.
type Repaired struct {
	// JSON is the schema. It is nil if the dialect wants none for a tool without arguments.
	JSON json.RawMessage
	// originalNames maps the new name of each renamed argument to the server's name for it.
	originalNames map[string]string
}

// Restore gives the arguments of a call the names that the server knows.
// An argument keeps its name if the model also sent one with the original name.
func (r Repaired) Restore(arguments json.RawMessage) json.RawMessage {
	if len(r.originalNames) == 0 {
		return arguments
	}
	fields := wire.Fields(arguments)
	present := make(map[string]bool, len(fields))
	for _, field := range fields {
		present[field.Name] = true
	}
	for i, field := range fields {
		if original, ok := r.originalNames[field.Name]; ok && !present[original] {
			fields[i].Name = original
			present[original] = true
		}
	}
	return fields.JSON()
}

// Repair rewrites a tool's input schema for a dialect. An empty schema means
// that the tool has no arguments. An error says why the tool must be withheld.
func Repair(d Dialect, tool string, raw json.RawMessage) (Repaired, error) {
	if tool != d.ToolName(tool) {
		return Repaired{}, errors.New("the provider does not accept its name")
	}
	if len(raw) > maxInputBytes {
		return Repaired{}, errTooLarge
	}
	doc, err := parseDocument(raw)
	if err != nil {
		return Repaired{}, fmt.Errorf("its schema is not valid JSON: %w", err)
	}
	budget := len(raw) + maxGrowthBytes
	previouslyInlined := -1
	for _, maxReferences := range []int{16, 4, 2, 1, 0} {
		walk := newWalker(doc, maxReferences)
		inlined, ok := walk.measure(budget)
		// An attempt that inlines as much as the previous one would fail in the same way.
		if !ok || inlined == previouslyInlined {
			continue
		}
		previouslyInlined = inlined
		root, originalNames := d.renameArguments(flattenRoot(walk.simplify(doc.root, 0)))
		root, ok = render(d, root, budget)
		if !ok {
			continue
		}
		if d == Gemini && !root.has("properties") {
			return Repaired{}, nil
		}
		return Repaired{root.appendJSON(make([]byte, 0, root.size())), originalNames}, nil
	}
	return Repaired{}, errTooLarge
}
