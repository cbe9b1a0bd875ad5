package console

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// text prepares untrusted text for display: it redacts secrets and escapes invisible characters.
// HTML escaping is left to the templates.
func (c *Console) text(s string) string { return redact.Printable(c.Redactor.String(s)) }

// line is like [Console.text], but returns one line of at most maxRunes, or of any length if
// maxRunes is 0.
func (c *Console) line(maxRunes int, s string) string {
	return redact.OneLine(c.Redactor.String(s), maxRunes)
}

// maxIndentedDepth is the deepest JSON that is indented. Indenting deeper JSON would let a peer
// multiply the size of a page.
const maxIndentedDepth = 16

// jsonText formats JSON for display, with secrets redacted and invisible characters escaped.
func (c *Console) jsonText(raw json.RawMessage) string {
	if wire.Depth(raw) <= maxIndentedDepth {
		raw = wire.Indent(raw)
	}
	return strings.TrimSpace(redact.PrintableJSON(c.mask(raw)))
}

// mask redacts secrets in keys and numbers as well as in strings, so the result may not be valid
// JSON.
func (c *Console) mask(raw json.RawMessage) []byte {
	return []byte(c.Redactor.String(string(c.Redactor.JSON(raw))))
}

// number formats n with commas between thousands.
func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// count formats a quantity such as "1 tool" or "1,200 tools".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func size(bytes int) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

func milliseconds(ms float64) string {
	switch {
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.1f s", ms/1000)
}

func formatDuration(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}
