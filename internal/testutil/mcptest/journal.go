package mcptest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
)

// Events that a journal holds beside the methods of messages.
const (
	Started  = "(started)"  // a process began
	Ended    = "(ended)"    // its stdin ended
	Request  = "(request)"  // an HTTP request of any kind came
	Response = "(response)" // the client answered a question
	Aborted  = "(aborted)"  // a waiting call saw that it was cancelled
)

// An Entry is one thing that happened to a server.
type Entry struct {
	Event  string // a message's method, or one of the events above
	PID    int
	Tool   string      // of a tools/call
	Raw    string      // the message as it came; for a Request, its method and URL
	Header http.Header // of the HTTP request
}

// Params returns the message's params as they came.
func (e Entry) Params() string { return string(decode[message]([]byte(e.Raw)).Params) }

// A journal is a file, so that it outlives the processes that write it.
type journal string

func (j journal) write(e Entry) {
	e.PID = os.Getpid()
	file, err := os.OpenFile(string(j), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return // the test is over, and its folder gone
	}
	defer file.Close()
	_, _ = file.WriteString(encode(e) + "\n")
}

// Journal returns, in order, the entries for the given events, or else all.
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

// Count returns how often an event happened or a method came.
func (s *Server) Count(event string) int { return len(s.Journal(event)) }

// Calls returns the names of the tools that were called, in order.
func (s *Server) Calls() []string {
	var names []string
	for _, e := range s.Journal("tools/call") {
		names = append(names, e.Tool)
	}
	return names
}
