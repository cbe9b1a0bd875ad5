package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// A TooLargeError reports a message that was skipped for its size. Reading may go on.
type TooLargeError struct {
	Limit   int
	Message Message // its id and method, if they could be found
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the message is larger than the limit of %d bytes (talaria.limits.message_bytes)", e.Limit)
}

// A messageBuffer gathers one message, or only its outline once it passes the limit.
type messageBuffer struct {
	limit        int
	data         []byte
	overflow     *salvager
	largeBuffers sync.Pool
}

// maxIdleBufferBytes is the largest gathering buffer that an idle frame keeps for good.
const maxIdleBufferBytes = 64 << 10

// grow makes room for size bytes. It doubles, where append would copy a large message five times over.
func (f *messageBuffer) grow(size int) {
	if size > maxIdleBufferBytes {
		if large, ok := f.largeBuffers.Get().(*[]byte); ok && cap(*large) >= size {
			f.data = append((*large)[:0], f.data...)
			return
		}
	}
	f.data = append(make([]byte, 0, min(max(size, 2*cap(f.data)), f.limit)), f.data...)
}

func (f *messageBuffer) write(chunk []byte) {
	if f.overflow == nil && len(f.data)+len(chunk) > f.limit {
		f.overflow = new(salvager)
		f.overflow.write(f.data)
		f.data = nil
	}
	if f.overflow != nil {
		f.overflow.write(chunk)
		return
	}
	if size := len(f.data) + len(chunk); size > cap(f.data) {
		f.grow(size)
	}
	f.data = append(f.data, chunk...)
}

// take returns the message, which the caller then owns, and starts the next.
func (f *messageBuffer) take() ([]byte, error) {
	if overflow := f.overflow; overflow != nil {
		f.overflow = nil
		return nil, &TooLargeError{f.limit, overflow.message()}
	}
	data := bytes.Clone(f.data)
	if f.data = f.data[:0]; cap(f.data) > maxIdleBufferBytes {
		f.largeBuffers.Put(new(f.data))
		f.data = nil
	}
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark))), nil
}

const byteOrderMark = "\xef\xbb\xbf"

// A LineReader reads stdio's framing: one message a line.
type LineReader struct {
	in     *bufio.Reader
	buffer messageBuffer
}

// NewLineReader reads lines of at most limit bytes from r.
func NewLineReader(r io.Reader, limit int) *LineReader {
	return &LineReader{bufio.NewReaderSize(r, 64<<10), messageBuffer{limit: limit}}
}

// Next returns the next line that is not blank, or a [*TooLargeError].
func (r *LineReader) Next() ([]byte, error) {
	for {
		chunk, readErr := r.in.ReadSlice('\n')
		r.buffer.write(bytes.TrimSuffix(chunk, []byte("\n")))
		if errors.Is(readErr, bufio.ErrBufferFull) {
			continue
		}
		if line, err := r.buffer.take(); err != nil || len(line) > 0 {
			return line, err
		}
		if readErr != nil {
			return nil, readErr
		}
	}
}
