package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

// format returns a copy of raw with its spacing or order changed as options say. Strings and
// numbers keep their exact bytes.
func format(raw json.RawMessage, options ...jsontext.Options) json.RawMessage {
	value := jsontext.Value(bytes.Clone(raw))
	options = append(options, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	_ = value.Format(options...) // invalid JSON is returned unchanged
	return json.RawMessage(value)
}

// Compact returns a copy of raw without white space between its tokens.
func Compact(raw json.RawMessage) json.RawMessage { return format(raw) }

// Indent returns a copy of raw that is indented by two spaces for each level.
func Indent(raw json.RawMessage) json.RawMessage { return format(raw, jsontext.WithIndent("  ")) }

// Digest returns the SHA-256 of raw in hex. Spacing and the order of keys do not affect it.
func Digest(raw json.RawMessage) string {
	sum := sha256.Sum256(format(raw, jsontext.ReorderRawObjects(true)))
	return hex.EncodeToString(sum[:])
}
