package gateway

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"
)

func TestAConnectionKeepsOnlyItsLatestReadDeadline(t *testing.T) {
	listener, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	const soon, never = 10 * time.Millisecond, 0
	for _, c := range []struct {
		deadlines []time.Duration
		want      error
	}{
		{[]time.Duration{soon}, os.ErrDeadlineExceeded},
		{[]time.Duration{soon, never}, nil},
		{[]time.Duration{time.Hour, soon}, os.ErrDeadlineExceeded},
		{[]time.Duration{soon, time.Hour}, nil},
		{[]time.Duration{soon, 3 * soon}, os.ErrDeadlineExceeded},
		{[]time.Duration{-time.Hour}, os.ErrDeadlineExceeded},
		{[]time.Duration{-time.Hour, time.Hour}, nil},
	} {
		for _, in := range c.deadlines {
			var deadline time.Time
			if in != never {
				deadline = time.Now().Add(in)
			}
			if err := conn.SetReadDeadline(deadline); err != nil {
				t.Fatal(err)
			}
		}
		if c.want == nil {
			time.AfterFunc(5*soon, func() { _, _ = client.Write([]byte("x")) })
		}
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, c.want) {
			t.Errorf("after the deadlines %v, reading gave %v, want %v", c.deadlines, err, c.want)
		}
	}
}
