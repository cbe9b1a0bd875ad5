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
	// modTimeSlack is how far a file's time may lag behind that of its last line.
	modTimeSlack = 2 * time.Second
)

// An Entry is one line of a log.
type Entry struct {
	Time time.Time `json:"time"`
	// Dropped, if not zero, makes this a note that so many lines found no room.
	Dropped int             `json:"dropped"`
	JSON    json.RawMessage `json:"-"` // the whole line
}

// A Reader reads what all processes have written to a log.
type Reader struct {
	dir     string
	offsets map[string]int64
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

// Last returns the newest n entries that wants accepts, the newest first. It
// looks at no more than maxBytes, from the ends of the files last written.
func Last(dir string, n int, maxBytes int64, wants func(Entry) bool) ([]Entry, error) {
	all, err := listFiles(dir)
	if err != nil {
		return nil, err
	}
	slices.Reverse(all) // file times are coarse, and names tell one process's order
	slices.SortStableFunc(all, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var last []Entry
	for _, info := range all {
		if maxBytes <= 0 || len(last) == n && n > 0 && info.ModTime().Add(modTimeSlack).Before(last[n-1].Time) {
			break
		}
		lines, err := readLines(filepath.Join(dir, info.Name()), max(0, info.Size()-maxBytes))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for found := 0; len(lines) > 0 && found < n; {
			start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
			if entry, ok := parse(lines[start:]); ok && wants(entry) {
				last, found = append(last, entry), found+1
			}
			lines, maxBytes = lines[:start], maxBytes-int64(len(lines)-start)
		}
		slices.SortStableFunc(last, func(a, b Entry) int { return b.Time.Compare(a.Time) })
		last = last[:min(n, len(last))]
	}
	return last, nil
}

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

// Follow gives new entries to each, until ctx ends or something fails.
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
