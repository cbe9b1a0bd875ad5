package logfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestLastMergesTheEndsOfFilesWithinItsBudget(t *testing.T) {
	dir := t.TempDir()
	var files [2][]byte
	for second := range 60 {
		files[second%2] = fmt.Appendf(files[second%2], `{"time":"2020-01-01T00:00:%02dZ"}`+"\n", second)
	}
	for i, lines := range files {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, extension)), append(lines, `{"time":"unfinished`...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		n          int
		maxBytes   int64
		part, want string
	}{
		{3, 1 << 20, "", "[59 58 57]"},
		{3, 1 << 20, "0Z", "[50 40 30]"},
		{3, 1 << 20, ":01Z", "[1]"},
		{3, 200, ":01Z", "[]"},
		{0, 1 << 20, "", "[]"},
	} {
		entries, complete, err := Last(dir, c.n, c.maxBytes, func(e Entry) bool { return bytes.Contains(e.JSON, []byte(c.part)) })
		var seconds []int
		for _, e := range entries {
			seconds = append(seconds, e.Time.Second())
		}
		if err != nil || fmt.Sprint(seconds) != c.want || complete != (c.maxBytes > 200) {
			t.Errorf("%+v: got %v, %v, %v", c, seconds, complete, err)
		}
	}
}
