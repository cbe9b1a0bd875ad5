package oauth

import (
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A callback is the loopback port to which the provider sends the browser back.
type callback struct {
	listener net.Listener
	uri      string
	server   *http.Server
	serving  sync.WaitGroup

	redirects chan url.Values // the first one with our state
	ended     chan struct{}
	page      string // set before ended is closed
}

func loopbackPort(uri string) int {
	u, err := url.Parse(uri)
	if err != nil || hostOf(u) != "127.0.0.1" && hostOf(u) != "localhost" {
		return 0
	}
	port, _ := strconv.Atoi(u.Port())
	return port
}

// listen takes the configured port, or else the first free one of those preferred, or else any.
func listen(settings config.OAuth, preferred []int) (*callback, error) {
	ports := append(preferred[:len(preferred):len(preferred)], 0)
	if settings.RedirectPort != 0 {
		ports = []int{settings.RedirectPort}
	} else if port := loopbackPort(settings.RedirectURI); port != 0 {
		ports = []int{port}
	}
	var err error
	for _, port := range ports {
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err != nil {
			continue
		}
		c := &callback{listener: listener, uri: settings.RedirectURI, redirects: make(chan url.Values, 1), ended: make(chan struct{})}
		if c.uri == "" {
			_, port, _ := net.SplitHostPort(listener.Addr().String())
			c.uri = "http://" + net.JoinHostPort(settings.RedirectHost, port) + "/callback"
		}
		return c, nil
	}
	return nil, fmt.Errorf("%w; free that port, or change oauth.redirect_port", err)
}

// accept takes an answer if it belongs to this sign-in.
func (c *callback) accept(answer url.Values, state string) bool {
	if subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(state)) != 1 {
		return false
	}
	select {
	case c.redirects <- answer:
	default:
	}
	return true
}

// serve answers in plain text, so that nothing a provider says can become markup.
func (c *callback) serve(state string) {
	c.server = &http.Server{ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	c.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if !c.accept(r.URL.Query(), state) {
			http.Error(w, "This is not the sign-in that Talaria is waiting for.", http.StatusBadRequest)
			return
		}
		<-c.ended
		fmt.Fprintln(w, c.page)
	})
	c.serving.Go(func() { _ = c.server.Serve(c.listener) })
}

// close lets a browser that is waiting have the page.
func (c *callback) close() {
	close(c.ended)
	if c.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.server.Shutdown(ctx)
		_ = c.server.Close()
	}
	_ = c.listener.Close()
	c.serving.Wait()
}

// parsePasted reads a redirect's address, or only its query.
func parsePasted(text string) url.Values {
	text = strings.Trim(text, " \t\"'<>")
	if _, query, found := strings.Cut(text, "?"); found {
		text = query
	}
	text, _, _ = strings.Cut(text, "#")
	values, _ := url.ParseQuery(text) // what it can't read has no state
	return values
}
