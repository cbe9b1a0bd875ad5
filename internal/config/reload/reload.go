// Package reload reads the user's files again when they change, or on request, and decides whether
// they are complete enough to apply. [Watch] starts a [Watcher], and [Watcher.Reload] makes a
// request.
//
// It polls the files' contents. Unlike file system events, polling works the same for a save by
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
	// settleTime is how long changed files must stay unchanged before they are applied. A
	// half-written file can be valid YAML that lacks its exclude.
	settleTime = time.Second
	// requestSettleTime replaces settleTime for a request, which implies that the writer has
	// finished.
	requestSettleTime = 25 * time.Millisecond
	// requestTimeout is how long a request waits for the files to stop changing.
	requestTimeout = 5 * time.Second
	// openWriterTimeout is how long an unchanged file that is still open for writing is left
	// unapplied.
	openWriterTimeout = 30 * time.Second
)

// Options connects a watcher to the running program. The functions are called one at a time, on the
// watcher's goroutine. T is what Apply reports to the caller of [Watcher.Reload].
type Options[T any] struct {
	// Load reads the files.
	Load func() (*config.Config, error)
	// Apply makes a new config the running one.
	Apply func(*config.Config) (T, error)
	// Always has Apply called for every change to the files, even if Load gives an equal config.
	Always bool
	// OnResult is called after each attempt, with the reason why the files were not applied, or
	// nil.
	OnResult func(refusal error)
}

// A Watcher applies changes to the files of a running config. Its methods are safe for concurrent
// use. It owns one goroutine, which [Watcher.Close] ends.
type Watcher[T any] struct {
	options  Options[T]
	requests chan chan result[T]
	stop     context.CancelFunc
	done     chan struct{}

	// Only the watcher's goroutine uses the fields below.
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
	// The files may have changed since running was loaded, so handled starts out empty, which makes
	// the watcher load them once. A pipe is the exception, because it can't be read again.
	if w.applied.pipe() != "" {
		w.handled = w.applied
	}
	go w.run(ctx)
	return w
}

// Close stops the watcher, and waits for a reload that is in progress.
func (w *Watcher[T]) Close() {
	w.stop()
	<-w.done
}

// Reload applies the files now, even if they have not changed, and returns the result of
// [Options.Apply].
func (w *Watcher[T]) Reload(ctx context.Context) (applied T, err error) {
	reply := make(chan result[T], 1)
	select {
	case w.requests <- reply:
		res := <-reply
		return res.applied, res.err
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
	seen := w.applied
	since := time.Now() // when the files were first in the state seen
	for {
		select {
		case <-ctx.Done():
			return
		case reply := <-w.requests:
			reply <- w.reloadOnRequest(ctx)
		case <-ticker.C:
			now := readStates(w.running.Files())
			quiet := time.Since(since)
			if !slices.Equal(now, seen) {
				seen, since = now, time.Now()
			} else if !slices.Equal(now, w.handled) && quiet >= settleTime && (quiet >= openWriterTimeout || !now.beingWritten()) {
				w.tryReload(now, false)
			}
		}
	}
}

// reloadOnRequest applies the files as soon as they stop changing, and fails after requestTimeout.
func (w *Watcher[T]) reloadOnRequest(ctx context.Context) result[T] {
	for deadline := time.Now().Add(requestTimeout); time.Now().Before(deadline) && ctx.Err() == nil; {
		files := readStates(w.running.Files())
		time.Sleep(requestSettleTime)
		if !files.beingWritten() {
			if res := w.tryReload(files, true); !errors.Is(res.err, errStillChanging) {
				return res
			}
		}
	}
	if ctx.Err() == nil {
		// Let polling apply the files when the writer has finished.
		w.handled = nil
		w.options.OnResult(errStillChanging)
	}
	return result[T]{err: errStillChanging}
}

// tryReload loads and applies the files, or refuses them. It returns errStillChanging, and does
// nothing, if they no longer match the given states. Unless the reload was requested, a config that
// equals the running one is not applied.
func (w *Watcher[T]) tryReload(files fileStates, requested bool) (res result[T]) {
	var next *config.Config
	res.err = w.checkForAccident(files, requested)
	if res.err == nil {
		next, res.err = w.options.Load()
	}
	if !slices.Equal(files, readStates(w.running.Files())) {
		return result[T]{err: errStillChanging}
	}
	if res.err == nil && (requested || w.options.Always && !slices.Equal(files, w.applied) || !reflect.DeepEqual(next, w.running)) {
		res.applied, res.err = w.options.Apply(next)
	}
	w.handled = files
	if res.err == nil {
		w.running, w.applied = next, files
	}
	w.options.OnResult(res.err)
	return res
}

// checkForAccident refuses files that would load without an error but are probably not what the
// user intended: a file that has vanished or become empty, or a pipe that has already been read.
func (w *Watcher[T]) checkForAccident(files fileStates, requested bool) error {
	refuse := func(path, message, hint string) error {
		return config.Problem{Severity: config.Error, File: path, Message: message, Hint: hint}
	}
	if path := files.pipe(); path != "" {
		return refuse(path, "is a pipe, which can't be read again", "restart Talaria to change the config")
	}
	for i, now := range files {
		// A user can't put the administrator's files back, so a request accepts that one has gone.
		managed := slices.Contains(w.running.Home.ManagedFiles(), now.path)
		switch was := w.applied[i]; {
		case now.missing && managed:
			if !was.missing && !requested {
				return refuse(now.path, "has vanished", "if that is meant, run talaria reload")
			}
		case now.missing && (!was.missing || now.path == w.running.Path && w.running.Found):
			return refuse(now.path, "has vanished", "put it back; to do without it, leave an empty file there and run talaria reload")
		case now.empty && !was.empty && !was.missing && !requested:
			return refuse(now.path, "has become empty", "if that is meant, run talaria reload")
		}
	}
	return nil
}
