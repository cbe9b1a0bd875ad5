package results

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// newStore returns a store whose ids begin at a random number. An id from another process, or from before a
// restart, must not lead to a different text.
func newStore() *cut.Store {
	const billion = 1_000_000_000
	return &cut.Store{LastID: billion + rand.IntN(billion)}
}

// cutContent cuts a result after the server's max_chars, and keeps its whole text. That text consists of the
// list's texts, and then the structured content unless one of them repeats it.
func (c *check) cutContent(result wire.Object, list contentList) wire.Object {
	limit := c.settings.MaxChars
	items, structured := result.Get(string(list)), result.Get("structuredContent")
	if limit == 0 || len(items) <= limit && len(structured) <= limit {
		return result
	}
	c.noteMedia(items)
	structured = c.withoutMedia(structured)
	var whole strings.Builder
	shown, total := 0, 0 // in characters, with a line break between two texts
	items = wire.MapElements(items, func(item json.RawMessage) json.RawMessage {
		path := list.textPath(item)
		if path == nil {
			return item
		}
		text, _ := wire.Text(wire.Lookup(item, path...))
		if total > 0 {
			whole.WriteByte('\n')
			total++
		}
		whole.WriteString(text)
		start := total
		total += utf8.RuneCountInString(text)
		switch {
		case total <= limit:
			shown = total
			return item
		case start >= limit:
			return nil
		}
		shown = limit
		head, _ := cut.After(text, limit-start)
		return withValueAt(item, path, wire.Quote(head))
	})
	c.cutsStructured = list == toolContent && lengthOf(structured) > limit
	if shown == total && !c.cutsStructured {
		return result
	}
	text := whole.String()
	if c.cutsStructured && (shown == total || !repeats(text, structured)) {
		text = strings.TrimPrefix(text+"\n"+string(wire.Compact(structured)), "\n")
	}
	c.note(registry.ResultCut)
	kept := cut.Kept{Owner: ownerOf(c.call), Text: text, PageChars: limit, Labels: c.call.Entry.Policy.Labels, Source: c.call.Entry.Target()}
	if c.finding != nil {
		kept.Warning = c.warning()
	}
	marker := cut.Marker(c.kept.Add(kept), shown, utf8.RuneCountInString(text))
	c.notices = append(c.notices, marker)
	return list.append(c.call, result.With(string(list), items), marker)
}

// noteMedia notes the binary data of content blocks, because structured content may repeat it.
func (c *check) noteMedia(blocks json.RawMessage) {
	c.media = map[string]bool{}
	for block := range wire.EachElement(blocks) {
		for _, data := range []json.RawMessage{wire.Lookup(block, "data"), wire.Lookup(block, "resource", "blob")} {
			if data != nil {
				c.media[string(data)] = true
			}
		}
	}
}

// withoutMedia returns structured content with an empty string in place of each that [check.noteMedia] noted.
func (c *check) withoutMedia(structured json.RawMessage) json.RawMessage {
	if len(c.media) == 0 {
		return structured
	}
	return wire.MapStrings(structured, func(s wire.String) json.RawMessage {
		if !s.IsKey && c.media[string(s.Quoted)] {
			return wire.Quote("")
		}
		return nil
	})
}

// lengthOf returns the characters of structured content. If that only wraps one text, it counts that text, so
// that a result which fits as text is not cut for its JSON escapes.
func lengthOf(structured json.RawMessage) int {
	if text, isWrapped := wrappedText(structured); isWrapped {
		return utf8.RuneCountInString(text)
	}
	return utf8.RuneCount(structured)
}

// wrappedText returns the string that is the only member of an object.
func wrappedText(structured json.RawMessage) (string, bool) {
	if !wire.IsObject(structured) || wire.HasMoreMembers(structured, 1) {
		return "", false
	}
	for m := range wire.EachMember(structured) {
		return wire.Text(m.Value)
	}
	return "", false
}

// repeats reports whether a text says the same as structured content, as the specification asks of servers.
func repeats(text string, structured json.RawMessage) bool {
	if wrapped, isWrapped := wrappedText(structured); isWrapped && wrapped == text {
		return true
	}
	return json.Valid([]byte(text)) && bytes.Equal(wire.Compact([]byte(text)), wire.Compact(structured))
}

// ownerOf returns who may read on in a call's result. One principal's credentials can differ in scope.
func ownerOf(call *registry.Call) string {
	return call.Caller.Owner() + "\x00" + call.Caller.Scope.Key()
}

// ReadOn answers a call of [cut.ToolName] with the next page of a result, or for a script with all the rest.
// It also returns what was kept with that result, which is zero if there is no such page.
func (g *Guard) ReadOn(call *registry.Call) (json.RawMessage, cut.Kept) {
	r, err := g.kept.Read(ownerOf(call), call.Arguments())
	if err != nil {
		return wire.ErrorResult(err.Error()), cut.Kept{}
	}
	if call.FromScript {
		call.Warning = r.Warning
		return wire.TextResult(r.Rest).JSON(), r.Kept
	}
	page, rest := cut.After(r.Rest, r.PageChars)
	result := wire.TextResult(page)
	if rest != "" {
		shown := r.Offset + r.PageChars
		result = toolContent.append(call, result, cut.Marker(r.ID, shown, shown+utf8.RuneCountInString(rest)))
	}
	if r.Warning != "" {
		result = toolContent.prepend(call, result, r.Warning)
	}
	return result.JSON(), r.Kept
}
