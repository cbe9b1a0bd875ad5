package wire

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// A BlockKind says which fields of a [ContentBlock] are set.
type BlockKind int

// The kinds of content block.
const (
	UnknownBlock BlockKind = iota // a type that MCP does not define; only Type is set
	TextBlock                     // text, or an embedded resource that holds text
	MediaBlock                    // an image or audio
	BlobBlock                     // an embedded resource that holds binary data
	LinkBlock                     // a link to a resource
)

// A ContentBlock is one decoded element of the content of a tool result or a
// sampling message. It is for showing content: the relay passes blocks on as raw JSON.
type ContentBlock struct {
	Kind     BlockKind
	Type     string // the "type" member, such as "image" or "resource"
	Text     string // of TextBlock
	Data     string // of MediaBlock and BlobBlock, in base64
	MIMEType string
	URI      string // of a link or an embedded resource
	Name     string // of a link
}

// DecodeContentBlock decodes one block of valid JSON. It never fails: a member
// that is missing or is not a string leaves its field empty.
func DecodeContentBlock(raw json.RawMessage) ContentBlock {
	fields := Fields(raw)
	block := ContentBlock{Type: fields.Text("type")}
	switch block.Type {
	case "text":
		block.Kind, block.Text = TextBlock, fields.Text("text")
	case "image", "audio":
		block.Kind, block.Data = MediaBlock, fields.Text("data")
		block.MIMEType = fields.Text("mimeType")
	case "resource_link":
		block.Kind, block.URI = LinkBlock, fields.Text("uri")
		block.Name, block.MIMEType = fields.Text("name"), fields.Text("mimeType")
	case "resource":
		resource := fields.Object("resource")
		block.URI, block.MIMEType = resource.Text("uri"), resource.Text("mimeType")
		if resource.Get("text") != nil {
			block.Kind, block.Text = TextBlock, resource.Text("text")
		} else {
			block.Kind, block.Data = BlobBlock, resource.Text("blob")
		}
	}
	return block
}

// Bytes decodes the block's data. The base64 may lack its padding, and may have line breaks.
func (b ContentBlock) Bytes() ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(b.Data, "=\r\n"))
}

// Size returns the length of the block's data in bytes, without decoding it.
func (b ContentBlock) Size() int {
	lineBreaks := strings.Count(b.Data, "\r") + strings.Count(b.Data, "\n")
	return base64.RawStdEncoding.DecodedLen(len(b.Data) - lineBreaks - strings.Count(b.Data, "="))
}
