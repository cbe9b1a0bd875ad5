// Package logfile keeps one log that many processes write. Each has files of
// its own in the log's folder, so none waits for another, and a reader merges
// them by time. A line is a JSON object whose first member is "time".
package logfile

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	extension  = ".jsonl"
	linePrefix = `{"time":"`

	maxFiles    = 256
	bufferBytes = 1 << 20 // of lines that wait for the disk
	// batchBytes is how much a process may write before it makes room again.
	batchBytes   = 64 << 10
	flushDelay   = 100 * time.Millisecond
	closeTimeout = 2 * time.Second
)

// A Writer is one process's part of a log. It is safe for concurrent use.
type Writer struct {
	files    fileSet // the flushing goroutine's own
	onError  func(error)
	wake     chan struct{}
	flushNow chan struct{}
	closing  chan struct{}
	done     chan struct{}

	mu      sync.Mutex // guards what follows
	pending []byte
	dropped int
	closed  bool
}

// NewWriter writes to the log in dir, which it makes when there is a first
// line. Files of all processes, the oldest first, are removed to keep the folder
// to maxBytes. The first of each run of failed writes goes to failed.
func NewWriter(dir string, maxBytes int64, failed func(error)) *Writer {
	w := &Writer{
		files: fileSet{dir: dir, prefix: rand.Text()[:10], maxBytes: maxBytes}, onError: failed,
		wake: make(chan struct{}, 1), flushNow: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go w.run()
	return w
}

// Append adds a JSON object, which must be on one line, and gives it the time.
// It never waits for the disk: what finds no room is counted in a later
// [Entry.Dropped].
func (w *Writer) Append(object []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.closed:
		return
	case len(w.pending)+len(object) > bufferBytes:
		w.dropped++
	default:
		w.pending = appendLine(w.pending, object)
	}
	if notify(w.wake); len(w.pending) >= batchBytes {
		notify(w.flushNow)
	}
}

func appendLine(b, object []byte) []byte {
	b = append(time.Now().UTC().AppendFormat(append(b, linePrefix...), time.RFC3339Nano), '"')
	members := bytes.TrimPrefix(bytes.TrimSpace(object), []byte("{"))
	if len(members) > len("}") {
		b = append(b, ',')
	}
	return append(append(b, members...), '\n')
}

func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Close writes what waits, unless the disk hangs. Later lines are ignored.
func (w *Writer) Close() {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		close(w.closing)
	}
	w.mu.Unlock()
	select {
	case <-w.done:
	case <-time.After(closeTimeout):
	}
}

func (w *Writer) run() {
	defer close(w.done)
	var spare []byte
	for failing, closed := false, false; !closed; {
		select {
		case <-w.wake:
		case <-w.closing:
		}
		select {
		case <-time.After(flushDelay):
		case <-w.flushNow:
		case <-w.closing:
		}
		var lines []byte
		if lines, closed = w.takePending(spare); len(lines) > 0 {
			err := w.files.write(lines)
			if err != nil && !failing {
				w.onError(err)
			}
			failing = err != nil
		}
		if spare = lines[:0]; cap(spare) > 4*batchBytes {
			spare = nil
		}
	}
	if w.files.bytesSincePrune > 0 {
		w.files.prune()
	}
}

func (w *Writer) takePending(spare []byte) (lines []byte, closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if lines = w.pending; w.dropped > 0 {
		lines = appendLine(lines, fmt.Appendf(nil, `{"dropped":%d}`, w.dropped))
	}
	w.pending, w.dropped = spare, 0
	return lines, w.closed
}

// fileSet are one process's files. None is held open, so that any process can
// remove any of them and truly free the space.
type fileSet struct {
	dir, prefix     string
	maxBytes        int64
	serial          int
	size            int64 // of the current file; zero if a new one is due
	bytesSincePrune int
}

func (f *fileSet) write(lines []byte) error {
	fileBytes := f.maxBytes / 16
	for len(lines) > 0 {
		if f.size >= fileBytes {
			f.size = 0
		}
		end := int(min(fileBytes-f.size, int64(len(lines)-1)))
		end += bytes.IndexByte(lines[end:], '\n') + 1
		isNew := f.size == 0
		if err := f.append(lines[:end]); err != nil {
			f.size = 0 // it was swept away, or may end in half a line
			if !isNew && errors.Is(err, fs.ErrNotExist) {
				continue
			}
			return err
		}
		f.size, f.bytesSincePrune, lines = f.size+int64(end), f.bytesSincePrune+end, lines[end:]
		if isNew || f.bytesSincePrune >= batchBytes {
			f.prune()
		}
	}
	return nil
}

func (f *fileSet) append(lines []byte) error {
	flags := os.O_WRONLY | os.O_APPEND
	if f.size == 0 {
		if err := os.MkdirAll(f.dir, 0o700); err != nil {
			return err
		}
		f.serial, flags = f.serial+1, flags|os.O_CREATE|os.O_EXCL
	}
	file, err := os.OpenFile(filepath.Join(f.dir, fmt.Sprintf("%s-%08d%s", f.prefix, f.serial, extension)), flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// prune keeps the newest files that fit.
func (f *fileSet) prune() {
	f.bytesSincePrune = 0
	all, _ := listFiles(f.dir) // the next write reports a folder that is out of reach
	// File times are coarse. Among equals, what was just written is the newest.
	own := func(info fs.FileInfo) int { return strings.Count(info.Name(), f.prefix) }
	slices.SortStableFunc(all, func(a, b fs.FileInfo) int { return cmp.Or(a.ModTime().Compare(b.ModTime()), own(a)-own(b)) })
	var total int64
	for i, info := range slices.Backward(all) {
		if total += info.Size(); total > f.maxBytes || len(all)-i > maxFiles {
			_ = os.Remove(filepath.Join(f.dir, info.Name())) // another process may have been first
		}
	}
}

// listFiles returns the log's files by name, which is each process's order of writing.
func listFiles(dir string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var all []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && filepath.Ext(entry.Name()) == extension {
			all = append(all, info)
		}
	}
	return all, err
}
