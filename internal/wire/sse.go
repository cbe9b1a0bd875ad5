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

// An EventReader reads a text/event-stream.
type EventReader struct {
	LastID string        // of the latest complete event, for resuming the stream
	Retry  time.Duration // how long the server asks us to wait before resuming

	in      *bufio.Reader
	data    messageBuffer
	afterCR bool
}

// maxFieldBytes bounds the lines other than data. A longer one is ignored.
const maxFieldBytes = 4096

// NewEventReader reads events of at most limit bytes from r.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{in: bufio.NewReader(r), data: messageBuffer{limit: limit}}
}

// Next returns the next event that has data, or a [*TooLargeError].
func (r *EventReader) Next() (Event, error) {
	var event Event
	id := r.LastID
	for {
		field, isData, err := r.readLine()
		if errors.Is(err, io.EOF) {
			// Some servers end the stream without the blank line after the last event.
			if event.Data, err = r.data.take(); err != nil || Validate(event.Data, AnyKeys) == nil {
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
		if !isData && len(field) == 0 {
			r.LastID = id
			if event.Data, err = r.data.take(); err != nil || len(event.Data) > 0 {
				return event, err
			}
			event = Event{}
		}
		name, value, _ := bytes.Cut(field, []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(name) {
		case "event":
			event.Name = string(value)
		case "id":
			if !bytes.ContainsFunc(value, func(c rune) bool { return c < ' ' || c == 0x7f }) { // it goes back in a header
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// readLine reads up to LF, CR or CRLF. A data line goes straight into r.data.
func (r *EventReader) readLine() (field []byte, isData bool, err error) {
	for {
		if _, err := r.in.Peek(1); err != nil {
			return nil, false, err
		}
		chunk, _ := r.in.Peek(r.in.Buffered())
		if r.afterCR {
			if r.afterCR = false; chunk[0] == '\n' {
				_, _ = r.in.Discard(1) // it is buffered
				continue
			}
		}
		end, used := lineEnd(chunk), len(chunk)
		if end >= 0 {
			r.afterCR, chunk, used = chunk[end] == '\r', chunk[:end], end+1
		}
		if isData {
			r.data.write(chunk)
		} else if len(field) <= maxFieldBytes {
			field = append(field, chunk...)
			value, ok := bytes.CutPrefix(bytes.TrimPrefix(field, []byte(byteOrderMark)), []byte("data:"))
			if ok && (len(value) > 0 || end >= 0) {
				if len(r.data.data) > 0 {
					r.data.write([]byte("\n"))
				}
				r.data.write(bytes.TrimPrefix(value, []byte(" ")))
				field, isData = nil, true
			}
		}
		_, _ = r.in.Discard(used) // it is buffered
		if end >= 0 {
			return field, isData, nil
		}
	}
}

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
