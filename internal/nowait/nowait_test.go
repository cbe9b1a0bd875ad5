package nowait

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func connected(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		near.Close()
		far.Close()
	})
	return near, far
}

func TestEveryByteCrossesInOrder(t *testing.T) {
	near, far := connected(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	want := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for kind, ends := range map[string][2]io.ReadWriteCloser{"socket": {near, far}, "pipe": {w, r}} {
		out, in := New(ends[0]), New(ends[1])
		if quick := out.conn != nil && in.conn != nil; quick != supported {
			t.Errorf("a %s has the quick way: %t", kind, quick)
		}
		go func() {
			defer ends[0].Close()
			for rest, random := want, rand.New(rand.NewPCG(1, 2)); len(rest) > 0; {
				size := min(len(rest), random.IntN(2*maxBytes))
				if n, err := out.Write(rest[:size]); n != size || err != nil {
					t.Errorf("a %s took %d of %d bytes: %v", kind, n, size, err)
					return
				}
				rest = rest[size:]
			}
		}()
		if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, want) {
			t.Errorf("a %s gave %d bytes, which are not the %d that were sent: %v", kind, len(got), len(want), err)
		}
	}
}

func TestFailuresAreTheOrdinaryOnes(t *testing.T) {
	near, _ := connected(t)
	s, b := New(near), make([]byte, 1024)
	for full := false; !full; { // nobody reads, so it must come to take nothing
		full = s.Offer(b) == 0
	}
	if err := near.SetDeadline(time.Now().Add(10 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []error{os.ErrDeadlineExceeded, net.ErrClosed} {
		_, readErr := s.Read(b)
		_, writeErr := s.Write(b)
		if !errors.Is(readErr, want) || !errors.Is(writeErr, want) {
			t.Errorf("reading gave %v and writing %v, want %v", readErr, writeErr, want)
		}
		near.Close()
	}
}
