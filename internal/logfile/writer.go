// Package logfile keeps one log that many processes write. Each process has its own files in the
// log's folder, so none waits for another, and a reader merges the files by time. Each line is a
// JSON object whose first member is "time".
//
// Write with [NewWriter] and [Writer.Append]. Read with a [Reader], or with [Last].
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
	bufferBytes = 1 << 20 // the most bytes that may wait to be written
	// batchBytes is how many pending bytes cause an immediate flush. It is also how much a process
	// writes before it prunes old files again.
	batchBytes   = 64 << 10
	flushDelay   = 100 * time.Millisecond
	closeTimeout = 2 * time.Second
)

// A Writer appends one process's lines to a log. It is safe for concurrent use. It owns a goroutine
// that writes to the disk, which [Writer.Close] ends.
type Writer struct {
	files    fileSet // used only by the goroutine
	onError  func(error)
	wake     chan struct{} // signals that there are pending lines
	flushNow chan struct{} // signals that a whole batch is pending
	closing  chan struct{} // closed by Close
	done     chan struct{} // closed when the goroutine has ended

	mu      sync.Mutex // guards the fields below
	pending []byte
	dropped int
	closed  bool
}

// NewWriter returns a writer for the log in dir, which is created when the first line is written.
// The oldest files of all processes are removed to keep the folder within maxBytes. onError is
// called when a write fails, and not again until a write has succeeded.
func NewWriter(dir string, maxBytes int64, onError func(error)) *Writer {
	w := &Writer{
		files: fileSet{dir: dir, prefix: rand.Text()[:10], maxBytes: maxBytes}, onError: onError,
		wake: make(chan struct{}, 1), flushNow: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go w.run()
	return w
}

// Append adds a JSON object, which must be on one line, with the current time. It never waits for
// the disk. If the buffer is full, the line is dropped and counted in a later [Entry.Dropped].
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
	notify(w.wake)
	if len(w.pending) >= batchBytes {
		notify(w.flushNow)
	}
}

// appendLine appends object to b as one line, with "time" as its first member.
func appendLine(b, object []byte) []byte {
	b = append(time.Now().UTC().AppendFormat(append(b, linePrefix...), time.RFC3339Nano), '"')
	members := bytes.TrimPrefix(bytes.TrimSpace(object), []byte("{"))
	if len(members) > len("}") {
		b = append(b, ',')
	}
	return append(append(b, members...), '\n')
}

// notify signals on a channel that has a buffer of one, unless a signal is already waiting.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Close writes the pending lines, and waits at most closeTimeout for that. Later lines are ignored.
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

// run writes the pending lines in batches, until the writer is closed.
func (w *Writer) run() {
	defer close(w.done)
	var spare []byte // the previous batch's buffer, which is reused unless it grew large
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
		lines, closed = w.takePending(spare)
		if len(lines) > 0 {
			err := w.files.write(lines)
			if err != nil && !failing {
				w.onError(err)
			}
			failing = err != nil
		}
		spare = lines[:0]
		if cap(spare) > 4*batchBytes {
			spare = nil
		}
	}
	if w.files.bytesSincePrune > 0 {
		w.files.prune()
	}
}

// takePending returns the pending lines, followed by a count of any dropped ones, and makes spare
// the new buffer.
func (w *Writer) takePending(spare []byte) (lines []byte, closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines = w.pending
	if w.dropped > 0 {
		lines = appendLine(lines, fmt.Appendf(nil, `{"dropped":%d}`, w.dropped))
	}
	w.pending, w.dropped = spare, 0
	return lines, w.closed
}

// A fileSet is the series of files that one process writes. No file is kept open, so that any
// process can remove any of them and the space is really freed.
type fileSet struct {
	dir             string
	prefix          string // the random start of the names of the files
	maxBytes        int64
	serial          int   // the number of the current file
	size            int64 // the size of the current file; zero if the next write starts a new one
	bytesSincePrune int
}

// write appends whole lines, and starts a new file whenever the current one reaches a sixteenth of
// maxBytes.
func (f *fileSet) write(lines []byte) error {
	fileBytes := f.maxBytes / 16
	for len(lines) > 0 {
		if f.size >= fileBytes {
			f.size = 0
		}
		// Take what fits in the current file, rounded up to the end of a line.
		end := int(min(fileBytes-f.size, int64(len(lines)-1)))
		end += bytes.IndexByte(lines[end:], '\n') + 1
		isNew := f.size == 0
		if err := f.append(lines[:end]); err != nil {
			f.size = 0 // Start a new file, because this one was pruned or may end in half a line.
			if !isNew && errors.Is(err, fs.ErrNotExist) {
				continue
			}
			return err
		}
		f.size += int64(end)
		f.bytesSincePrune += end
		lines = lines[end:]
		if isNew || f.bytesSincePrune >= batchBytes {
			f.prune()
		}
	}
	return nil
}

// append writes lines to the current file, or to a new one if size is zero.
func (f *fileSet) append(lines []byte) error {
	flags := os.O_WRONLY | os.O_APPEND
	if f.size == 0 {
		if err := os.MkdirAll(f.dir, 0o700); err != nil {
			return err
		}
		f.serial++
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := os.OpenFile(filepath.Join(f.dir, fmt.Sprintf("%s-%08d%s", f.prefix, f.serial, extension)), flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// prune removes the oldest files of all processes, until the rest are within maxBytes and maxFiles.
func (f *fileSet) prune() {
	f.bytesSincePrune = 0
	all, _ := listFiles(f.dir) // If the folder can't be read, the next write reports it.
	// Modification times are coarse. Among equal times, this process's files count as the newest.
	own := func(info fs.FileInfo) int { return strings.Count(info.Name(), f.prefix) }
	slices.SortStableFunc(all, func(a, b fs.FileInfo) int { return cmp.Or(a.ModTime().Compare(b.ModTime()), own(a)-own(b)) })
	var total int64
	for i, info := range slices.Backward(all) {
		total += info.Size()
		if total > f.maxBytes || len(all)-i > maxFiles {
			_ = os.Remove(filepath.Join(f.dir, info.Name())) // Another process may have removed it already.
		}
	}
}

// listFiles returns the log's files sorted by name, which is the order in which each process wrote
// its own.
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
