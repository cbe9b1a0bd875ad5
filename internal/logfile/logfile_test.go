package logfile

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func open(t *testing.T, dir string, maxBytes int64) *Writer {
	w := NewWriter(dir, maxBytes, func(err error) { t.Error(err) })
	t.Cleanup(w.Close)
	return w
}

func numbered(n, padding int) []byte {
	return fmt.Appendf(nil, `{"n":%d,"pad":%q}`, n, strings.Repeat("x", padding))
}

func numberOf(t *testing.T, e Entry) int {
	var line struct{ N int }
	if err := json.Unmarshal(e.JSON, &line); err != nil {
		t.Error(err)
	}
	return line.N
}

func read(t *testing.T, r *Reader) (numbers []int, dropped int) {
	t.Helper()
	entries, err := r.Read()
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		dropped += e.Dropped
		if e.Dropped == 0 {
			numbers = append(numbers, numberOf(t, e))
		}
	}
	return numbers, dropped
}

func wantNumbers(t *testing.T, r *Reader, want ...int) {
	t.Helper()
	if got, _ := read(t, r); !slices.Equal(got, want) {
		t.Errorf("got lines %v, want %v", got, want)
	}
}

func flush() {
	time.Sleep(flushDelay)
	synctest.Wait()
}

func TestWritersAreMergedByTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "logs")
		writers, r := []*Writer{open(t, dir, 1<<20), open(t, dir, 1<<20), open(t, dir, 1<<20)}, NewReader(dir)
		wantNumbers(t, r)
		for n := range 7 {
			writers[n%3].Append(numbered(n, 0))
			time.Sleep(time.Millisecond)
		}
		flush()
		wantNumbers(t, r, 0, 1, 2, 3, 4, 5, 6)
		writers[0].Append([]byte("{}"))
		writers[0].Close()
		writers[0].Append(numbered(8, 0))
		flush()
		wantNumbers(t, r, 0)
	})
}

func TestTheFolderStaysBoundedOverManyWriters(t *testing.T) {
	for name, c := range map[string]struct{ writers, lines int }{"few and chatty": {5, 400}, "many and brief": {maxFiles + 20, 1}} {
		t.Run(name, func(t *testing.T) {
			const maxBytes = 128 << 10
			dir, n := t.TempDir(), 0
			for range c.writers {
				w := open(t, dir, maxBytes)
				for range c.lines {
					n++
					w.Append(numbered(n, 200))
				}
				w.Close()
			}
			files, _ := listFiles(dir)
			var total int64
			for _, info := range files {
				total += info.Size()
			}
			if total > maxBytes || total < maxBytes/3 || len(files) > maxFiles {
				t.Errorf("%d bytes in %d files", total, len(files))
			}
			if numbers, _ := read(t, NewReader(dir)); !slices.Contains(numbers, n) || len(numbers) == n {
				t.Errorf("%d of %d lines are left; the newest must be one", len(numbers), n)
			}
		})
	}
}

func TestAWriterGoesOnWhenItsFileIsSweptAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "logs")
		w, r := open(t, dir, 1<<20), NewReader(dir)
		w.Append(numbered(1, 0))
		flush()
		wantNumbers(t, r, 1)
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		w.Append(numbered(2, 0))
		flush()
		wantNumbers(t, r, 2)
	})
}

func TestAStuckWriterDropsLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, stuck, failures := filepath.Join(t.TempDir(), "logs"), make(chan struct{}), 0
		if err := os.WriteFile(dir, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		w := NewWriter(dir, 16<<20, func(error) { failures++; <-stuck })
		w.Append(numbered(0, 0))
		flush()
		const lines = 3000
		for n := range lines {
			w.Append(numbered(n, 1000))
		}
		os.Remove(dir)
		close(stuck)
		w.Close()
		numbers, dropped := read(t, NewReader(dir))
		if dropped == 0 || len(numbers)+dropped != lines || !slices.IsSorted(numbers) || failures != 1 {
			t.Errorf("%d written, %d dropped, %d failures", len(numbers), dropped, failures)
		}
	})
}

func TestDamagedLinesAreSkippedAndUnfinishedOnesAwaited(t *testing.T) {
	dir := t.TempDir()
	r, text := NewReader(dir), "\x00\x00\nnull\n"+string(appendLine(nil, numbered(1, 0)))+string(appendLine(nil, numbered(2, 0)))
	for _, step := range []struct{ cut, want int }{{5, 1}, {0, 2}} {
		if err := os.WriteFile(filepath.Join(dir, "a"+extension), []byte(text[:len(text)-step.cut]), 0o600); err != nil {
			t.Fatal(err)
		}
		wantNumbers(t, r, step.want)
	}
}

func TestFollowMissesNothingAcrossFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		var got, want []int
		for n := range 300 {
			want = append(want, n)
		}
		go func() {
			w := open(t, dir, 32<<10)
			for _, n := range want {
				w.Append(numbered(n, 200))
				time.Sleep(10 * time.Millisecond)
			}
		}()
		err := NewReader(dir).Follow(ctx, func(e Entry) error {
			got = append(got, numberOf(t, e))
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
