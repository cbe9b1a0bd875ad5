package app

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/gateway"
)

// gatewayIdleTime is how long the background gateway outlasts its last client.
const gatewayIdleTime = 10 * time.Minute

// A sharedGateway is the background gateway. Its own app runs no servers. Each client gets an app that
// has joined that one, with the config as the client's own environment and folder resolve it.
type sharedGateway struct {
	*App
	stop     context.CancelFunc // ends the gateway
	idleTime time.Duration
	console  sharedConsole

	// joining is held while a client loads its config and joins, and while a reload is applied, so that
	// no client misses a reload.
	joining sync.Mutex
	joined  int // how many clients have ever joined, which numbers them for people; guarded by joining

	mu      sync.Mutex // guards the fields below
	clients []*App     // those that have joined, including the console's
	users   int        // the open connections and console requests
	idle    *time.Timer
}

// ServeShared makes this process the background gateway of cfg, unless another is. It prints one
// [startReport] to report. It returns when ctx ends, on talaria stop, or some time after the last client.
func ServeShared(ctx context.Context, cfg *config.Config, options Options, report io.Writer) error {
	return serveShared(ctx, cfg, options, report, gatewayIdleTime)
}

func serveShared(ctx context.Context, cfg *config.Config, options Options, report io.Writer, idleTime time.Duration) error {
	address := sharedAddress(cfg)
	listener, err := address.Listen(ctx)
	if errors.Is(err, control.ErrElected) {
		return json.NewEncoder(report).Encode(startReport{Address: address})
	} else if err != nil {
		return json.NewEncoder(report).Encode(startReport{Error: err.Error()})
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	options.Serving, options.Selects, options.isSharedGateway = true, func(*config.Server) bool { return false }, true
	g := &sharedGateway{App: Open(cfg, options), stop: stop, idleTime: idleTime}
	g.shared = g
	g.idle = time.AfterFunc(idleTime, stop)
	// The instance ends last, so that talaria stop returns only when the servers have ended.
	defer g.startInstance(ctx, nil)()
	defer g.Close()
	defer g.console.close()
	g.Logger.Info("the background gateway has started", "config", cfg.Path)
	_ = json.NewEncoder(report).Encode(startReport{Address: address}) // Other clients may need the gateway even if its starter has gone.

	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // The process may be out of file descriptors for a moment.
			continue
		}
		done := g.use()
		connections.Go(func() {
			defer done()
			g.serveConnection(ctx, conn)
		})
	}
}

// use keeps the gateway from ending for being idle until done is called.
func (g *sharedGateway) use() (done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users++
	g.idle.Stop()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.users--
		if g.users == 0 {
			g.idle.Reset(g.idleTime)
		}
	}
}

// serveConnection reads a client's hello, and then serves that client until it leaves or ctx ends.
func (g *sharedGateway) serveConnection(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var h hello
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout)) // It fails only on a closed connection, and so does the read.
	if err := json.NewDecoder(io.LimitReader(conn, maxHelloBytes)).Decode(&h); err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	answer := func(w welcome, err error) error {
		if err != nil {
			w = welcome{Refusal: g.Redactor.String(err.Error())}
		}
		return errors.Join(err, json.NewEncoder(conn).Encode(w))
	}
	if h.Console {
		link, err := g.console.link(g, h)
		_ = answer(welcome{Link: link}, err) // The client reports the error.
		return
	}
	client, view, err := g.join(h)
	if err == nil {
		defer g.leave(client)
	}
	if answer(welcome{}, err) != nil {
		return
	}
	served := gateway.New(client.Hub, g.Logger)
	defer served.Close()
	served.ServesRelay = true
	_ = served.ServeStdio(ctx, conn, conn, localCaller(h.Parent), view) // An error means that the client has gone.
}

// clientApps returns the apps that have joined.
func (g *sharedGateway) clientApps() []*App {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.clients)
}
