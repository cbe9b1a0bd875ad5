package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// An Event is one server-sent event.
type Event struct {
	Name string
	Data []byte
}

// An EventReader reads a text/event-stream. It is not safe for concurrent use.
type EventReader struct {
	LastID string        // the id of the latest complete event, for resuming the stream
	Retry  time.Duration // how long the server asks us to wait before resuming

	in      *bufio.Reader
	data    messageBuffer // the data lines of the current event
	afterCR bool          // the previous line ended with CR, so an LF that follows belongs to it
}

// maxFieldBytes limits the length of a line that is not a data line. A longer one is ignored.
const maxFieldBytes = 4096

// NewEventReader reads events of at most limit bytes from r.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{in: bufio.NewReader(r), data: messageBuffer{limit: limit}}
}

// Next returns the next event that has data. For an event over the limit it returns a
// [*TooLargeError], and at the end of the stream [io.EOF].
func (r *EventReader) Next() (Event, error) {
	var event Event
	id := r.LastID
	for {
		field, isData, err := r.readLine()
		if errors.Is(err, io.EOF) {
			// Some servers end the stream without the blank line after the last event.
			// That event is accepted if its data is complete JSON.
			event.Data, err = r.data.take()
			if err != nil || Validate(event.Data, AnyKeys) == nil {
				r.LastID = id
				return event, err
			}
			err = io.EOF
		}
		if err != nil {
			return Event{}, err
		}
		if len(field) > maxFieldBytes {
			continue
		}
		field = bytes.TrimPrefix(field, []byte(byteOrderMark))
		// A blank line ends the event.
		if !isData && len(field) == 0 {
			r.LastID = id
			event.Data, err = r.data.take()
			if err != nil || len(event.Data) > 0 {
				return event, err
			}
			event = Event{}
		}
		name, value, _ := bytes.Cut(field, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "event":
			event.Name = string(value)
		case "id":
			// The id is sent back in an HTTP header, so one with a control character is
			// ignored.
			if !bytes.ContainsFunc(value, func(c rune) bool { return c < ' ' || c == 0x7f }) {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// readLine reads one line, which ends with LF, CR or CRLF. The value of a data line is
// appended to r.data, and isData is set. Any other line is returned as field; it is truncated
// somewhere after maxFieldBytes.
func (r *EventReader) readLine() (field []byte, isData bool, err error) {
	for {
		if _, err := r.in.Peek(1); err != nil {
			return nil, false, err
		}
		chunk, _ := r.in.Peek(r.in.Buffered())
		if r.afterCR {
			r.afterCR = false
			if chunk[0] == '\n' {
				_, _ = r.in.Discard(1) // discarding buffered bytes can't fail
				continue
			}
		}
		end, used := lineEnd(chunk), len(chunk)
		if end >= 0 {
			r.afterCR = chunk[end] == '\r'
			chunk, used = chunk[:end], end+1
		}
		if isData {
			r.data.write(chunk)
		} else if len(field) <= maxFieldBytes {
			field = append(field, chunk...)
			value, ok := bytes.CutPrefix(bytes.TrimPrefix(field, []byte(byteOrderMark)), []byte("data:"))
			// Wait for the byte after the colon, since it may be the optional space.
			if ok && (len(value) > 0 || end >= 0) {
				if len(r.data.data) > 0 {
					r.data.write([]byte("\n"))
				}
				r.data.write(bytes.TrimPrefix(value, []byte(" ")))
				field, isData = nil, true
			}
		}
		_, _ = r.in.Discard(used) // discarding buffered bytes can't fail
		if end >= 0 {
			return field, isData, nil
		}
	}
}

// lineEnd returns the index of the first CR or LF in b, or -1 if there is none.
func lineEnd(b []byte) int {
	lf := bytes.IndexByte(b, '\n')
	if lf >= 0 {
		b = b[:lf]
	}
	if cr := bytes.IndexByte(b, '\r'); cr >= 0 {
		return cr
	}
	return lf
}
