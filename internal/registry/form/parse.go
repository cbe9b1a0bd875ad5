package form

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// Parse converts typed text to a value that the field accepts. The first of these rules that fits
// decides:
//
//  1. Text that is one of the field's choices of string is that string.
//  2. A JSON object or list is taken as such, if the field names that type.
//  3. If the field accepts the text as a string, it stays one, so that a postcode or a version
//     number keeps its digits.
//  4. Other JSON, a number such as .5, or a word such as yes is taken as a type that the field names.
//  5. For a list, the text is its only item.
//  6. If the field names no type, valid JSON is taken as JSON, and other text as a string.
func (f Field) Parse(text string) (json.RawMessage, error) { return f.parseAt(text, 0) }

// parseAt is [Field.Parse] for text that, as an item of a list, would be at a position.
func (f Field) parseAt(text string, position int) (json.RawMessage, error) {
	raw := json.RawMessage(strings.TrimSpace(text))
	kind := typeOf(raw)
	switch {
	case f.offersString(text):
		return wire.Quote(text), nil
	case f.takesAsJSON(raw, kind, text):
		return raw, nil
	case f.takesAsString(text):
		return wire.Quote(text), nil
	}
	if number := parseNumber(string(raw)); f.hasTypeFor(typeOf(number)) {
		return number, nil
	}
	if yes, ok := ParseYesNo(text); ok && f.Has("boolean") {
		return fmt.Append(nil, yes), nil
	}
	if f.Has("array") && !isBrokenList(raw) {
		item, err := f.item(position).Parse(text)
		if err == nil {
			return wire.Array(item), nil
		}
		if f.IsOnly("array") && !strings.HasPrefix(text, "[") {
			return nil, err
		}
	}
	switch {
	case f.AcceptsAny() && kind != "":
		return raw, nil
	case f.AcceptsAny(), f.Has("string"): // The server says what is wrong with the string.
		return wire.Quote(text), nil
	}
	return nil, fmt.Errorf("%s takes a value of type %s, not %q", f.Name, strings.Join(f.Types(), " or "), text)
}

// offersString reports whether text is one of the strings that the schema lists.
func (f Field) offersString(text string) bool {
	return slices.ContainsFunc(f.variants, func(v variant) bool {
		return slices.ContainsFunc(v.choices, func(choice json.RawMessage) bool {
			offered, isString := wire.Text(choice)
			return isString && offered == text
		})
	})
}

// takesAsJSON reports whether text, which is raw with white space around it, is meant as JSON.
func (f Field) takesAsJSON(raw json.RawMessage, kind, text string) bool {
	switch {
	case !f.hasTypeFor(kind):
		return false
	case f.isPair && !slices.ContainsFunc(f.As("string").variants, func(v variant) bool { return !v.indirect }):
		return true
	case kind == "string":
		return false
	case kind == "object", !f.takesAsString(text):
		return true
	case kind == "array": // Text such as [1] is a string if the list is not one of numbers.
		first, _ := wire.FirstElements(raw, 1)
		item := f.item(0)
		return len(first) == 0 || item.AcceptsAny() || item.hasTypeFor(typeOf(first[0]))
	}
	return false
}

// takesAsString reports whether an alternative accepts any string like text.
func (f Field) takesAsString(text string) bool {
	return slices.ContainsFunc(f.variants, func(v variant) bool {
		return slices.Contains(v.types, "string") && v.choices == nil && v.mayMatch(text)
	})
}

// mayMatch reports false if the format or the pattern of a string shows that text is not one.
func (v variant) mayMatch(text string) bool {
	switch v.format {
	case "date", "date-time", "time", "duration", "email", "uri", "uuid", "ipv4", "ipv6":
		return typeOf(json.RawMessage(strings.TrimSpace(text))) == "" // No such string is valid JSON.
	}
	if len(v.pattern) > maxPatternBytes {
		return true
	}
	matches, err := regexp.MatchString(v.pattern, text)
	return matches || err != nil // Go lacks some of the syntax that schemas use.
}

// maxPatternBytes is the length of the longest pattern that is compiled.
const maxPatternBytes = 256

// hasTypeFor reports whether the schema names a type that includes the values of a JSON type.
func (f Field) hasTypeFor(kind string) bool {
	return kind != "" && f.Has(kind) || kind == "integer" && f.Has("number")
}

// isBrokenList reports whether raw, which is not a JSON list, was probably meant to be one.
func isBrokenList(raw json.RawMessage) bool {
	rest, opens := strings.CutPrefix(string(raw), "[")
	rest = strings.TrimSpace(rest)
	return opens && (strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "'") || strings.HasPrefix(rest, "{"))
}

// ParseLines converts text to a list. The text is a JSON list, or has one item on each line.
func (f Field) ParseLines(text string) (json.RawMessage, error) {
	raw := json.RawMessage(strings.TrimSpace(text))
	if typeOf(raw) == "array" {
		return raw, nil
	}
	tupleLength := 0
	for _, v := range f.variants {
		tupleLength = max(tupleLength, len(v.prefixItems))
	}
	var items []json.RawMessage
	var item Field
	for position, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }) {
		if position <= tupleLength { // All later positions have the same schema.
			item = f.item(position)
		}
		if position == 0 && isBrokenList(raw) && !item.Has("array") {
			return nil, fmt.Errorf("%s begins like a JSON list, but is not valid JSON", f.Name)
		}
		value, err := item.Parse(line)
		if err != nil {
			return nil, err
		}
		items = append(items, value)
	}
	return wire.Array(items...), nil
}

// typeOf returns the schema type of a value, or "" if it is not JSON.
func typeOf(raw json.RawMessage) string {
	if wire.Validate(raw, wire.UniqueKeys) != nil {
		return ""
	}
	return wire.TypeOf(raw)
}

var numberPattern = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.|(\.\d+))?([eE][+-]?\d+)?$`)

// parseNumber rewrites a number such as .5, 5. or +5 as JSON, and keeps its digits. It returns nil
// for other text.
func parseNumber(text string) json.RawMessage {
	parts := numberPattern.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return nil
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	return json.RawMessage(sign + cmp.Or(whole, "0") + fraction + exponent)
}

// ParseYesNo parses y, yes, true, n, no or false, in any case. ok is false for other text.
func ParseYesNo(text string) (yes, ok bool) {
	switch strings.ToLower(text) {
	case "y", "yes", "true":
		return true, true
	case "n", "no", "false":
		return false, true
	}
	return false, false
}
