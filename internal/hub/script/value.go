package script

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// valueOf returns the JSON, on one line, to which a call's promise resolves. Its error is the reason with which
// the promise is rejected. raw asks for the whole result.
func (x *execution) valueOf(result json.RawMessage, err error, raw bool) (json.RawMessage, error) {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return nil, errors.New(strings.TrimSpace(refusal.Message + " " + string(refusal.Data)))
	} else if err != nil {
		return nil, err
	}
	fields := wire.Fields(result)
	if fields.IsTrue("isError") {
		text, _ := textOf(fields)
		return nil, errors.New(cmp.Or(text, string(fields.Get("structuredContent")), "the tool failed, and gave no reason"))
	}
	value := result
	if !raw {
		value = simplify(fields)
	}
	// The engine holds both the text and what it parses from that.
	if limit := x.limits.Script.MemoryBytes; len(value) > limit/2 {
		return nil, fmt.Errorf("the call ran, but its result of %d bytes is more than half of a script's %d bytes of memory (talaria.limits.script_memory_bytes)", len(value), limit)
	}
	return wire.Compact(value), nil
}

// simplify returns a result's structured content, or else its text as JSON, or else its text as a string. In place
// of a text that does not stand for the whole result, it returns the content blocks.
func simplify(result wire.Object) json.RawMessage {
	if structured := result.Get("structuredContent"); structured != nil && string(structured) != "null" {
		return structured
	}
	text, isEnough := textOf(result)
	switch {
	case !isEnough:
		return result.Get("content")
	case json.Valid([]byte(text)):
		return json.RawMessage(text)
	}
	return wire.Quote(text)
}

// textOf joins the texts of a result. isEnough is false if the result also has an image or audio, or if it
// has blocks and none of them is a text.
func textOf(result wire.Object) (text string, isEnough bool) {
	var texts []string
	var hasMedia, hasOthers bool
	for raw := range wire.EachElement(result.Get("content")) {
		switch block := wire.DecodeContentBlock(raw); block.Kind {
		case wire.TextBlock:
			texts = append(texts, block.Text)
		case wire.MediaBlock:
			hasMedia = true
		default:
			hasOthers = true
		}
	}
	return strings.Join(texts, "\n"), !hasMedia && (texts != nil || !hasOthers)
}
