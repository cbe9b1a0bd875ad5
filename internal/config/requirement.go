package config

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// A Requirement is what one argument of a call must be like. The argument must also be present.
type Requirement struct {
	Argument string
	Line     int
	// Schema is a JSON Schema, or nil. Where it has a keyword for one type only, such as pattern, it also
	// requires that type.
	Schema json.RawMessage
	Under  []string      // absolute folders, in one of which a path must be; nil for any
	Hosts  []HostPattern // one of which a URL must be on; nil for any
}

// Compile returns the validator for the requirement's schema.
func (r Requirement) Compile() (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(r.Schema, &schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

// These are the keywords of JSON Schema that a rule may have. Any other would not be enforced.
const (
	stringKeywords = "pattern minLength maxLength"
	numberKeywords = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"
	arrayKeywords  = "items prefixItems contains minContains maxContains minItems maxItems uniqueItems unevaluatedItems"
	objectKeywords = "properties patternProperties additionalProperties propertyNames required dependentRequired dependentSchemas " +
		"minProperties maxProperties unevaluatedProperties"
	schemaKeywords = "type const enum allOf anyOf oneOf not if then else $ref $defs title description $comment examples " +
		stringKeywords + " " + numberKeywords + " " + arrayKeywords + " " + objectKeywords

	// These are the ones whose values hold schemas.
	oneSchemaKeywords  = "items contains unevaluatedItems additionalProperties propertyNames unevaluatedProperties not if then else"
	schemaListKeywords = "allOf anyOf oneOf prefixItems"
	schemaMapKeywords  = "properties patternProperties dependentSchemas $defs"
)

func (s *sectionReader) readRequirement(f field) Requirement {
	r := Requirement{Argument: f.key, Line: f.line}
	if f.kind != mapping {
		s.report(Error, f.line, f.path+" must be a JSON Schema, with under or hosts if you like",
			"write {const: VALUE} for one value, {enum: [A, B]} for several, or put the argument under fixed")
		return r
	}
	schema := f
	schema.children = nil
	for _, entry := range s.entries(f, Error) {
		switch {
		case entry.key != "under" && entry.key != "hosts":
			schema.children = append(schema.children, entry)
		case len(entry.items()) == 0:
			s.report(Error, entry.line, entry.path+" is empty", "give it a value or a list")
		case entry.key == "under":
			r.Under = s.readFolders(entry)
		default:
			r.Hosts = s.readHosts(entry)
		}
	}
	if r.Under != nil && r.Hosts != nil {
		s.report(Error, f.line, f.path+" has both under and hosts, and no value is both a path and a URL", "keep one of them")
	}
	if schema.children == nil {
		return r
	}
	r.Schema = s.rawJSON(s.checkSchema(schema, true))
	if _, err := r.Compile(); err != nil && s.firstError() == nil {
		// The library's message may quote a value, and a value from a variable may be a secret.
		s.report(Error, f.line, f.path+" is not a valid JSON Schema", "check the form of each value; a pattern is in the syntax of Go (RE2), without lookahead")
	}
	return r
}

// readFolders reads an absolute path or a list of them.
func (s *sectionReader) readFolders(f field) (folders []string) {
	for _, item := range f.items() {
		folder := s.filePath(item)
		// A container or a remote server has paths that begin with a slash, also if Talaria runs on Windows.
		if !filepath.IsAbs(folder) && !strings.HasPrefix(folder, "/") {
			s.report(Error, item.line, item.path+" must be an absolute path", `it may begin with ~/ or ${workspaceFolder}; write "~" in quotes`)
		} else if strings.Contains(folder, "*") {
			s.report(Error, item.line, item.path+" must be a folder, and not a glob", "a folder includes everything below it")
		}
		folders = append(folders, filepath.Clean(folder))
	}
	return folders
}

// checkSchema reports the keywords of a schema that would not be enforced, and returns the schema. In JSON
// Schema, a keyword such as pattern accepts every value of another type, and a server may convert such a
// value. So if addType is set, the result requires the type that its keywords are for.
func (s *sectionReader) checkSchema(f field, addType bool) field {
	if f.kind == scalar && (f.text == "true" || f.text == "false") {
		return f
	}
	f.children = s.filledEntries(f)
	for i, keyword := range f.children {
		// Under not and if, a required type would let more values through, and so it would for their $defs.
		addsBelow := addType && !inWordList(keyword.key, "not if oneOf $defs")
		var subschemas []field
		switch {
		case keyword.key == "under" || keyword.key == "hosts":
			s.report(Error, keyword.line, keyword.path+" works only directly under an argument", "there it also applies to each item of a list")
		case !inWordList(keyword.key, schemaKeywords):
			s.report(Error, keyword.line, keyword.path+" is not a keyword that Talaria enforces", suggestionHint(keyword.key, schemaKeywords+" under hosts", "remove it"))
		case keyword.kind == null && keyword.key != "const", keyword.key == "enum" && len(keyword.children) == 0:
			s.report(Error, keyword.line, keyword.path+" has no value", "give it one, or remove it")
		case keyword.key == "type":
			s.checkTypeNames(keyword)
		case inWordList(keyword.key, oneSchemaKeywords):
			f.children[i] = s.checkSchema(keyword, addsBelow)
		case inWordList(keyword.key, schemaListKeywords) && keyword.kind == list:
			subschemas = keyword.items()
		case inWordList(keyword.key, schemaMapKeywords):
			subschemas = s.entries(keyword, Error)
		}
		for j := range subschemas {
			subschemas[j] = s.checkSchema(subschemas[j], addsBelow)
			f.children[i].children = subschemas
		}
	}
	if types := typesOfKeywords(f); addType && types != nil && !f.has("type") {
		f.children = append(f.children, field{key: "type", kind: list, children: types})
	}
	return f
}

func (s *sectionReader) checkTypeNames(keyword field) {
	const types = "string number integer boolean array object null"
	for _, item := range keyword.items() {
		if item.kind != scalar || !inWordList(item.text, types) {
			s.report(Error, item.line, keyword.path+" must be a type of JSON Schema", suggestionHint(item.text, types, "these are "+strings.ReplaceAll(types, " ", ", ")))
		}
	}
}

// typesOfKeywords returns, as the items of a list, the types to which a schema's keywords apply.
func typesOfKeywords(schema field) (types []field) {
	for _, each := range [][2]string{{"string", stringKeywords}, {"number", numberKeywords}, {"array", arrayKeywords}, {"object", objectKeywords}} {
		if slices.ContainsFunc(schema.children, func(keyword field) bool { return inWordList(keyword.key, each[1]) }) {
			types = append(types, field{kind: scalar, text: each[0]})
		}
	}
	return types
}
