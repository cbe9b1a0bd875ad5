package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/heaptest"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A slowServer is an HTTP server that takes no notification or response until it is opened, except for
// the answer to its question "q".
type slowServer struct {
	*fixture
	events   chan string  // what it sends on its GET stream
	open     func()       // lets it take the other messages
	sockets  atomic.Int64 // that are open
	held     atomic.Int64 // messages that it has begun to take
	calls    atomic.Int64
	answered atomic.Bool
}

func newSlowServer(t *testing.T, transport config.Transport) *slowServer {
	t.Helper()
	const result = `{"id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}`
	opened := make(chan struct{})
	s := &slowServer{events: make(chan string), open: sync.OnceFunc(func() { close(opened) })}
	peer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m := wire.Fields(body)
		if r.Method == http.MethodGet {
			s.stream(w, r)
			return
		}
		switch method := m.Text("method"); {
		case method == wire.Initialized:
		case m.Text("id") == "q":
			s.answered.Store(m.Object("result").Text("action") == "accept")
		case method == "" || m.Get("id") == nil:
			s.held.Add(1)
			await(r.Context(), opened, forever)
		case m.Object("params").Text("name") == "silence":
			s.calls.Add(1)
			// If a request is cancelled just as a response without a body arrives, net/http may close a
			// socket that it has already given to another request.
			http.Error(w, "accepted", http.StatusAccepted)
			return
		case m.Object("params").Text("name") == "linger":
			w.Header().Set("Content-Type", contentEvents)
			fmt.Fprintf(w, "data: {\"id\":%s,\"result\":{}}\n\n", m.Get("id"))
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		case method == wire.Initialize && transport == config.HTTPStream:
			fmt.Fprintf(w, result, m.Get("id"))
			return
		default:
			select {
			case s.events <- fmt.Sprintf(result, m.Get("id")):
			case <-r.Context().Done():
			}
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	peer.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.sockets.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	peer.Start()
	t.Cleanup(peer.Close)
	return s.connect(t, transport, peer.URL)
}

func (s *slowServer) connect(t *testing.T, transport config.Transport, url string) *slowServer {
	settings := defaultSettings()
	settings.Connection = config.Connection{Transport: transport, Protocol: config.ProtocolAuto, URL: url, Elicitation: true, Roots: true}
	s.fixture = &fixture{t: t, Server: newServer(settings, defaultLimits(), Options{Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(nil)})}
	s.start()
	t.Cleanup(func() { s.Close(t.Context()) })
	wantSuccess(t, s.call("work"))
	return s
}

func (s *slowServer) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", contentEvents)
	fmt.Fprint(w, "event: endpoint\ndata: /\n\n")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case event := <-s.events:
			fmt.Fprintf(w, "data: %s\n\n", event)
		case <-r.Context().Done():
			return
		}
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantAtMost[T int | int64](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

// A slowPerson answers elicitations once think is closed.
type slowPerson struct {
	person
	think chan struct{}
}

func (p slowPerson) Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error) {
	await(ctx, p.think, forever)
	return p.person.Ask(ctx, method, params)
}

const question = `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"?"}}`

func TestAFloodTakesFewSocketsAndLosesNoAnswer(t *testing.T) {
	for _, transport := range []config.Transport{config.HTTPStream, config.SSE} {
		t.Run(string(transport), func(t *testing.T) {
			const rounds = 150
			s, user := newSlowServer(t, transport), slowPerson{think: make(chan struct{})}
			go func() { _ = s.callAs(t.Context(), user, "silence") }()
			eventually(t, "the call", func() bool { return s.calls.Load() == 1 })
			s.events <- question
			for i := range int64(rounds) {
				ctx, cancel := context.WithCancel(t.Context())
				go func() { _ = s.callAs(ctx, user, "silence") }()
				eventually(t, "a call to cancel", func() bool { return s.calls.Load() == i+2 })
				cancel()
				for _, method := range []string{wire.Ping, "unknown", wire.ListRoots} {
					s.events <- fmt.Sprintf(`{"id":"%s%d","method":"%s"}`, method, i, method)
				}
				s.events <- `{"method":"notifications/tools/list_changed"}`
			}
			wantSuccess(t, s.call("work")) // Its answer follows the flood on the stream.
			close(user.think)
			eventually(t, "the user's answer", s.answered.Load)
			wantAtMost(t, "sockets", s.sockets.Load(), 100)
			s.open()
			eventually(t, "every reply and cancellation", func() bool { return s.held.Load() >= 4*rounds })
		})
	}
}

func TestStreamsThatStayOpenAfterTheirAnswersTakeFewSockets(t *testing.T) {
	s := newSlowServer(t, config.HTTPStream)
	for range 60 {
		wantSuccess(t, s.call("linger"))
	}
	wantAtMost(t, "sockets", s.sockets.Load(), maxDiscards+20)
}

func TestUnfinishedTLSHandshakesDoNotPileUp(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	wantSuccess(t, err)
	defer listener.Close()
	h, err := newHTTPClient(config.Connection{URL: "https://" + listener.Addr().String()}, 1, nil)
	wantSuccess(t, err)
	var open atomic.Int64
	for range 50 {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			socket, err := listener.Accept()
			open.Add(1)
			cancel()
			if err == nil {
				_, _ = io.Copy(io.Discard, socket)
				_ = socket.Close()
			}
			open.Add(-1)
		}()
		if res, err := h.do(ctx, http.MethodGet, h.url, nil, nil); err == nil {
			_ = res.Body.Close()
			t.Fatal("the request succeeded")
		}
	}
	eventually(t, "few sockets", func() bool { return open.Load() <= 2*maxSpareDials })
	h.retire()
}

func TestAFloodFromAProcessThatDoesNotReadIsBounded(t *testing.T) {
	// On several threads, Go 1.26's race detector sometimes fails a check of its own in this test, and aborts.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		server := newServer(defaultSettings(), defaultLimits(), Options{Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(nil)})
		defer server.Close(t.Context())
		c := newConn(t.Context(), server.config, server.supervisor.shared, defaultSettings().Connection)
		theirStdin, ourStdin := io.Pipe()
		ourStdout, theirStdout := io.Pipe()
		process := &fakeChild{}
		process.life, process.die = context.WithCancel(t.Context())
		context.AfterFunc(process.life, func() { _, _ = theirStdin.Close(), theirStdout.Close() })
		c.transport = newStdioTransport(c, ourStdout, ourStdin, process)
		defer c.close()
		user := slowPerson{think: make(chan struct{})}
		c.calls.add(&inflightCall{Call: &registry.Call{}, ctx: t.Context(), peer: user, capabilities: user.Capabilities()})

		heap, goroutines := heaptest.Live(), runtime.NumGoroutine()
		fmt.Fprintln(theirStdout, question)
		long := strings.Repeat("x", 10<<10)
		for i := range 3000 {
			fmt.Fprintf(theirStdout, `{"id":"%s%d","method":"ping"}`+"\n", long, i)
			fmt.Fprintf(theirStdout, `{"id":%d,"method":"elicitation/create"}`+"\n", i)
			fmt.Fprintf(theirStdout, `{"method":"notifications/cancelled","params":{"requestId":%d}}`+"\n", i)
		}
		close(user.think)
		advance(time.Minute)
		wantAtMost(t, "bytes", heaptest.Live()-heap, 2*maxQueuedBytes)
		wantAtMost(t, "goroutines", runtime.NumGoroutine()-goroutines, 100)
		for lines := wire.NewLineReader(theirStdin, 1<<20); ; {
			line, err := lines.Next()
			wantSuccess(t, err)
			if wire.Fields(line).Text("id") == "q" {
				break
			}
		}
	})
}

func TestOpenServerRequestsAreLimitedInBytes(t *testing.T) {
	requests := serverRequests{slots: make(slots, maxServerRequests)}
	begin := func(id string) (*serverRequest, error) {
		return requests.begin(t.Context(), &wire.Message{ID: wire.Quote(id)}, 600, 1000)
	}
	first, err := begin("a")
	wantSuccess(t, err)
	requests.cancel(first.id)
	if _, err := begin("b"); err == nil || !strings.Contains(err.Error(), "message_bytes") {
		t.Fatalf("got %v, want a refusal that names the limit", err)
	}
	requests.release(first)
	_, err = begin("a")
	wantSuccess(t, err)
	wantEqual(t, "whether a cancelled request is answered under its reused id", requests.close(first), false)
}

func TestSmallPartsOfLargeMessagesAreKeptAlone(t *testing.T) {
	padding := strings.Repeat(" ", 900<<10)
	logged := `{"method":"notifications/message","params":{"level":"info","data":"x` + padding + `"}}` + "\n"
	var pages atomic.Int64
	h := behavior{respond: func(_ *fakeChild, method string, _ wire.Object) string {
		if method != wire.ListTools {
			return ""
		}
		n, cursor := pages.Add(1), ""
		if n < 10 {
			cursor = fmt.Sprintf(`,"nextCursor":"%d"`, n)
		}
		return logged + fmt.Sprintf(`{"id":ID,%s"result":{"tools":[{"name":"t%d","inputSchema":{"type":"object"}}]%s}}`, padding, n, cursor)
	}}
	before := heaptest.Live()
	inFakeTime(t, h, nil, func(t *testing.T, r *fixture) {
		r.want(Ready, 1)
		wantAtMost(t, "bytes", heaptest.Live()-before, 5<<20)
	})
}
