package mcptest

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// A Server is a test's handle on a server, which lasts as long as the test.
type Server struct {
	Command string   // the program to run, for a stdio server
	Args    []string // its arguments
	URL     string   // the endpoint, for an HTTP or SSE server

	t          testing.TB
	dir        string
	journal    journal
	httpServer *httpServer // nil for a stdio server
}

func newServer(t testing.TB) *Server {
	dir := t.TempDir()
	return &Server{t: t, dir: dir, journal: journal(filepath.Join(dir, journalFile))}
}

// Stdio returns a server that runs whenever its Command is started.
func Stdio(t testing.TB, spec Spec) *Server {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := newServer(t)
	s.Command, s.Args = self, []string{serverArg, s.dir}
	s.SetSpec(spec)
	return s
}

// Dir returns the folder of the server's spec and journal, which it must be able to write.
func (s *Server) Dir() string { return s.dir }

// HTTP starts a Streamable HTTP server on loopback. Each setup may change the
// listener before it starts: wrap its Config.Handler, or give it TLS.
func HTTP(t testing.TB, spec Spec, setups ...func(*httptest.Server)) *Server {
	return listen(t, spec, "/mcp", setups)
}

// SSE is like [HTTP], for the legacy transport.
func SSE(t testing.TB, spec Spec, setups ...func(*httptest.Server)) *Server {
	return listen(t, spec, "/sse", setups)
}

// Wrap returns a setup that gives each request to intercept, which may pass it on to next.
func Wrap(intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) func(*httptest.Server) {
	return func(listener *httptest.Server) {
		next := listener.Config.Handler
		listener.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, next) })
	}
}

func listen(t testing.TB, spec Spec, path string, setups []func(*httptest.Server)) *Server {
	s := newServer(t)
	s.httpServer = &httpServer{ctx: t.Context(), journal: s.journal}
	s.SetSpec(spec)
	listener := httptest.NewUnstartedServer(s.httpServer)
	s.httpServer.listener = listener
	for _, setup := range setups {
		setup(listener)
	}
	if listener.TLS != nil {
		listener.StartTLS()
	} else {
		listener.Start()
	}
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.URL = listener.URL + path
	return s
}

// SetSpec changes a stdio server from its next start on. An HTTP server changes
// at once, and forgets its sessions as if it had restarted.
func (s *Server) SetSpec(spec Spec) {
	s.t.Helper()
	if s.httpServer != nil {
		s.httpServer.restart(spec)
		return
	}
	path := filepath.Join(s.dir, specFile)
	if err := cmp.Or(os.WriteFile(path+".new", []byte(encode(spec)), 0o600), os.Rename(path+".new", path)); err != nil {
		s.t.Fatal(err)
	}
}

// An instance is the state of one run of a server, on any transport.
type instance struct {
	Spec
	ctx     context.Context
	journal journal
	crash   func() // exits the process, or restarts an HTTP server
	started time.Time

	mu          sync.Mutex // guards Spec.Tools and the fields below
	subscribers map[*subscriber]struct{}
	tasks       map[string]*task
}

func newInstance(ctx context.Context, spec Spec, j journal, crash func()) *instance {
	spec.Name = cmp.Or(spec.Name, "mcptest")
	if spec.Tools == nil {
		spec.Tools = behaviourNames()
	}
	return &instance{
		Spec: spec, ctx: ctx, journal: j, crash: crash, started: time.Now(),
		subscribers: map[*subscriber]struct{}{}, tasks: map[string]*task{},
	}
}

// awaitStart waits for the Spec's StartDelay and StartAfter. It returns false if ctx ends
// first.
func (c *instance) awaitStart(ctx context.Context) bool {
	return sleep(ctx, c.StartDelay-time.Since(c.started)) && (c.StartAfter == "" || awaitFile(ctx, c.StartAfter))
}

// sleep waits for d. It returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// awaitFile waits until path exists. It returns false if ctx ends first.
func awaitFile(ctx context.Context, path string) bool {
	for {
		if _, err := os.Stat(path); err == nil {
			return true
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
}
