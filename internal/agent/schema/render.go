package schema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// anyValue is for Gemini, which wants a type everywhere.
const anyValue = `[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"},` +
	`{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"}]}}]`

// render writes a simplified schema in the dialect. A branch of anyOf may require what its parent declares.
func (r *repairer) render(s wire.Object, isBranch bool) wire.Object {
	if !r.afford(len(s.JSON())) {
		return nil
	}
	if r.dialect == Gemini {
		if s = forGemini(s); has(s, "anyOf") {
			return r.renderAlone(s)
		}
	}
	branches := alternatives(s)
	for i, branch := range branches {
		branches[i] = r.render(branch, true)
	}
	s = withAlternatives(s, branches)
	if s.Text("type") == "array" || has(s, "items") {
		s = s.With("items", r.render(s.Object("items"), false).JSON())
	}
	if wire.IsObject(s.Get("additionalProperties")) {
		s = s.With("additionalProperties", r.render(s.Object("additionalProperties"), false).JSON())
	}
	properties, declared := s.Object("properties"), map[string]bool{}
	for i, property := range properties {
		properties[i].Value, declared[property.Name] = r.render(wire.Fields(property.Value), false).JSON(), true
	}
	if len(properties) > 0 || s.Text("type") == "object" && r.dialect != Gemini {
		s = s.With("properties", properties.JSON())
	} else {
		s = s.Without("properties")
	}
	if !isBranch {
		s = withRequired(s, slices.DeleteFunc(wire.Texts(s.Get("required")), func(name string) bool { return !declared[name] }))
	}
	if (r.dialect == OpenAI || r.dialect == Local) && s.IsTrue("nullable") {
		return spellOutNull(s.Without("nullable"))
	}
	return s
}

// renderAlone moves what stands beside anyOf into each branch, since Gemini takes nothing there.
func (r *repairer) renderAlone(s wire.Object) wire.Object {
	var branches []wire.Object
	for _, branch := range alternatives(s) {
		if branch = r.render(merge(branch, s.Without("anyOf")), false); has(branch, "anyOf") {
			branches = append(branches, alternatives(branch)...)
		} else {
			branches = append(branches, branch)
		}
	}
	return withAlternatives(nil, branches)
}

func spellOutNull(s wire.Object) wire.Object {
	if has(s, "type") && s.Text("type") != "null" {
		s = s.With("type", wire.Array(s.Get("type"), wire.Quote("null")))
	}
	if has(s, "enum") {
		s = withList(s, "enum", append(valuesOf(s), json.RawMessage("null")))
	}
	if has(s, "anyOf") {
		s = withAlternatives(s, append(alternatives(s), wire.Object{}.WithText("type", "null")))
	}
	return s
}

// forGemini keeps a schema's own keywords within Gemini's part of OpenAPI 3.0.
func forGemini(s wire.Object) wire.Object {
	s = s.Without("additionalProperties", "examples", "uniqueItems", "multipleOf", "exclusiveMinimum", "exclusiveMaximum")
	kind := s.Text("type")
	switch {
	case has(s, "anyOf"):
		return s
	case kind == "":
		return s.With("anyOf", []byte(anyValue))
	case kind == "null":
		s, kind = remark(s.WithText("type", "string").With("nullable", []byte(yes)), "Always null."), "string"
	}
	s = slices.DeleteFunc(slices.Clone(s), func(keyword wire.Member) bool {
		return typeOfKeyword(keyword.Name) != "" && typeOfKeyword(keyword.Name) != kind
	})
	values := valuesOf(s)
	if len(values) > 0 && (kind != "string" || len(wire.Texts(s.Get("enum"))) < len(values) || slices.Contains(wire.Texts(s.Get("enum")), "")) {
		s = remark(s.Without("enum"), "One of "+string(s.Get("enum"))+".")
	}
	known := strings.Fields("string:date-time integer:int32 integer:int64 number:float number:double")
	if format := s.Text("format"); format != "" && !slices.Contains(known, kind+":"+format) {
		s = remark(s, "Format: "+format+".")
	}
	if !slices.Contains(known, kind+":"+s.Text("format")) {
		s = s.Without("format")
	}
	return s
}
