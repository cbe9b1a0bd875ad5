package slack

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// escape escapes &, < and >, so that Slack finds no mention or link markup in text.
func escape(text string) string {
	text = strings.ReplaceAll(text, "&", "&amp;")
	return strings.ReplaceAll(strings.ReplaceAll(text, "<", "&lt;"), ">", "&gt;")
}

// unescape converts a received text back to what was typed, as far as Slack preserves that.
func unescape(text string) string {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "<")
		inner, after, closed := strings.Cut(rest, ">")
		if !closed {
			break
		}
		out.WriteString(before)
		out.WriteString(plainText(inner))
		text = after
	}
	text = strings.ReplaceAll(strings.ReplaceAll(out.String()+text, "&lt;", "<"), "&gt;", ">")
	return strings.ReplaceAll(text, "&amp;", "&")
}

// plainText returns the readable form of a mention or link, given the markup between its < and >.
func plainText(inner string) string {
	target, label, _ := strings.Cut(inner, "|")
	switch {
	case strings.HasPrefix(target, "@"), strings.HasPrefix(target, "#"):
		return target[:1] + cmp.Or(label, target[1:])
	case strings.HasPrefix(target, "!"):
		return cmp.Or(label, "@"+target[1:])
	case label == "":
		return target
	case target == label, target == "http://"+label, target == "mailto:"+label, target == "tel:"+label:
		return label
	}
	return label + " (" + target + ")"
}

// timeOf parses a message's id, which is its time in the form SECONDS.MICROSECONDS. It returns the
// zero time for anything else.
func timeOf(ts string) time.Time {
	whole, fraction, _ := strings.Cut(ts, ".")
	seconds, err := strconv.ParseUint(whole, 10, 36)
	micros, fractionErr := strconv.ParseUint(fraction, 10, 32)
	if err != nil || fractionErr != nil || len(fraction) != 6 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), int64(micros)*1000)
}
