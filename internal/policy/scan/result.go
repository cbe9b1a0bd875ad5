package scan

import "strings"

const (
	windowBytes  = 32 << 10 // A longer text of a result is scanned in windows of this size.
	overlapBytes = 2 << 10  // Each window repeats this much of the one before it.
	resultPlace  = "result" // The place of every finding in a result.
)

// jsonEscapes undoes the escapes that are common in JSON. Without it, nearly all of a document in a
// JSON string would be scanned twice: as it is, and again when [unescape] has decoded it.
var jsonEscapes = strings.NewReplacer(
	`\\`, `\`, `\"`, `"`, `\/`, "/", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\u003c`, "<", `\u003e`, ">", `\u0026`, "&",
)

// Result returns the first sign of an injected order in one text of a result. The finding is always
// high, and its place is "result".
//
// The text may have any length. The time is linear in it, and the extra memory is bounded.
func (s *Scanner) Result(text string) (Finding, bool) {
	st, ok := s.resultStates.Get().(*scanState)
	if !ok {
		st = newScanState(s.resultRuleSet())
		st.path = []pathStep{{resultPlace, -1}}
	}
	defer s.resultStates.Put(st)
	st.findings = nil
	isJSON := looksLikeJSON(text)
	for {
		window := text[:characterStart(text, windowBytes)]
		if isJSON && strings.Contains(window, `\`) {
			window = jsonEscapes.Replace(window)
		}
		st.scanString(window)
		if len(st.findings) > 0 {
			return st.findings[0], true
		}
		if len(text) <= windowBytes {
			return Finding{}, false
		}
		text = text[characterStart(text, windowBytes-overlapBytes):]
	}
}

// looksLikeJSON reports whether text is enclosed in braces or brackets.
func looksLikeJSON(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") || strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
}
