package script

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// maxMediaBlocks limits the images and audio blocks of one result.
	maxMediaBlocks = 32
	// maxListedCalls limits the calls that a failed script's result lists one by one.
	maxListedCalls = 30
)

// An output collects what a script logs and returns, and makes its result from that.
type output struct {
	limits     config.ScriptLimits
	logged     strings.Builder // at most one byte more than the limit
	value      string
	returned   bool
	media      []json.RawMessage
	mediaBytes int
}

func (o *output) log(line string) {
	line += "\n"
	room := o.limits.OutputBytes + 1 - o.logged.Len()
	o.logged.WriteString(line[:min(len(line), room)])
}

// addMedia adds an image or audio block. It checks the block, because a client would refuse the whole result.
func (o *output) addMedia(m message) error {
	o.mediaBytes += len(m.Text) + len(m.MIMEType)
	switch {
	case o.mediaBytes > o.limits.MediaBytes:
		return fmt.Errorf("it returned more than %d bytes of images and audio (talaria.limits.script_media_bytes)", o.limits.MediaBytes)
	case len(o.media) == maxMediaBlocks:
		return fmt.Errorf("it returned more than %d images and audio blocks", maxMediaBlocks)
	}
	data, err := wire.ContentBlock{Data: m.Text}.Bytes()
	if err != nil || m.Name != "image" && m.Name != "audio" {
		return fmt.Errorf("the data of its %.20s block is not base64", m.Name)
	}
	block := wire.Object{}.WithText("type", m.Name).WithText("data", base64.StdEncoding.EncodeToString(data)).WithText("mimeType", m.MIMEType)
	o.media = append(o.media, block.JSON())
	return nil
}

// result returns the result of tool_script. failure says why the script failed, and is "" if it did not.
func (o *output) result(failure string, calls []*toolCall) json.RawMessage {
	texts := warnings(calls)
	if failure != "" {
		o.value, o.media = "", nil
		texts = append(texts, failure+"\n"+listCalls(calls))
	}
	// The returned value is the answer, so the log gets only the room that it leaves.
	limit := o.limits.OutputBytes
	value := firstBytes(o.value, limit)
	logged := firstBytes(o.logged.String(), limit-len(value))
	texts = append(texts, strings.TrimSuffix(logged, "\n"), value)
	if len(o.value)+o.logged.Len() > limit {
		texts = append(texts, fmt.Sprintf("[The output was cut after %d bytes (talaria.limits.script_output_bytes). The script's calls have run.]", limit))
	}

	var blocks []json.RawMessage
	for _, text := range texts {
		if text != "" {
			blocks = append(blocks, wire.TextContent(text))
		}
	}
	if blocks == nil {
		blocks = append(blocks, wire.TextContent("The script returned nothing."))
	}
	result := wire.Object{}.With("content", wire.Array(append(blocks, o.media...)...))
	if failure != "" {
		result = result.With("isError", json.RawMessage("true"))
	}
	return result.JSON()
}

// firstBytes returns as many whole characters of a text as fit into limit bytes.
func firstBytes(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// warnings returns each different warning of the result guards. The script may have passed on the text that
// caused one, and it can't remove them.
func warnings(calls []*toolCall) []string {
	var texts []string
	for _, t := range calls {
		if t.warning != "" && !slices.Contains(texts, t.warning) {
			texts = append(texts, t.warning)
		}
	}
	return texts
}

// listCalls tells the model which calls of a failed script reached their tools, so that it does not repeat them.
func listCalls(calls []*toolCall) string {
	var lines []string
	further := map[string]int{}
	for _, t := range calls {
		switch {
		case t.outcome == notSent:
		case len(lines) < maxListedCalls:
			line := fmt.Sprintf("%d. %s(%s): %s", t.id, t.name, t.arguments, t.outcome)
			if t.failure != "" {
				line += " (" + t.failure + ")"
			}
			lines = append(lines, line)
		default:
			further[fmt.Sprintf("%s: %s", t.name, t.outcome)]++
		}
	}
	if lines == nil {
		return "None of its calls ran."
	}
	for _, group := range slices.Sorted(maps.Keys(further)) {
		lines = append(lines, fmt.Sprintf("%d more of %s", further[group], group))
	}
	return "These calls had already been made, and were not undone. Running the script again would repeat them:\n" + strings.Join(lines, "\n")
}
