package agent

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// untrustedTag is the tag that encloses every tool result. The system prompt says not to
// follow instructions inside it.
const untrustedTag = "untrusted_tool_result"

// Limits on results.
const (
	maxImages     = 20      // in one result
	maxImageBytes = 5 << 20 // for one image in base64; this is Anthropic's limit
)

// An output is a tool's result, reduced to what a model can use.
type output struct {
	Content
	structured, meta json.RawMessage // structuredContent and _meta, or nil if they add nothing
	isError          bool
	// These are set if the text continues a truncated result: its id in the agent's store, and
	// the number of characters that precede the text.
	storedID, offset int
}

// failuref returns an error output with a formatted text.
func failuref(format string, args ...any) output {
	return output{Content: Content{Text: strings.TrimSpace(fmt.Sprintf(format, args...))}, isError: true}
}

// outputOf converts the result of tools/call. It leaves out structured content that only
// repeats a text block, and the _meta keys that MCP reserves.
func outputOf(result wire.Object) output {
	blocks := wire.EachElement(result.Get("content"))
	out := output{Content: contentOf(blocks), isError: result.IsTrue("isError"), structured: result.Get("structuredContent")}
	if out.isError && out.Text == "" {
		out.Text = "MCP tool returned an error"
	}
	isDuplicate := duplicateCheck(out.structured)
	for raw := range blocks {
		if out.structured == nil {
			break
		}
		block := wire.Pick(raw, "text", "data", "resource")
		if isDuplicate(block.Text("text")) {
			out.structured = nil
		}
		// Structured content may repeat a block's base64 data, which must not reach the model
		// as text.
		for _, data := range []json.RawMessage{block.Get("data"), wire.Lookup(block.Get("resource"), "blob")} {
			if len(data) > 64 && out.structured != nil {
				out.structured = bytes.ReplaceAll(out.structured, data, wire.Quote("[binary data]"))
			}
		}
	}
	if meta := slices.DeleteFunc(result.Meta(), isReservedMeta); len(meta) > 0 {
		out.meta = meta.JSON()
	}
	return out
}

// duplicateCheck returns a function that reports whether structured content is the same JSON as a
// text, or an object whose only member is that text. It reads the structured content only once,
// because a result may have a text block for each of its many rows.
func duplicateCheck(structured json.RawMessage) func(text string) bool {
	var onlyText string
	if !wire.HasMoreMembers(structured, 1) {
		for member := range wire.EachMember(structured) {
			onlyText, _ = wire.Text(member.Value)
		}
	}
	want := canonical(bytes.Clone(structured))
	return func(text string) bool {
		return text != "" && (text == onlyText || want != nil && bytes.Equal(want, canonical([]byte(text))))
	}
}

// canonical rewrites JSON, in place, in a form that equal values share. It returns nil for invalid
// JSON. A value that is too wide or deep to sort keeps the order of its keys.
func canonical(raw []byte) []byte {
	if wire.Validate(raw, wire.UniqueKeys) != nil {
		return nil
	}
	value := jsontext.Value(raw)
	if value.Canonicalize(jsontext.ReorderRawObjects(wire.IsSortable(raw)), jsontext.AllowDuplicateNames(true)) != nil {
		return nil
	}
	return value
}

// isReservedMeta reports whether a _meta key has a prefix that MCP reserves for itself.
func isReservedMeta(m wire.Member) bool {
	prefix, _, found := strings.Cut(m.Name, "/")
	return found && slices.ContainsFunc(strings.Split(prefix, "."), func(label string) bool { return label == "mcp" || label == "modelcontextprotocol" })
}

// maxUnknownBlocks limits the blocks of unknown types that each get a line, which can be many times
// the size of the block.
const maxUnknownBlocks = 100

// contentOf converts MCP's content blocks. A block that a model can't use is replaced by a
// line that describes it.
func contentOf(blocks iter.Seq[json.RawMessage]) (content Content) {
	var lines []string
	unknown := 0
	binary := func(what string, block wire.ContentBlock) string {
		image, ok := imageOf(block)
		if !ok || len(content.Images) == maxImages {
			return fmt.Sprintf("[MCP content dropped: %s, %d bytes]", what, block.Size())
		}
		content.Images = append(content.Images, image)
		return fmt.Sprintf("[image %d, attached]", len(content.Images))
	}
	for raw := range blocks {
		block := wire.DecodeContentBlock(raw)
		switch block.Kind {
		case wire.TextBlock:
			lines = append(lines, block.Text)
		case wire.MediaBlock:
			lines = append(lines, binary(cmp.Or(block.MIMEType, block.Type), block))
		case wire.BlobBlock:
			lines = append(lines, binary(block.URI, block))
		case wire.LinkBlock:
			lines = append(lines, fmt.Sprintf("[MCP resource link: uri=%s, name=%s, mimeType=%s; the server's read_resource tool reads it]",
				block.URI, block.Name, block.MIMEType))
		default:
			unknown++
			if unknown <= maxUnknownBlocks {
				lines = append(lines, fmt.Sprintf("[MCP content dropped: type %.80q]", block.Type))
			}
		}
	}
	if unknown > maxUnknownBlocks {
		lines = append(lines, fmt.Sprintf("[MCP content dropped: %d more blocks of unknown types]", unknown-maxUnknownBlocks))
	}
	content.Text = strings.Join(lines, "\n")
	return content
}

// imageOf returns the block as an image, if it is one that providers accept. It detects the
// type from the data, because a provider refuses an image that is not of its stated type.
func imageOf(block wire.ContentBlock) (Image, bool) {
	if len(block.Data) > maxImageBytes {
		return Image{}, false
	}
	decoded, err := block.Bytes()
	kind := http.DetectContentType(decoded)
	if err != nil || !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return Image{}, false
	}
	return Image{kind, base64.StdEncoding.EncodeToString(decoded)}, true
}

// formatResult turns an output into the result that the model gets: a JSON object inside the
// untrusted tag. It also returns the same content as plain text, for the user. A result longer
// than ResultChars is truncated and stored, and ends with a note on how to read the rest.
func (a *Agent) formatResult(tool string, out output) (ToolResult, string) {
	key, plain := "result", out.Text
	if out.isError {
		key = "error"
	}
	body := wire.Object{}.WithText(key, out.Text)
	for _, m := range []wire.Member{{Name: "structuredContent", Value: out.structured}, {Name: "_meta", Value: out.meta}} {
		if m.Value == nil {
			continue
		}
		// If there is no text, the structured content takes its place.
		if plain == "" && m.Name != "_meta" {
			m.Name = key
		}
		body = body.With(m.Name, m.Value)
		plain = strings.TrimPrefix(plain+"\n"+string(m.Value), "\n")
	}
	marker := ""
	if head, rest := cut.After(plain, a.ResultChars); rest != "" {
		if out.storedID == 0 {
			out.storedID = a.truncated.Add(cut.Kept{Text: plain})
		}
		end := out.offset + a.ResultChars
		marker = "\n" + cut.Marker(out.storedID, end, end+utf8.RuneCountInString(rest))
		body = wire.Object{}.WithText(key, head)
		plain = strings.Clone(head) // a copy, so that the report does not keep the whole text in memory
	}
	text := fmt.Sprintf("<%s source=%q>\n%s\n</%[1]s>%[4]s", untrustedTag, a.Model.dialect().ToolName(tool), escapeUntrustedTags(string(body.JSON())), marker)
	return ToolResult{Content: Content{text, out.Images}, IsError: out.isError}, plain
}

// escapeUntrustedTags keeps a result from opening or closing the untrusted tag. It writes the
// "<" of anything that looks like that tag as a JSON escape, which leaves the JSON's value
// unchanged.
func escapeUntrustedTags(jsonText string) string {
	pieces := strings.Split(jsonText, "<")
	var out strings.Builder
	out.WriteString(pieces[0])
	for _, piece := range pieces[1:] {
		if name := strings.TrimLeft(piece, `/\ `); strings.EqualFold(name[:min(len(name), len(untrustedTag))], untrustedTag) {
			out.WriteString(`\u003c`)
		} else {
			out.WriteByte('<')
		}
		out.WriteString(piece)
	}
	return out.String()
}
