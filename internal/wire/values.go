package wire

import (
	"bytes"
	"encoding/json"
	"slices"
)

// TypeOf returns the JSON Schema type of a valid value. A number is an "integer" only if it is written as one.
// For nil it returns "null".
func TypeOf(raw json.RawMessage) string {
	if len(raw) == 0 {
		return "null"
	}
	switch raw[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	if bytes.ContainsAny(raw, ".eE") {
		return "number"
	}
	return "integer"
}

// A String is one string of a JSON value, as [MapStrings] finds it.
type String struct {
	Quoted json.RawMessage
	IsKey  bool
	// Key is the quoted name of the member whose value it is, or nil.
	Key json.RawMessage
}

// MapStrings replaces each string and key of valid JSON, at any depth, by the quoted text that replace
// returns for it. It keeps one for which replace returns nil, and returns raw itself if it keeps all.
func MapStrings(raw json.RawMessage, replace func(String) json.RawMessage) json.RawMessage {
	var mapped, key []byte // mapped is raw[:done] with its replacements
	done := 0
	for i := 0; i < len(raw); i++ {
		if raw[i] != '"' {
			if raw[i] != ':' && raw[i] > ' ' {
				key = nil
			}
			continue
		}
		start := i
		i += stringLength(raw[i+1:])
		s := String{Quoted: raw[start : i+1], Key: key}
		s.IsKey = bytes.HasPrefix(bytes.TrimLeft(raw[i+1:], " \t\r\n"), []byte(":"))
		if s.IsKey {
			key = s.Quoted
		}
		if replacement := replace(s); replacement != nil {
			// Room for all the rest means that the slice grows only when replacements add to the length.
			mapped = slices.Grow(mapped, len(raw)-done)
			mapped = append(append(mapped, raw[done:start]...), replacement...)
			done = i + 1
		}
	}
	if mapped == nil {
		return raw
	}
	return append(mapped, raw[done:]...)
}
