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

// A callback is the loopback HTTP server to which the provider redirects the browser. It belongs
// to one sign-in, which must close it.
type callback struct {
	listener net.Listener
	uri      string       // the redirect URI
	server   *http.Server // nil until serve is called
	serving  sync.WaitGroup

	redirects chan url.Values // receives the query of the first redirect that has our state
	next      chan string     // hands another address to a browser that waits for the page
	ended     chan struct{}   // closed when the sign-in has ended
	page      string          // the text to show in the browser; set before ended is closed
}

// loopbackPort returns the port of a URI on 127.0.0.1 or localhost, and 0 for any other URI.
func loopbackPort(uri string) int {
	u, err := url.Parse(uri)
	if err != nil || hostOf(u) != "127.0.0.1" && hostOf(u) != "localhost" {
		return 0
	}
	port, _ := strconv.Atoi(u.Port())
	return port
}

// listen opens the configured port. If none is configured, it opens the first free one of the
// preferred ports, or else any free port.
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
		listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			continue
		}
		c := &callback{listener: listener, uri: settings.RedirectURI, redirects: make(chan url.Values, 1), next: make(chan string), ended: make(chan struct{})}
		if c.uri == "" {
			_, port, _ := net.SplitHostPort(listener.Addr().String())
			c.uri = "http://" + net.JoinHostPort(settings.RedirectHost, port) + "/callback"
		}
		return c, nil
	}
	return nil, fmt.Errorf("%w; free that port, or change oauth.redirect_port", err)
}

// accept passes on a redirect's query if it has this sign-in's state, and reports whether it
// has.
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

// serve starts handling redirects. It answers when the sign-in has ended, and in plain text, so
// that nothing a provider says can become markup.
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
		select {
		case address := <-c.next:
			w.Header().Set("Referrer-Policy", "no-referrer")
			http.Redirect(w, r, address, http.StatusSeeOther)
		case <-c.ended:
			fmt.Fprintln(w, c.page)
		case <-r.Context().Done():
		}
	})
	c.serving.Go(func() { _ = c.server.Serve(c.listener) })
}

// forward sends a browser that is waiting for the page to address, and reports whether one was.
func (c *callback) forward(address string) bool {
	select {
	case c.next <- address:
		return true
	default:
		return false
	}
}

// close sends the page to a browser that is waiting for it, and stops the server.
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

// parsePasted returns the query of a redirect that the user pasted, as a whole address or as
// only the query.
func parsePasted(text string) url.Values {
	text = strings.Trim(text, " \t\"'<>")
	if _, query, found := strings.Cut(text, "?"); found {
		text = query
	}
	text, _, _ = strings.Cut(text, "#")
	values, _ := url.ParseQuery(text) // Unreadable text has no state, so it is refused later.
	return values
}
