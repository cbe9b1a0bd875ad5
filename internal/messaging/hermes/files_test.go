package hermes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func homeWith(t *testing.T, name, content string) Home {
	t.Helper()
	path := filepath.Join(t.TempDir(), "home", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Home(strings.TrimSuffix(path, filepath.FromSlash(name)))
}

func TestAnOlderHermesListsItsSessionsInJSON(t *testing.T) {
	got, err := Home("testdata").Conversations(t.Context(), Filter{})
	want := Conversation{
		Key: "agent:main:telegram:dm:42", SessionID: "s1", Platform: "telegram", ChatType: "dm", ChatID: "42", DisplayName: "Zoë", ChatName: "Zoë", UserName: "zoe",
		Created: time.Date(2026, 3, 1, 9, 30, 0, 0, time.Local), Updated: time.Date(2026, 3, 2, 10, 0, 0, 250e6, time.Local),
		InputTokens: 1200, OutputTokens: 34, TotalTokens: 1234,
	}
	if err != nil || !slices.Equal(got, []Conversation{want}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadSessionDoesNotHideTheOthers(t *testing.T) {
	h := homeWith(t, "sessions/sessions.json", `{"bad": {"updated_at": "01/02/2026"}, "good": {"input_tokens": 12.0, "output_tokens": "3", "updated_at": "2026-01-02 03:04:05+01:00"}}`)
	got, err := h.Conversations(t.Context(), Filter{})
	if len(got) != 1 || got[0].InputTokens+got[0].OutputTokens != 15 || !got[0].Updated.Equal(time.Date(2026, 1, 2, 2, 4, 5, 0, time.UTC)) || !strings.Contains(fmt.Sprint(err), `"bad"`) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTheDirectoryComesWithAliases(t *testing.T) {
	got, err := Home("testdata").Channels()
	want := []Channel{
		{Platform: "discord", ID: "900719925474099301", Name: "café", Type: "channel", Guild: "Home"},
		{Platform: "telegram", ID: "-100500:7", Name: "Ops / topic 7", Type: "group"},
		{Platform: "telegram", ID: "-100500:7", Alias: "Büro"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFileMayHaveAByteOrderMarkAndNumbersForIDs(t *testing.T) {
	got, err := homeWith(t, "channel_directory.json", "\uFEFF"+`{"platforms": {"discord": [{"id": 900719925474099301, "name": null}]}}`+"\r\n").Channels()
	if err != nil || !slices.Equal(got, []Channel{{Platform: "discord", ID: "900719925474099301"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABrokenFileIsReportedWithItsLine(t *testing.T) {
	_, err := homeWith(t, "channel_aliases.json", "{\n\"telegram\": {\"1\": \"a\",}\n}").Channels()
	if !strings.Contains(fmt.Sprint(err), "channel_aliases.json:2 is not JSON") {
		t.Errorf("got %v", err)
	}
}
