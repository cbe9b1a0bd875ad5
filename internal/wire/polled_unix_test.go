//go:build unix

package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// Nobody reads until all is posted, so a sender that waited would hang, and writes end in the middle of messages.
func TestAPolledPipeKeepsTheOrderAndNeverWaits(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	polled, restore := Polled(w, os.Stderr)
	out := NewOutbox(polled, Lines, 64<<20)
	var want []byte
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 300 {
		size := random.IntN(maxCopiedBytes * 3 / 2)
		m := &Message{ID: Quote("id"), Result: Quote(strings.Repeat(string(rune('a'+i%26)), size))}
		if position, err := out.Post(m); err != nil || position != int64(len(want)) {
			t.Fatalf("message %d has the position %d, want %d: %v", i, position, len(want), err)
		}
		want = Lines.Append(want, m)
	}
	go func() {
		out.Close()
		restore()
		w.Close()
	}()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d bytes came, which are not the %d that were posted: %v", len(got), len(want), err)
	}
}
