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
	settleTime      = time.Second
	askedSettleTime = 25 * time.Millisecond
	askedPatience   = 5 * time.Second
	// writerPatience is how long a quiet file that is still open for writing is left alone.
	writerPatience = 30 * time.Second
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
	requests chan chan outcome[T]
	stop     context.CancelFunc
	done     chan struct{}

	// The rest is the watching goroutine's own.
	running *config.Config
	inForce stamps // the files that running came from
	judged  stamps // the files as last applied or refused
}

type outcome[T any] struct {
	applied T
	err     error
}

var errUnsettled = errors.New("the config is still being written; it is applied once that ends")

// Watch watches the files that running came from, until it is closed.
func Watch[T any](running *config.Config, options Options[T]) *Watcher[T] {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher[T]{
		options: options, requests: make(chan chan outcome[T]), stop: stop, done: make(chan struct{}),
		running: running, inForce: look(running.Files()),
	}
	// The files may have changed since they were read, so they start out unjudged.
	if w.inForce.pipe() != "" {
		w.judged = w.inForce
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
	reply := make(chan outcome[T], 1)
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
	seen, since := w.inForce, time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case reply := <-w.requests:
			reply <- w.asked(ctx)
		case <-ticker.C:
			now, quiet := look(w.running.Files()), time.Since(since)
			if !slices.Equal(now, seen) {
				seen, since = now, time.Now()
			} else if !slices.Equal(now, w.judged) && quiet >= settleTime && (quiet >= writerPatience || !now.beingWritten()) {
				w.judge(now, false)
			}
		}
	}
}

func (w *Watcher[T]) asked(ctx context.Context) outcome[T] {
	for deadline := time.Now().Add(askedPatience); time.Now().Before(deadline) && ctx.Err() == nil; {
		files := look(w.running.Files())
		if time.Sleep(askedSettleTime); !files.beingWritten() {
			if o := w.judge(files, true); !errors.Is(o.err, errUnsettled) {
				return o
			}
		}
	}
	if ctx.Err() == nil {
		w.judged = nil
		w.options.OnResult(errUnsettled)
	}
	return outcome[T]{err: errUnsettled}
}

// judge applies or refuses the files, unless they no longer match the stamps.
func (w *Watcher[T]) judge(files stamps, asked bool) (o outcome[T]) {
	var next *config.Config
	if o.err = w.objection(files, asked); o.err == nil {
		next, o.err = w.options.Load()
	}
	if !slices.Equal(files, look(w.running.Files())) {
		return outcome[T]{err: errUnsettled}
	}
	if o.err == nil && (asked || !reflect.DeepEqual(next, w.running)) {
		o.applied, o.err = w.options.Apply(next)
	}
	if w.judged = files; o.err == nil {
		w.running, w.inForce = next, files
	}
	w.options.OnResult(o.err)
	return o
}

// objection finds what would load without complaint, and yet is most likely an accident.
func (w *Watcher[T]) objection(files stamps, asked bool) error {
	refuse := func(path, message, hint string) error {
		return config.Problem{Severity: config.Error, File: path, Message: message, Hint: hint}
	}
	if path := files.pipe(); path != "" {
		return refuse(path, "is a pipe, which can't be read again", "restart Talaria to change the config")
	}
	for i, now := range files {
		switch was := w.inForce[i]; {
		case now.missing && (!was.missing || now.path == w.running.Path && w.running.Found):
			return refuse(now.path, "has vanished", "put it back; to do without it, leave an empty file there and run talaria reload")
		case now.empty && !was.empty && !was.missing && !asked:
			return refuse(now.path, "has become empty", "if that is meant, run talaria reload")
		}
	}
	return nil
}
