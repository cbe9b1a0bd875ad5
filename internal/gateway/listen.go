package gateway

import (
	"net"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/alarm"
)

// Listen opens a TCP port for [Gateway.ServeListener].
func Listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return port{listener.(*net.TCPListener)}, nil
}

type port struct{ *net.TCPListener }

func (p port) Accept() (net.Conn, error) {
	tcp, err := p.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &clientConn{TCPConn: tcp}
	c.alarm = alarm.New(c.enforce)
	return c, nil
}

// A clientConn hands a read deadline to the socket only once it has passed.
// net/http sets three for each request, and each would move a timer.
type clientConn struct {
	*net.TCPConn
	alarm *alarm.Alarm

	mu       sync.Mutex // guards what follows
	deadline time.Time
	enforced bool
}

func (c *clientConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = deadline
	return c.enforceLocked()
}

func (c *clientConn) SetDeadline(deadline time.Time) error {
	if err := c.SetWriteDeadline(deadline); err != nil {
		return err
	}
	return c.SetReadDeadline(deadline)
}

func (c *clientConn) enforce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.enforceLocked() // it fails only once the connection is closed
}

func (c *clientConn) enforceLocked() error {
	if !c.deadline.IsZero() {
		if time.Until(c.deadline) <= 0 {
			c.enforced = true
			return c.TCPConn.SetReadDeadline(c.deadline)
		}
		c.alarm.RingBy(c.deadline)
	}
	if !c.enforced {
		return nil
	}
	c.enforced = false
	return c.TCPConn.SetReadDeadline(time.Time{})
}

func (c *clientConn) Close() error {
	c.alarm.Stop()
	return c.TCPConn.Close()
}
