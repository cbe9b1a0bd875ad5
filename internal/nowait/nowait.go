// Package nowait reads and writes sockets and pipes that never block, without
// telling Go's scheduler. An ordinary system call after a pause wakes the
// runtime's monitor thread, which adds a tenth to a lone call's time.
package nowait

import (
	"io"
	"syscall"
	"time"
)

// maxBytes keeps a system call short, since nothing can preempt it.
const maxBytes = 64 << 10

// A Stream behaves as the one that it wraps, deadlines included. It leaves any
// failure for an ordinary read or write to meet and report. A socket reports a
// reset only once, so that reads as io.EOF: use it where messages mark their own end.
type Stream struct {
	ordinary io.ReadWriter
	conn     syscall.RawConn // nil if there is only the ordinary way
}

// New wraps a stream that has no write deadline yet. It must be ours alone, as
// stdin is not: if anyone made it block, a read would halt the whole program.
func New(stream io.ReadWriter) *Stream {
	s := &Stream{ordinary: stream}
	polled, ok := stream.(interface {
		syscall.Conn
		SetWriteDeadline(time.Time) error
	})
	if supported && ok && polled.SetWriteDeadline(time.Time{}) == nil { // only what never blocks has deadlines
		s.conn, _ = polled.SyscallConn() // nil if it is closed
	}
	return s
}

func (s *Stream) takes(b []byte) bool { return s.conn != nil && 0 < len(b) && len(b) <= maxBytes }

func (s *Stream) Read(b []byte) (int, error) {
	var n int
	if s.takes(b) {
		_ = s.conn.Read(func(fd uintptr) (done bool) {
			n, done = read(fd, b)
			return done
		})
	}
	if n > 0 {
		return n, nil
	}
	return s.ordinary.Read(b)
}

// Offer writes what there is room for just now, and returns how much that was.
func (s *Stream) Offer(b []byte) (n int) {
	if s.takes(b) {
		_ = s.conn.Write(func(fd uintptr) bool {
			n = write(fd, b)
			return true
		})
	}
	return max(n, 0)
}

// Write is for one goroutine at a time.
func (s *Stream) Write(b []byte) (int, error) {
	taken := s.Offer(b)
	if taken == len(b) {
		return taken, nil
	}
	n, err := s.ordinary.Write(b[taken:])
	return taken + n, err
}
