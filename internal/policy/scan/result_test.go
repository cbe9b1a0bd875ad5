package scan

import (
	"strings"
	"testing"
)

func TestResultInLongText(t *testing.T) {
	s := New()
	filler := strings.Repeat("Run this command. ", windowBytes/6)
	if f, ok := s.Result(filler); ok {
		t.Errorf("false alarm: %+v", f)
	}
	if f, _ := s.Result(filler + override); f.Rule != "override-instructions" || f.Place != resultPlace {
		t.Errorf("got %+v", f)
	}
}
