// Package control lets Talaria processes on one home find and ask each other.
// A serving instance holds a lock and listens on a socket, both in a folder that
// only the user can enter. It is alive for exactly as long as it holds the lock.
package control

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/safefile"
)

const (
	lockSuffix   = ".lock"
	socketSuffix = ".sock"

	maxRequestBytes  = 1 << 20
	maxResponseBytes = 16 << 20
	// requestTimeout bounds one request and its answer.
	requestTimeout = time.Minute
)

// A Method is something that an instance can be asked, with what it takes and gives.
type Method[In, Out any] string

// A Handler answers one verb.
type Handler struct {
	method string
	handle func(context.Context, json.RawMessage) (json.RawMessage, error)
}

// Handle makes answer the verb's handler. The asker sees the text of its error.
func (m Method[In, Out]) Handle(answer func(context.Context, In) (Out, error)) Handler {
	return Handler{string(m), func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(params, &in); err != nil {
			return nil, fmt.Errorf("the params of %s: %w", m, err)
		}
		out, err := answer(ctx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}}
}

// A connection carries one request and one response.
type (
	request struct {
		Method string          `json:"verb"`
		Params json.RawMessage `json:"params"`
	}
	response struct {
		Result json.RawMessage `json:"result,omitempty"`
		Error  string          `json:"error,omitempty"`
	}
)

func runDir(home config.Home) string { return filepath.Join(home.StateDir(), "run") }

// A Server is this process's presence on its home.
type Server struct {
	self     Instance
	unlock   func()
	listener *net.UnixListener
	handlers []Handler
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// Listen makes this process one of the home's instances, until it is closed.
func Listen(home config.Home, handlers ...Handler) (*Server, error) {
	dir := runDir(home)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := Instances(home); err != nil { // clears away the dead
		return nil, err
	}
	s := &Server{handlers: handlers}
	if err := s.acquireLock(dir); err != nil {
		return nil, err
	}
	err := withShortPath(s.self.path+socketSuffix, func(path string) (err error) {
		s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		s.self.remove(s.unlock)
		return nil, err
	}
	s.listener.SetUnlinkOnClose(false)            // the path that it knows may be gone
	_ = os.Chmod(s.self.path+socketSuffix, 0o600) // the folder keeps others out in any case
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() { s.accept(ctx) })
	return s, nil
}

// acquireLock takes a lock of a new name. Between the making of its file and the
// locking, another process may clear it away as a dead one's.
func (s *Server) acquireLock(dir string) error {
	for range 100 {
		s.self = Instance{PID: os.Getpid(), path: filepath.Join(dir, fmt.Sprintf("%d-%s", os.Getpid(), rand.Text()[:8]))}
		unlock, ok, err := safefile.TryLock(s.self.path + lockSuffix)
		if err != nil {
			return err
		}
		if !ok {
			continue
		}
		if _, err := os.Stat(s.self.path + lockSuffix); err == nil {
			s.unlock = unlock
			return nil
		}
		unlock()
	}
	return fmt.Errorf("no lock in %s could be held", dir)
}

func (s *Server) accept(ctx context.Context) {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		s.workers.Go(func() { s.serve(ctx, conn) })
	}
}

func (s *Server) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	result, err := s.dispatch(ctx, conn)
	reply := response{Result: result}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply) // it fails only when the asker has gone
}

func (s *Server) dispatch(ctx context.Context, conn net.Conn) (json.RawMessage, error) {
	var r request
	if err := json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&r); err != nil {
		return nil, fmt.Errorf("the request can't be read: %w", err)
	}
	for _, h := range s.handlers {
		if h.method == r.Method {
			return h.handle(ctx, r.Params)
		}
	}
	return nil, fmt.Errorf("it does not know %.40q; restart it if it is an older Talaria", r.Method)
}

// Close ends open requests and removes the instance's files.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.stop()
	s.workers.Wait()
	s.self.remove(s.unlock)
}

// maxSocketPath is the longest path that every system takes for a socket.
const maxSocketPath = 103

// withShortPath lets use reach a socket whose path may be too long for an
// address, through a link that lasts only for the call.
func withShortPath(path string, use func(string) error) error {
	if len(path) <= maxSocketPath {
		return use(path)
	}
	for _, parent := range []string{os.TempDir(), "/tmp"} {
		private, err := os.MkdirTemp(parent, "talaria")
		if err != nil {
			continue
		}
		defer os.RemoveAll(private)
		link := filepath.Join(private, "run")
		if short := filepath.Join(link, filepath.Base(path)); len(short) <= maxSocketPath && os.Symlink(filepath.Dir(path), link) == nil {
			return use(short)
		}
	}
	return fmt.Errorf("%s is too long for a socket, and no link to it can be made in %s; use a home with a shorter path", path, os.TempDir())
}
