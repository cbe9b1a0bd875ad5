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

// text makes others' words fit to show: no secret, and nothing invisible. The templates escape them.
func (c *Console) text(s string) string { return redact.Printable(c.Redactor.String(s)) }

// line is text on one line of bounded length.
func (c *Console) line(maxRunes int, s string) string {
	return redact.OneLine(c.Redactor.String(s), maxRunes)
}

// maxIndentedDepth keeps indentation from multiplying what a peer sends.
const maxIndentedDepth = 16

func (c *Console) jsonText(raw json.RawMessage) string {
	if wire.Depth(raw) <= maxIndentedDepth {
		raw = wire.Indent(raw)
	}
	return strings.TrimSpace(redact.PrintableJSON(c.mask(raw)))
}

// mask covers keys and numbers as well as strings, so the result is only for reading.
func (c *Console) mask(raw json.RawMessage) []byte {
	return []byte(c.Redactor.String(string(c.Redactor.JSON(raw))))
}

func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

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
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}
