package logfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	followInterval = 200 * time.Millisecond
	// modTimeSlack is how far a file's modification time may lag behind the time of its last line.
	modTimeSlack = 2 * time.Second
)

// An Entry is one line of a log.
type Entry struct {
	Time time.Time `json:"time"`
	// Dropped is zero for an ordinary entry. Otherwise the entry only records that this many lines
	// were dropped because the buffer was full.
	Dropped int             `json:"dropped"`
	JSON    json.RawMessage `json:"-"` // the whole line
}

// A Reader reads what all processes have written to a log. It is not safe for concurrent use.
type Reader struct {
	dir     string
	offsets map[string]int64 // how much of each file has been read, by file name
}

// NewReader reads the log in dir, which need not exist yet.
func NewReader(dir string) *Reader { return &Reader{dir: dir} }

// Read returns the entries that it has not returned before, the oldest first.
// It skips damaged lines, and leaves an unfinished one for later.
func (r *Reader) Read() ([]Entry, error) {
	all, err := listFiles(r.dir)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	offsets := make(map[string]int64, len(all))
	for _, info := range all {
		offset := r.offsets[info.Name()]
		if info.Size() > offset {
			lines, err := readLines(filepath.Join(r.dir, info.Name()), offset)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			for line := range bytes.Lines(lines) {
				if entry, ok := parse(line); ok {
					entries = append(entries, entry)
				}
			}
			offset += int64(len(lines))
		}
		offsets[info.Name()] = offset
	}
	r.offsets = offsets
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries, nil
}

func parse(line []byte) (Entry, bool) {
	entry := Entry{JSON: bytes.TrimSpace(line)}
	ok := bytes.HasPrefix(line, []byte(linePrefix)) && json.Unmarshal(line, &entry) == nil
	return entry, ok
}

// Last returns the newest n entries that wants accepts, newest first. It reads at most maxBytes in
// total, backwards from the ends of the most recently written files. complete is false if that limit
// kept it from reading entries that it might have returned.
func Last(dir string, n int, maxBytes int64, wants func(Entry) bool) (last []Entry, complete bool, err error) {
	all, err := listFiles(dir)
	if err != nil {
		return nil, false, err
	}
	// Sort the newest file first. Modification times are coarse, so ties are broken by name, which
	// gives the order in which one process wrote its files.
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	complete = true
	for _, info := range all {
		// Once there are n entries, a file that is older than all of them can't add any.
		tooOld := n > 0 && len(last) == n && info.ModTime().Add(modTimeSlack).Before(last[n-1].Time)
		if tooOld {
			break
		}
		if maxBytes <= 0 {
			return last, false, nil
		}
		isCut := info.Size() > maxBytes
		lines, err := readLines(filepath.Join(dir, info.Name()), max(0, info.Size()-maxBytes))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, false, err
		}
		for found := 0; len(lines) > 0 && found < n; {
			start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
			if entry, ok := parse(lines[start:]); ok && wants(entry) {
				last = append(last, entry)
				found++
			}
			maxBytes -= int64(len(lines) - start)
			lines = lines[:start]
		}
		complete = complete && (!isCut || len(lines) > 0)
		slices.SortStableFunc(last, func(a, b Entry) int { return b.Time.Compare(a.Time) })
		last = last[:min(n, len(last))]
	}
	return last, complete, nil
}

// readLines returns the file's content from offset to the end of its last complete line.
func readLines(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	return data[:bytes.LastIndexByte(data, '\n')+1], err
}

// Follow polls the log and calls each for every new entry. It returns nil when ctx ends, or the
// first error.
func (r *Reader) Follow(ctx context.Context, each func(Entry) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
		entries, err := r.Read()
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := each(entry); err != nil {
				return err
			}
		}
	}
}
