package results

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// guardStrings removes the secrets from every string and key of an answer, and scans what is left. It does
// not rely on the answer's shape, since a client may show any part of it to a model. A string with an
// injected order is replaced by what flagged returns for it. If flagged is nil, the first order ends the scan.
func (c *check) guardStrings(answer wire.Object, flagged func(text string) string) wire.Object {
	if !c.settings.Redact && c.settings.Scan == "" {
		return answer
	}
	answer = slices.Clone(answer)
	for i, m := range answer {
		if m.Name == "requestState" {
			continue // The gateway seals it, and the server must get it back unchanged.
		}
		answer[i].Value = wire.MapStrings(m.Value, func(s wire.String) json.RawMessage {
			if m.Name == "taskId" || wire.HasText(s.Key, "taskId") && (m.Name == "task" || m.Name == "_meta") || m.Name != "structuredContent" && isBinary(s) {
				return nil
			}
			original, _ := wire.Text(s.Quoted)
			if text := c.guardText(original, flagged); text != original {
				return wire.Quote(text)
			}
			return nil
		})
	}
	return answer
}

func (c *check) guardText(text string, flagged func(text string) string) string {
	if c.settings.Redact {
		if redacted := c.redactor.Known(text); redacted != text {
			text = redacted
			c.note(registry.ResultRedacted)
		}
	}
	if c.settings.Scan == "" || c.finding != nil && flagged == nil {
		return text
	}
	finding, found := c.scanner.Result(text)
	if !found {
		return text
	}
	c.finding = &finding
	c.note(registry.ResultFlagged)
	if flagged == nil {
		return text
	}
	return flagged(text)
}

// isBinary reports whether a string is the base64 data of an image, a sound or a file, which a mask would damage.
func isBinary(s wire.String) bool {
	const alphabet = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\"`
	return (wire.HasText(s.Key, "data") || wire.HasText(s.Key, "blob")) && len(bytes.TrimLeft(s.Quoted, alphabet)) == 0
}
