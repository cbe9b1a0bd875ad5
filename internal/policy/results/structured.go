package results

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// This file keeps changed structured content valid for its tool's output schema, because clients refuse a
// result that is not.

const (
	// noticeKey is the member that holds Talaria's notices, where the schema allows one more.
	noticeKey = "_talaria"
	// maxValidatedValues limits what is validated, which takes many times the memory of its text.
	maxValidatedValues = 200_000

	// When structured content is cut, these parts of it stay whole, since a schema probably asks for them.
	minCutRunes    = 100 // a string of up to this length
	minCutMembers  = 64  // an object with up to this many members keeps all of them
	maxShrinkDepth = 16  // a value that is nested deeper
)

// fitStructured gives a guarded result the best form of its structured content that the schema accepts. Some
// clients show a model nothing else, so it tries to put the notices there too. If no form is accepted, the
// result keeps only its text and is marked as an error, for which clients check no schema.
func (c *check) fitStructured(result wire.Object, original json.RawMessage) wire.Object {
	structured := result.Get("structuredContent")
	isValid := c.newValidator(original)
	c.noteMedia(result.Get("content"))
	forms := []json.RawMessage{structured}
	if c.cutsStructured {
		room := c.settings.MaxChars
		forms[0] = c.shrink(structured, &room, 0)
		if lengthOf(c.withoutMedia(forms[0])) > 2*c.settings.MaxChars+minCutMembers*minCutRunes {
			forms = nil
		}
	}
	if notices := strings.Join(c.notices, "\n"); notices != "" && forms != nil {
		forms = []json.RawMessage{withNoticeMember(forms[0], notices), c.withNoticeInString(forms[0], notices), forms[0]}
	}
	for _, form := range forms {
		// Masking secrets in keys can make two of them equal.
		if form != nil && wire.Validate(form, wire.UniqueKeys) == nil && isValid(form) {
			return result.With("structuredContent", form)
		}
	}
	result = result.Without("structuredContent")
	if !c.cutsStructured && !hasText(result.Get("content"), structured) {
		result = toolContent.append(c.call, result, string(structured))
	}
	if c.outputSchema() == nil {
		return result
	}
	const notice = "[The call ran, and this is its result. It is marked as an error only because Talaria changed it, and it no longer fits the tool's output schema.]"
	return toolContent.prepend(c.call, result, notice).With("isError", json.RawMessage("true"))
}

// hasText reports whether one of the content blocks repeats the structured content.
func hasText(blocks, structured json.RawMessage) bool {
	for block := range wire.EachElement(blocks) {
		if text, _ := wire.Text(wire.Lookup(block, "text")); repeats(text, structured) {
			return true
		}
	}
	return false
}

func (c *check) outputSchema() json.RawMessage {
	if c.call.FromScript {
		return nil // No client checks what a script gets.
	}
	return c.call.Entry.Definition(c.call.Peer.Capabilities().Stateless).Get("outputSchema")
}

// newValidator returns a function that reports whether clients will accept a changed form of some structured
// content. It accepts anything if there is no schema, or if the server's own content does not fit it.
func (c *check) newValidator(original json.RawMessage) func(json.RawMessage) bool {
	raw := c.outputSchema()
	if raw == nil {
		return func(json.RawMessage) bool { return true }
	}
	var schema jsonschema.Schema
	var resolved *jsonschema.Resolved
	err := json.Unmarshal(protectFormats(wire.Fields(raw).Without("$schema").JSON()), &schema)
	if err == nil {
		resolved, err = schema.Resolve(nil)
	}
	if err != nil {
		return func(json.RawMessage) bool { return false } // A client may be able to check what we can't.
	}
	isSmall := func(value json.RawMessage) bool { return wire.CountValues(value) <= maxValidatedValues }
	fits := func(value json.RawMessage) bool {
		var instance any
		return isSmall(value) && json.Unmarshal(value, &instance) == nil && resolved.Validate(instance) == nil
	}
	return func(value json.RawMessage) bool { return fits(value) || isSmall(original) && !fits(original) }
}

// changedText is a schema that refuses a string into which Talaria has written.
const changedText = `{"not":{"type":"string","pattern":"\\[(REDACTED\\]|Talaria warning|Cut after)|…$"}}`

// protectFormats returns a schema in which each string that has a format must be unchanged. Clients check
// formats such as uri and date-time, and our validator does not.
func protectFormats(raw json.RawMessage) json.RawMessage {
	schema, isObject := wire.Split(raw)
	if !isObject {
		return raw
	}
	for i, keyword := range schema {
		switch wire.ShapeOf(keyword) {
		case wire.OneSchema:
			schema[i].Value = protectFormats(keyword.Value)
		case wire.SchemaList:
			schema[i].Value = wire.MapElements(keyword.Value, protectFormats)
		case wire.SchemaMap:
			members := wire.Fields(keyword.Value)
			for j := range members {
				members[j].Value = protectFormats(members[j].Value)
			}
			schema[i].Value = members.JSON()
		case wire.NoSchema:
		}
	}
	if schema.Text("format") != "" {
		schema = schema.With("allOf", joinLists(schema.Get("allOf"), wire.Array(json.RawMessage(changedText))))
	}
	return schema.JSON()
}

// shrink returns a value of the same shape that has about as many characters as there is room for, and
// subtracts them from room. It cuts long strings, and drops the ends of lists and of wide objects.
func (c *check) shrink(value json.RawMessage, room *int, depth int) json.RawMessage {
	kind := wire.TypeOf(value)
	switch {
	case c.media[string(value)]:
		return value
	case kind == "string":
		text, _ := wire.Text(value)
		head, rest := cut.After(text, max(*room, minCutRunes))
		*room -= utf8.RuneCountInString(head) + len(`"",`)
		if rest == "" {
			return value
		}
		return wire.Quote(head + "…")
	case kind == "array" && depth < maxShrinkDepth:
		var elements []json.RawMessage
		for element := range wire.EachElement(value) {
			if *room <= 0 && elements != nil {
				break
			}
			elements = append(elements, c.shrink(element, room, depth+1))
			*room--
		}
		return wire.Array(elements...)
	case kind == "object" && depth < maxShrinkDepth:
		var members wire.Object
		for m := range wire.EachMember(value) {
			if *room <= 0 && len(members) >= minCutMembers {
				break
			}
			members = append(members, wire.Member{Name: m.Name, Value: c.shrink(m.Value, room, depth+1)})
			*room -= len(m.Name) + len(`"":`)
		}
		return members.JSON()
	}
	*room -= len(value)
	return value
}

// withNoticeMember returns an object with notices as its first member, or nil if the value is not an object.
func withNoticeMember(value json.RawMessage, notices string) json.RawMessage {
	if !wire.IsObject(value) || wire.IsWide(value) {
		return nil
	}
	return append(wire.Object{}.WithText(noticeKey, notices), wire.Fields(value).Without(noticeKey)...).JSON()
}

// withNoticeInString returns a value with notices at the end of its longest string, which is the likeliest
// to be free text. It returns nil if the value has no string other than binary data.
func (c *check) withNoticeInString(value json.RawMessage, notices string) json.RawMessage {
	var longest json.RawMessage
	wire.MapStrings(value, func(s wire.String) json.RawMessage {
		if !s.IsKey && len(s.Quoted) >= len(longest) && !c.media[string(s.Quoted)] {
			longest = s.Quoted
		}
		return nil
	})
	if longest == nil {
		return nil
	}
	return wire.MapStrings(value, func(s wire.String) json.RawMessage {
		if &s.Quoted[0] != &longest[0] {
			return nil
		}
		text, _ := wire.Text(s.Quoted)
		return wire.Quote(text + "\n" + notices)
	})
}
