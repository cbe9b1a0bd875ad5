package mcptest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
)

// Events that a journal records in addition to the methods of the messages received.
const (
	Started  = "(started)"  // a stdio server's process started
	Ended    = "(ended)"    // its stdin ended
	Request  = "(request)"  // an HTTP request of any kind arrived
	Response = "(response)" // the client answered a server request
	Aborted  = "(aborted)"  // a waiting call saw that it was cancelled
)

// An Entry is one thing that happened to a server.
type Entry struct {
	Event  string // a message's method, or one of the events above
	PID    int
	Tool   string      // the tool's name, for a tools/call
	Raw    string      // the message as received; for a Request, its method and URL
	Header http.Header // the headers, if it arrived over HTTP
}

// Params returns the message's params exactly as they were received.
func (e Entry) Params() string { return string(decode[message]([]byte(e.Raw)).Params) }

// A journal is the path of a file with one [Entry] on each line. It is a file so that a test
// can read it after the server's process has ended.
type journal string

func (j journal) write(e Entry) {
	e.PID = os.Getpid()
	file, err := os.OpenFile(string(j), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return // the test is over, and its folder has been removed
	}
	defer file.Close()
	_, _ = file.WriteString(encode(e) + "\n")
}

// Journal returns the entries for the given events in order, or all entries if no event is
// given.
func (s *Server) Journal(events ...string) []Entry {
	text, _ := os.ReadFile(string(s.journal)) // absent until something happens
	var entries []Entry
	for line := range bytes.Lines(text) {
		var e Entry
		if json.Unmarshal(line, &e) == nil && (events == nil || slices.Contains(events, e.Event)) {
			entries = append(entries, e)
		}
	}
	return entries
}

// Count returns how often an event happened or a method was received.
func (s *Server) Count(event string) int { return len(s.Journal(event)) }

// Calls returns the names of the tools that were called, in order.
func (s *Server) Calls() []string {
	var names []string
	for _, e := range s.Journal("tools/call") {
		names = append(names, e.Tool)
	}
	return names
}
