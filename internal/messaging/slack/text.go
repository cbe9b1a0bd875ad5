package slack

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// escape hides the three characters of which Slack's mentions and links are made.
func escape(text string) string {
	text = strings.ReplaceAll(text, "&", "&amp;")
	return strings.ReplaceAll(strings.ReplaceAll(text, "<", "&lt;"), ">", "&gt;")
}

// unescape gives a received text as it was typed, as far as Slack keeps that.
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

// plainText writes out the mention or link between < and >.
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

// timeOf reads a message's id, which is its time as SECONDS.MICROSECONDS. Anything else gives zero.
func timeOf(ts string) time.Time {
	whole, fraction, _ := strings.Cut(ts, ".")
	seconds, err := strconv.ParseUint(whole, 10, 36)
	micros, fractionErr := strconv.ParseUint(fraction, 10, 32)
	if err != nil || fractionErr != nil || len(fraction) != 6 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), int64(micros)*1000)
}
