package approval

import (
	"slices"
	"strings"
	"testing"
)

func TestANotificationsTextIsNeverCode(t *testing.T) {
	const body = `x" & (do shell script "id") <b>\074`
	desktop := func(name string) string { return map[string]string{"DISPLAY": ":0"}[name] }
	words, _ := notifyCommand("linux", desktop, body)
	if got, want := words[len(words)-1], `x&#34; &amp; (do shell script &#34;id&#34;) &lt;b&gt;\\074`; got != want {
		t.Errorf("notify-send gets %s, want %s", got, want)
	}
	words, _ = notifyCommand("darwin", desktop, body)
	if words[len(words)-1] != body || strings.Count(strings.Join(words, " "), body) != 1 {
		t.Errorf("osascript gets %q, want the text only as its last argument", words)
	}
	words, variables := notifyCommand("windows", desktop, body)
	if strings.Contains(strings.Join(words, " "), body) || !slices.Contains(variables, "TALARIA_BODY="+body) {
		t.Errorf("PowerShell gets %q and %q, want the text only in a variable", words, variables)
	}
}

func TestThereIsNoNotificationWithoutADesktop(t *testing.T) {
	for goos, variables := range map[string]map[string]string{"linux": nil, "darwin": {"SSH_TTY": "/dev/ttys000"}} {
		if words, _ := notifyCommand(goos, func(name string) string { return variables[name] }, "text"); words != nil {
			t.Errorf("%s with %v runs %q", goos, variables, words)
		}
	}
}
