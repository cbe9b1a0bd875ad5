package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
)

// A floor is the baseline for the measurements: an HTTP relay that does the least possible
// work. It only replaces each message's id and copies the rest.
type floor struct {
	stub    io.Writer
	lastID  atomic.Int64
	waiting sync.Map // maps the relay's id to a chan []byte for the answer after its id
}

// startStub starts a stub server, and returns its stdin and stdout. The stub exits when this
// process does, because its input then ends.
func startStub(tools int) (io.Writer, io.Reader, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	stub := exec.Command(self, "stub", strconv.Itoa(tools))
	stdin, inErr := stub.StdinPipe()
	stdout, outErr := stub.StdoutPipe()
	return stdin, stdout, errors.Join(inErr, outErr, stub.Start())
}

// serveLineRelay is the baseline for stdio. It copies whole lines to and from a new stub,
// without changing their ids.
func serveLineRelay(tools int) error {
	stdin, stdout, err := startStub(tools)
	if err != nil {
		return err
	}
	relay := func(to io.Writer, from io.Reader) {
		for lines := newLineScanner(from); lines.Scan(); {
			_, _ = to.Write(append(lines.Bytes(), '\n')) // the client detects a missing answer
		}
	}
	go relay(os.Stdout, stdout)
	relay(stdin, os.Stdin)
	return nil
}

// serveFloor runs a [floor] in front of a new stub, until that stub exits.
func serveFloor(tools int) error {
	stdin, stdout, stubErr := startStub(tools)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(stubErr, err); err != nil {
		return err
	}
	f := &floor{stub: stdin}
	go func() {
		f.readAnswers(stdout)
		listener.Close()
	}()
	fmt.Fprintf(os.Stderr, "msg=listening url=http://%s/mcp\n", listener.Addr())
	return http.Serve(listener, f)
}

// cutID splits a message that starts with idPrefix into its id and the text after the comma
// that follows. ok is false for a notification.
func cutID(message []byte) (id, rest []byte, ok bool) {
	message, ok = bytes.CutPrefix(message, []byte(idPrefix))
	if !ok {
		return nil, nil, false
	}
	return bytes.Cut(message, []byte(","))
}

func (f *floor) readAnswers(stub io.Reader) {
	for lines := newLineScanner(stub); lines.Scan(); {
		id, rest, _ := cutID(lines.Bytes())
		if answer, ok := f.waiting.LoadAndDelete(string(id)); ok {
			answer.(chan []byte) <- bytes.Clone(rest)
		}
	}
}

func (f *floor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	id, request, ok := cutID(body)
	if !ok {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	ours, answer := strconv.FormatInt(f.lastID.Add(1), 10), make(chan []byte, 1)
	f.waiting.Store(ours, answer)
	fmt.Fprintf(f.stub, "%s%s,%s\n", idPrefix, ours, request)
	rest := <-answer
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(idPrefix)+len(id)+1+len(rest)))
	fmt.Fprintf(w, "%s%s,", idPrefix, id)
	_, _ = w.Write(rest) // the client detects a missing answer
}
