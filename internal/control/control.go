// Package control lets Talaria processes that share a home find and call each other.
//
// A serving process calls [Listen] to become an instance of its home. Another process finds it with
// [Instances] and sends it a request with [Method.Call]. The methods are in methods.go. Clients reach
// the background gateway at its [SharedAddress].
//
// An instance holds a lock file and listens on a Unix socket, both in a folder that only the user
// can enter. It counts as alive for exactly as long as it holds the lock.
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
	// requestTimeout limits the time for one request and its response.
	requestTimeout = time.Minute
)

// A Method is the name of a request that an instance handles. In and Out are the types of its
// parameters and its result, which are sent as JSON.
type Method[In, Out any] string

// A Handler serves one method. Create it with [Method.Handle].
type Handler struct {
	method string
	handle func(context.Context, json.RawMessage) (json.RawMessage, error)
}

// Handle returns a handler that serves the method by calling serve. If serve fails, the caller
// receives the text of its error.
func (m Method[In, Out]) Handle(serve func(context.Context, In) (Out, error)) Handler {
	return Handler{string(m), func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(params, &in); err != nil {
			return nil, fmt.Errorf("the params of %s: %w", m, err)
		}
		out, err := serve(ctx, in)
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

// runDir returns the folder of the instances' lock files and sockets.
func runDir(home config.Home) string { return filepath.Join(home.StateDir(), "run") }

// A Server handles other processes' requests to this instance, each in its own goroutine. It owns
// the instance's lock file and socket until [Server.Close].
type Server struct {
	self     Instance
	unlock   func()
	listener *net.UnixListener
	handlers []Handler
	stop     context.CancelFunc // cancels the requests in progress
	workers  sync.WaitGroup     // the accept loop and the requests in progress
}

// Listen makes this process one of the home's instances, until the server is closed.
func Listen(home config.Home, handlers ...Handler) (*Server, error) {
	dir := runDir(home)
	if err := makePrivateDir(dir); err != nil {
		return nil, err
	}
	// Listing the instances removes the files of those that have died.
	if _, err := Instances(home); err != nil {
		return nil, err
	}
	s := &Server{handlers: handlers}
	if err := s.acquireLock(dir); err != nil {
		return nil, err
	}
	var err error
	s.listener, err = listenUnix(s.self.path + socketSuffix)
	if err != nil {
		s.self.remove(s.unlock)
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() { s.accept(ctx) })
	return s, nil
}

// makePrivateDir makes sure that dir exists, and that only the user can enter it.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// listenUnix listens on a socket that only the user may open. Closing the listener does not remove the
// socket, because the listener's own path may lead through a temporary link.
func listenUnix(path string) (listener *net.UnixListener, err error) {
	err = withShortPath(path, func(short string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	_ = os.Chmod(path, 0o600) // If this fails, the folder's permissions still keep other users out.
	return listener, nil
}

// acquireLock creates and locks a file with a new name. Between the creation and the locking,
// another process may take the file for a dead instance's and remove it, so acquireLock checks that
// the file still exists, and otherwise tries another name.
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
			time.Sleep(100 * time.Millisecond) // The process may be out of file descriptors for a moment.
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
	_ = json.NewEncoder(conn).Encode(reply) // This fails only if the caller has disconnected.
}

// dispatch reads the connection's request and runs the handler for its method.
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

// maxSocketPath is the length of the longest socket path that all supported systems accept.
const maxSocketPath = 103

// withShortPath calls use with a path to the socket that is short enough for a socket address. If
// path is too long, it goes through a temporary symbolic link, which is removed when use returns.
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
		short := filepath.Join(link, filepath.Base(path))
		if len(short) <= maxSocketPath && os.Symlink(filepath.Dir(path), link) == nil {
			return use(short)
		}
	}
	return fmt.Errorf("%s is too long for a socket, and no link to it can be made in %s; use a home with a shorter path", path, os.TempDir())
}
