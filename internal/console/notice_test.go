package console

import (
	"strings"
	"testing"
)

func TestANoticeIsShownOnceAndOnlyByItsRedirect(t *testing.T) {
	var s notices
	attach := func(text string) string {
		return strings.TrimPrefix(s.attach("tools?q=a", notice{Text: text}), "tools?q=a&notice=")
	}
	oldest, first, second := attach("oldest"), attach("first"), attach("second")
	for range maxNotices - 2 {
		attach("more")
	}
	for _, step := range []struct{ id, want string }{{"", ""}, {oldest, ""}, {second, "second"}, {first, "first"}, {first, ""}} {
		if got := s.take(step.id).Text; got != step.want {
			t.Errorf("the id %q gives the notice %q, want %q", step.id, got, step.want)
		}
	}
}
