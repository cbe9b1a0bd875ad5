package wire

// A Framing is the way in which a transport separates messages.
type Framing int

// The framings of MCP's transports.
const (
	// Lines puts each message on one line, as stdio does.
	Lines Framing = iota
	// Events makes each message a server-sent event, as Streamable HTTP does.
	Events
)

// delimiters returns what is written before and after a message.
func (f Framing) delimiters() (prefix, suffix string) {
	if f == Events {
		return "event: message\ndata: ", "\n\n"
	}
	return "", "\n"
}

// Append appends m to b with its delimiters. For [Events], a nil message gives a comment line,
// which keeps an idle stream open.
func (f Framing) Append(b []byte, m *Message) []byte {
	if m == nil && f == Events {
		return append(b, ":\n\n"...)
	}
	prefix, suffix := f.delimiters()
	return append(m.Append(append(b, prefix...)), suffix...)
}
