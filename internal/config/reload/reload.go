// Package reload reads the user's files again when they change, or on request,
// and decides whether what it finds is whole enough to be put in force.
//
// It polls contents. Unlike file system events, that works alike for a save by
// rename, a retargeted link, a folder that appears later and a network mount.
package reload

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

const (
	pollInterval = 250 * time.Millisecond
	// A half-written file can be valid YAML that has lost its exclude. So files
	// must stay as they are for a while, which is short if someone says they are done.
	settleTime        = time.Second
	requestSettleTime = 25 * time.Millisecond
	requestTimeout    = 5 * time.Second
	// openWriterTimeout is how long a quiet file that is still open for writing is left alone.
	openWriterTimeout = 30 * time.Second
)

// Options connect a watcher to what runs. Its functions are called one at a time.
type Options[T any] struct {
	Load     func() (*config.Config, error)
	Apply    func(*config.Config) (T, error)
	OnResult func(refusal error) // hears why the files are not in force, or nil if they are
}

// A Watcher keeps a running config in step with its files.
type Watcher[T any] struct {
	options  Options[T]
	requests chan chan result[T]
	stop     context.CancelFunc
	done     chan struct{}

	// The rest is the watching goroutine's own.
	running *config.Config
	applied fileStates // the files that running came from
	handled fileStates // the files as last applied or refused
}

type result[T any] struct {
	applied T
	err     error
}

var errStillChanging = errors.New("the config is still being written; it is applied once that ends")

// Watch watches the files that running came from, until it is closed.
func Watch[T any](running *config.Config, options Options[T]) *Watcher[T] {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher[T]{
		options: options, requests: make(chan chan result[T]), stop: stop, done: make(chan struct{}),
		running: running, applied: readStates(running.Files()),
	}
	// The files may have changed since they were read, so they start out unjudged.
	if w.applied.pipe() != "" {
		w.handled = w.applied
	}
	go w.run(ctx)
	return w
}

// Close waits for a reload that is under way.
func (w *Watcher[T]) Close() {
	w.stop()
	<-w.done
}

// Reload applies the files now, changed or not.
func (w *Watcher[T]) Reload(ctx context.Context) (applied T, err error) {
	reply := make(chan result[T], 1)
	select {
	case w.requests <- reply:
		o := <-reply
		return o.applied, o.err
	case <-w.done:
		return applied, errors.New("this Talaria is shutting down")
	case <-ctx.Done():
		return applied, context.Cause(ctx)
	}
}

func (w *Watcher[T]) run(ctx context.Context) {
	defer close(w.done)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	seen, since := w.applied, time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case reply := <-w.requests:
			reply <- w.reloadOnRequest(ctx)
		case <-ticker.C:
			now, quiet := readStates(w.running.Files()), time.Since(since)
			if !slices.Equal(now, seen) {
				seen, since = now, time.Now()
			} else if !slices.Equal(now, w.handled) && quiet >= settleTime && (quiet >= openWriterTimeout || !now.beingWritten()) {
				w.tryReload(now, false)
			}
		}
	}
}

func (w *Watcher[T]) reloadOnRequest(ctx context.Context) result[T] {
	for deadline := time.Now().Add(requestTimeout); time.Now().Before(deadline) && ctx.Err() == nil; {
		files := readStates(w.running.Files())
		if time.Sleep(requestSettleTime); !files.beingWritten() {
			if o := w.tryReload(files, true); !errors.Is(o.err, errStillChanging) {
				return o
			}
		}
	}
	if ctx.Err() == nil {
		w.handled = nil
		w.options.OnResult(errStillChanging)
	}
	return result[T]{err: errStillChanging}
}

// tryReload applies or refuses the files, unless they no longer match the stamps.
func (w *Watcher[T]) tryReload(files fileStates, asked bool) (o result[T]) {
	var next *config.Config
	if o.err = w.checkForAccident(files, asked); o.err == nil {
		next, o.err = w.options.Load()
	}
	if !slices.Equal(files, readStates(w.running.Files())) {
		return result[T]{err: errStillChanging}
	}
	if o.err == nil && (asked || !reflect.DeepEqual(next, w.running)) {
		o.applied, o.err = w.options.Apply(next)
	}
	if w.handled = files; o.err == nil {
		w.running, w.applied = next, files
	}
	w.options.OnResult(o.err)
	return o
}

// checkForAccident finds what would load without complaint, and yet is most likely an accident.
func (w *Watcher[T]) checkForAccident(files fileStates, asked bool) error {
	refuse := func(path, message, hint string) error {
		return config.Problem{Severity: config.Error, File: path, Message: message, Hint: hint}
	}
	if path := files.pipe(); path != "" {
		return refuse(path, "is a pipe, which can't be read again", "restart Talaria to change the config")
	}
	for i, now := range files {
		switch was := w.applied[i]; {
		case now.missing && (!was.missing || now.path == w.running.Path && w.running.Found):
			return refuse(now.path, "has vanished", "put it back; to do without it, leave an empty file there and run talaria reload")
		case now.empty && !was.empty && !was.missing && !asked:
			return refuse(now.path, "has become empty", "if that is meant, run talaria reload")
		}
	}
	return nil
}
