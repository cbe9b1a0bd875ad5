package config

// Isolation says who shares a connection to a server.
type Isolation string

// The values of the isolate key.
const (
	// IsolateDefault means that the key is not set, so the way of serving decides.
	IsolateDefault Isolation = ""
	// IsolateNone gives everyone the same connection.
	IsolateNone Isolation = "none"
	// IsolateProject gives each project folder its own connection.
	IsolateProject Isolation = "project"
	// IsolateCaller gives each principal its own connection.
	IsolateCaller Isolation = "caller"
	// IsolateClient gives each stdio connection or HTTP session its own connection.
	IsolateClient Isolation = "client"
)

// readIsolation reads the isolate key. A value that can't be read is an error, because sharing a
// connection by mistake would mix the clients' state.
func (s *sectionReader) readIsolation(f field) Isolation {
	const want = "none, project, caller or client"
	word, ok := s.word(f, Error, want)
	if ok && !inWordList(word, "none project caller client") {
		s.reportInvalid(Error, f, want)
		return IsolateDefault
	}
	return Isolation(word)
}

// requireCallerIsolation keeps callers from sharing a connection to a server. f is the server's isolate key,
// and feature names what needs this.
func (s *sectionReader) requireCallerIsolation(srv *Server, f field, feature string) {
	switch srv.Isolate {
	case IsolateDefault:
		srv.Isolate = IsolateCaller
	case IsolateNone, IsolateProject:
		s.report(Error, f.line, feature+" needs a connection for each caller", "remove isolate, or set it to caller or client")
	default:
	}
}
