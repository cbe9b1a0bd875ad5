package scan

const (
	windowBytes  = 32 << 10 // A longer text of a result is scanned in windows of this size.
	overlapBytes = 2 << 10  // Each window repeats this much of the one before it.
	resultPlace  = "result" // The place of every finding in a result.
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
	for {
		window := truncate(text, windowBytes)
		st.scanString(window)
		if len(st.findings) > 0 {
			return st.findings[0], true
		}
		if len(text) <= windowBytes {
			return Finding{}, false
		}
		text = text[windowBytes-overlapBytes:]
	}
}
