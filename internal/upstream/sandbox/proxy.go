package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// These limit what one confined process can make its proxy hold.
const (
	maxProxyConnections = 256
	maxHeaderBytes      = 64 << 10
	setupTimeout        = 30 * time.Second // for a request's header, and then for connecting
)

// A proxy is the only way out of a sandbox that has a list of hosts. It speaks HTTP's proxy protocol, and
// also forwards plain connections to fixed hosts.
type proxy struct {
	*router
	failed  func(error)     // may be nil
	ctx     context.Context // ends every listener and connection
	cancel  context.CancelFunc
	slots   chan struct{} // holds a value for each open connection
	workers sync.WaitGroup
}

func newProxy(policy Policy) *proxy {
	ctx, cancel := context.WithCancel(context.Background())
	return &proxy{router: newRouter(policy), failed: policy.Failed, ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxProxyConnections)}
}

// close ends the proxy, and waits for its goroutines.
func (p *proxy) close() {
	p.cancel()
	p.workers.Wait()
}

// closeWithProxy closes c when the proxy ends. The function that it returns closes c at once.
func (p *proxy) closeWithProxy(c io.Closer) (closeNow func()) {
	stop := context.AfterFunc(p.ctx, func() { _ = c.Close() })
	return func() {
		stop()
		_ = c.Close()
	}
}

// serve handles a listener's connections in the background until the proxy ends. Past the limit, a
// connection waits for another to end.
func (p *proxy) serve(listener net.Listener, handle func(net.Conn)) {
	p.workers.Go(func() {
		defer p.closeWithProxy(listener)()
		for p.ctx.Err() == nil {
			client, err := listener.Accept()
			if err != nil {
				// Talaria may have run out of file descriptors for a moment.
				select {
				case <-time.After(100 * time.Millisecond):
				case <-p.ctx.Done():
				}
				continue
			}
			closeClient := p.closeWithProxy(client)
			select {
			case p.slots <- struct{}{}:
				p.workers.Go(func() {
					defer func() { <-p.slots }()
					defer closeClient()
					handle(client)
				})
			case <-p.ctx.Done():
			}
		}
	})
}

// forwardTo returns a handler that joins each connection to one host.
func (p *proxy) forwardTo(host string, port int) func(net.Conn) {
	return func(client net.Conn) {
		remote, err := p.openTunnel(p.ctx, host, port)
		if err != nil {
			p.reportFailure(err)
			return
		}
		defer p.closeWithProxy(remote)()
		join(client, remote, func() error { return copyAll(remote, client) })
	}
}

// reportFailure passes on why a connection could not be made, unless it was refused, which the router reports.
func (p *proxy) reportFailure(err error) {
	if _, refused := errors.AsType[Refusal](err); !refused && p.failed != nil && p.ctx.Err() == nil {
		p.failed(err)
	}
}

// handleHTTP serves one request of the proxy protocol: a CONNECT, or a request for an http:// address.
func (p *proxy) handleHTTP(client net.Conn) {
	limited := &io.LimitedReader{R: client, N: maxHeaderBytes}
	input := bufio.NewReader(limited)
	_ = client.SetReadDeadline(time.Now().Add(setupTimeout))
	request, err := http.ReadRequest(input)
	if err != nil || request.Method != http.MethodConnect && request.URL.Scheme != "http" {
		respond(client, http.StatusBadRequest, "Talaria's proxy takes a CONNECT, or a request for an http:// address, with a header of up to 64 KiB")
		return
	}
	limited.N = math.MaxInt64
	_ = client.SetReadDeadline(time.Time{})

	port := 80
	if text := request.URL.Port(); text != "" {
		port, _ = strconv.Atoi(text) // The router refuses a port that is out of range.
	}
	if request.Method == http.MethodConnect {
		err = p.tunnel(client, input, request.URL.Hostname(), port)
	} else {
		err = p.relay(client, input, request, port)
	}
	if _, refused := errors.AsType[Refusal](err); refused {
		respond(client, http.StatusForbidden, err.Error())
	} else if err != nil {
		p.reportFailure(err)
		respond(client, http.StatusBadGateway, "Talaria's proxy could not connect: "+err.Error())
	}
}

func (p *proxy) tunnel(client net.Conn, input io.Reader, host string, port int) error {
	remote, err := p.openTunnel(p.ctx, host, port)
	if err != nil {
		return err
	}
	defer p.closeWithProxy(remote)()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n") // If this fails, so does join.
	join(client, remote, func() error { return copyAll(remote, input) })
	return nil
}

// relay sends one request on, and copies back the response. A second request ends the connection,
// because it may be for another host.
func (p *proxy) relay(client net.Conn, input *bufio.Reader, request *http.Request, port int) error {
	remote, via, err := p.open(p.ctx, "http", request.URL.Hostname(), port)
	if err != nil {
		return err
	}
	defer p.closeWithProxy(remote)()
	for _, name := range []string{"Connection", "Proxy-Connection", "Proxy-Authorization"} {
		request.Header.Del(name)
	}
	request.Close = true
	request.Header.Set("User-Agent", request.UserAgent()) // An empty value keeps net/http from adding its own.
	write := request.Write
	if via != nil {
		authorize(request, via)
		write = request.WriteProxy
	}
	join(client, remote, func() error {
		if err := write(remote); err != nil {
			return err
		}
		if _, err := input.ReadByte(); !errors.Is(err, io.EOF) {
			return errors.New("the client failed, or sent a second request")
		}
		return nil
	})
	return nil
}

func copyAll(to io.Writer, from io.Reader) error {
	_, err := io.Copy(to, from)
	return err
}

// join runs send, which writes to remote, and meanwhile copies remote's output to client. It returns when
// both directions have ended. The end of one is passed on, and the failure of one ends both.
func join(client, remote net.Conn, send func() error) {
	finish := func(to net.Conn, err error) {
		half, canHalfClose := to.(interface{ CloseWrite() error })
		if err != nil || !canHalfClose || half.CloseWrite() != nil {
			_, _ = client.Close(), remote.Close()
		}
	}
	var sending sync.WaitGroup
	sending.Go(func() { finish(remote, send()) })
	finish(client, copyAll(client, remote))
	sending.Wait()
}

func respond(client net.Conn, status int, text string) {
	_ = client.SetWriteDeadline(time.Now().Add(setupTimeout))
	fmt.Fprintf(client, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, http.StatusText(status), len(text)+1, text)
}
