package console

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on what is shown of one result.
const (
	maxBlocks      = 100
	maxResultText  = 256 << 10
	maxResultImage = 16 << 20
)

type result struct {
	Failed       bool
	Blocks       []block
	Structured   string
	Truncated    bool
	Bytes        int
	Milliseconds float64

	textBytes, imageBytes int // shown so far
}

// A block is one of these.
type block struct {
	Text  string
	Image template.URL
	Note  string // stands for what is not shown
}

func (c *Console) newResult(raw json.RawMessage, err error) *result {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		err = fmt.Errorf("the call failed with error %d: %s %s", refusal.Code, refusal.Message, refusal.Data)
	}
	r := &result{Bytes: len(raw)}
	if err != nil {
		raw = wire.ErrorResult(errorNotice(err).Text)
	}
	fields := wire.Fields(raw)
	blocks, _ := wire.Elements(fields.Get("content"))
	r.Failed, r.Truncated = fields.IsTrue("isError"), len(blocks) > maxBlocks
	for _, b := range blocks[:min(len(blocks), maxBlocks)] {
		r.Blocks = append(r.Blocks, c.newBlock(r, b))
	}
	if structured := fields.Get("structuredContent"); len(structured) > maxResultText {
		r.Truncated = true
	} else if structured != nil {
		r.Structured = r.truncate(c.jsonText(structured))
	}
	return r
}

func (c *Console) newBlock(r *result, raw json.RawMessage) block {
	text := func(s string) block {
		if raw := []byte(s); json.Valid(raw) { // its secrets may be escaped
			s = string(c.Redactor.JSON(raw))
		}
		return block{Text: r.truncate(c.text(s))}
	}
	content := wire.DecodeContentBlock(raw)
	switch content.Kind {
	case wire.TextBlock:
		return text(content.Text)
	case wire.MediaBlock, wire.BlobBlock:
		return c.binary(r, content)
	case wire.LinkBlock:
		return block{Note: "A link to " + content.URI}
	default:
		return text(string(wire.Fields(raw).JSON()))
	}
}

// binary makes an image's address from a type that it knows and data that it encodes itself.
func (c *Console) binary(r *result, content wire.ContentBlock) block {
	data, err := content.Bytes()
	if err != nil {
		return block{Note: "Data that is not valid base64"}
	}
	switch content.MIMEType {
	case "image/svg+xml": // in an img element, it can neither run nor load anything
		data = []byte(c.Redactor.String(string(data)))
		fallthrough
	case "image/png", "image/jpeg", "image/gif", "image/webp", "image/avif":
		if r.imageBytes+len(data) <= maxResultImage {
			r.imageBytes += len(data)
			return block{Image: template.URL("data:" + content.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(data))}
		}
	}
	return block{Note: fmt.Sprintf("%s of %s, not shown", size(len(data)), cmp.Or(content.MIMEType, "data"))}
}

// truncate cuts text that is redacted already, so that no secret is cut in two.
func (r *result) truncate(text string) string {
	if room := maxResultText - r.textBytes; len(text) > room {
		text, r.Truncated = strings.ToValidUTF8(text[:room], ""), true
	}
	r.textBytes += len(text)
	return text
}
