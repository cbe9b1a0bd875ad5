package config

import "strings"

// Guard holds the modes of the scan, which finds definitions that look hostile, and of the pins,
// which find definitions that have changed.
type Guard struct {
	Scan ScanMode
	Pin  PinMode
}

// ScanMode is the value of the scan key.
type ScanMode string

// The scan modes.
const (
	ScanBlock ScanMode = "block"
	ScanWarn  ScanMode = "warn"
	ScanOff   ScanMode = "off"
)

// PinMode is the value of the pin key.
type PinMode string

// The pin modes.
const (
	PinWarn PinMode = "warn"
	PinHold PinMode = "hold"
	PinOff  PinMode = "off"
)

// Activity is the talaria.activity block.
type Activity struct {
	Enabled   bool // whether calls are recorded
	Arguments bool // whether their arguments are recorded too
	Reasons   bool // whether the reason is recorded for a call that was not ok
}

func (s *sectionReader) readGuard(guard *Guard, keys map[string]field) {
	guard.Scan = ScanMode(s.mode(keys["scan"], "block warn off", string(guard.Scan)))
	guard.Pin = PinMode(s.mode(keys["pin"], "warn hold off", string(guard.Pin)))
}

// mode reads one of the space-separated words. Any false value means "off", because a YAML 1.1
// program that saves the file turns an unquoted off into false.
func (s *sectionReader) mode(f field, words, fallback string) string {
	want := "one of " + strings.ReplaceAll(words, " ", ", ")
	word, ok := s.word(f, Error, want)
	switch on, isBool := ParseBool(word); {
	case !ok:
	case inWordList(word, words):
		return word
	case isBool && !on:
		return "off"
	default:
		s.reportInvalid(Error, f, want)
	}
	return fallback
}

func (s *sectionReader) readApprovals(srv *Server, keys map[string]field) {
	srv.Approve = s.filter(keys["approve"])
	trust, ok := s.word(keys["trust"], Error, "full or untrusted")
	// As in Hermes, an unknown word means untrusted.
	srv.Untrusted = ok && trust != "full"
	if srv.Untrusted && trust != "untrusted" {
		s.report(Warning, keys["trust"].line, "trust must be full or untrusted", "it is taken as untrusted")
	}
}

// readActivity reads talaria.activity, which is a block or a boolean.
func (s *sectionReader) readActivity(f field) {
	activity := &s.cfg.Activity
	if f.kind == scalar {
		activity.Enabled = s.boolean(f, Warning, true)
		return
	}
	keys := s.block(f, Warning, "enabled arguments reasons")
	activity.Enabled = s.boolean(keys["enabled"], Warning, true)
	activity.Arguments = s.boolean(keys["arguments"], Warning, false)
	// A value that can't be read was probably meant to turn the reasons off.
	activity.Reasons = s.boolean(keys["reasons"], Warning, keys["reasons"].kind == null)
}
