package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// A pipe is the stdio connection to a gateway. All clients of that gateway share it.
type pipe struct {
	in      io.Writer
	lastID  atomic.Int64
	waiting sync.Map // maps a request's id to the *client that waits for it
	ended   chan struct{}
}

// newPipe returns a pipe, and starts a goroutine that delivers its answers until the gateway
// exits.
func newPipe(in io.Writer, out io.Reader) *pipe {
	p := &pipe{in: in, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		for lines := newLineScanner(out); lines.Scan(); {
			id, _, _ := cutID(lines.Bytes())
			if waiting, ok := p.waiting.LoadAndDelete(string(id)); ok {
				c := waiting.(*client)
				c.body.Reset()
				c.body.Write(lines.Bytes())
				c.answered <- struct{}{}
			}
		}
	}()
	return p
}

// send writes a message. If it is a request, send waits until the answer is in c.body.
func (p *pipe) send(c *client, message string) error {
	id, _, wantsAnswer := cutID([]byte(message))
	if wantsAnswer {
		p.waiting.Store(string(id), c)
	}
	if _, err := io.WriteString(p.in, message+"\n"); err != nil || !wantsAnswer {
		return err
	}
	select {
	case <-c.answered:
		return nil
	case <-p.ended:
		return errors.New("the gateway has ended")
	}
}

// newLineScanner returns a scanner of lines. Unlike [bufio.ScanLines], it does not search a
// long line from its start again after each read, which would take quadratic time.
func newLineScanner(r io.Reader) *bufio.Scanner {
	lines, searched := bufio.NewScanner(r), 0
	lines.Buffer(make([]byte, 64<<10), 64<<20)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		i := bytes.IndexByte(data[searched:], '\n')
		if i < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + i
		searched = 0
		return end + 1, data[:end], nil
	})
	return lines
}
