package app

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/console"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
)

// A sharedConsole is the console of the background gateway, which has no port until talaria console asks
// for it. It is a client of that gateway like any other, with the folder and environment of that command.
// The zero value is closed.
type sharedConsole struct {
	mu      sync.Mutex // guards the fields below
	hello   hello      // of the command that opened it
	origin  string
	pages   *console.Console // nil while it is closed
	cleanup func()
}

// link returns a one-time link to the console. It opens the console, in place of one that was opened
// for another folder or environment.
func (c *sharedConsole) link(g *sharedGateway, h hello) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pages == nil || h.Folder != c.hello.Folder || !slices.Equal(h.Environ, c.hello.Environ) {
		c.closeLocked()
		if err := c.openLocked(g, h); err != nil {
			return "", err
		}
	}
	return c.origin + c.pages.NewLink(), nil
}

func (c *sharedConsole) openLocked(g *sharedGateway, h hello) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	client, view, err := g.join(h)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	gate := auth.NewGate(auth.Options{Config: client.Hub.Config, Store: g.Store, Logger: g.Logger})
	pages := client.newConsole(gate, view, nil)
	mux := http.NewServeMux()
	pages.Mount(mux)
	server := &http.Server{
		ReadTimeout: time.Minute, IdleTimeout: time.Minute,
		Handler: gateway.CheckSite(client.Hub.Config, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer g.use()() // An open page keeps asking, and so keeps the gateway running.
			mux.ServeHTTP(w, r)
		})),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // It returns when the server is closed.
	c.hello, c.origin, c.pages = h, "http://"+listener.Addr().String(), pages
	c.cleanup = func() {
		_ = server.Close()
		serving.Wait()
		pages.Close()
		gate.Close()
		g.leave(client)
	}
	return nil
}

func (c *sharedConsole) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked()
}

func (c *sharedConsole) closeLocked() {
	if c.pages != nil {
		c.cleanup()
		c.pages = nil
	}
}
