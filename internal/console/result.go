package console

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on what is shown of one result.
const (
	maxBlocks      = 100
	maxResultText  = 256 << 10
	maxResultImage = 16 << 20
)

// A result is a tool's result, prepared for its page.
type result struct {
	Failed       bool
	Blocks       []block
	Structured   string // the formatted structuredContent
	Truncated    bool   // whether a part was left out
	Masked       bool   // whether something that looks like a secret was masked
	Bytes        int    // the size of the whole result
	Milliseconds float64

	textBytes, imageBytes int // what has been used of the limits so far
}

// A block is one content block of a result. At most one of its fields is set.
type block struct {
	Text  string
	Image template.URL
	Note  string // describes content that is not shown
}

// newResult prepares a call's result for display, or its error if err is not nil.
func (c *Console) newResult(raw json.RawMessage, err error) *result {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		err = fmt.Errorf("the call failed with error %d: %s %s", refusal.Code, refusal.Message, refusal.Data)
	}
	r := &result{Bytes: len(raw)}
	if err != nil {
		raw = wire.ErrorResult(errorNotice(err).Text)
	}
	fields := wire.Fields(raw)
	blocks, more := wire.FirstElements(fields.Get("content"), maxBlocks)
	r.Failed, r.Truncated = fields.IsTrue("isError"), more
	for _, b := range blocks {
		r.Blocks = append(r.Blocks, c.newBlock(r, b))
	}
	if structured := fields.Get("structuredContent"); len(structured) > maxResultText {
		r.Truncated = true
	} else if structured != nil {
		r.Masked = r.Masked || !bytes.Equal(c.mask(structured), structured)
		r.Structured = r.truncate(c.jsonText(structured))
	}
	return r
}

func (c *Console) newBlock(r *result, raw json.RawMessage) block {
	text := func(s string) block { return block{Text: r.truncate(redact.Printable(c.maskPart(r, s)))} }
	content := wire.DecodeContentBlock(raw)
	switch content.Kind {
	case wire.TextBlock:
		return text(content.Text)
	case wire.MediaBlock, wire.BlobBlock:
		return c.binary(r, content)
	case wire.LinkBlock:
		return block{Note: "A link to " + c.maskPart(r, content.URI)}
	default:
		return text(string(wire.Fields(raw).JSON()))
	}
}

// maskPart returns a part of a result without its secrets, and notes in r if it had any. Those of an
// error were already masked when it arrived.
func (c *Console) maskPart(r *result, text string) string {
	masked := text
	if raw := []byte(text); json.Valid(raw) { // In JSON text, a secret may be written with escapes.
		masked = string(c.Redactor.JSON(raw))
	}
	masked = c.Redactor.String(masked)
	r.Masked = r.Masked || masked != text || r.Failed && strings.Contains(text, redact.Mask)
	return masked
}

// binary returns an image as a data URL, and a note for any other binary content. The URL is safe
// to trust, because its type is from a fixed list and its data is encoded again here.
func (c *Console) binary(r *result, content wire.ContentBlock) block {
	data, err := content.Bytes()
	if err != nil {
		return block{Note: "Data that is not valid base64"}
	}
	switch content.MIMEType {
	case "image/svg+xml": // In an img element, SVG can neither run scripts nor load anything.
		data = []byte(c.maskPart(r, string(data)))
		fallthrough
	case "image/png", "image/jpeg", "image/gif", "image/webp", "image/avif":
		if r.imageBytes+len(data) <= maxResultImage {
			r.imageBytes += len(data)
			return block{Image: template.URL("data:" + content.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(data))}
		}
	}
	return block{Note: fmt.Sprintf("%s of %s, not shown", size(len(data)), cmp.Or(content.MIMEType, "data"))}
}

// truncate cuts text to what is left of maxResultText. The text must be redacted first, because a
// secret that was cut in two would no longer be recognised.
func (r *result) truncate(text string) string {
	if room := maxResultText - r.textBytes; len(text) > room {
		text, r.Truncated = strings.ToValidUTF8(text[:room], ""), true
	}
	r.textBytes += len(text)
	return text
}
