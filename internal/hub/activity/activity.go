// Package activity keeps a record of each call.
package activity

import (
	"encoding/json"
	"math"
	"path/filepath"
	"strconv"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes.
const (
	OK        Outcome = "ok"
	Error     Outcome = "error"  // the server's own: isError, or a protocol error
	Failed    Outcome = "failed" // on the way: a timeout, a lost connection, a full queue
	Denied    Outcome = "denied" // it needed an approval that it did not get
	Cancelled Outcome = "cancelled"
	Refused   Outcome = "refused" // it was malformed, was over the rate, or named nothing that its caller may see
	Started   Outcome = "started" // it started a task, whose own outcome follows in a second record
)

// Outcomes returns them all.
func Outcomes() []Outcome { return []Outcome{OK, Error, Failed, Denied, Cancelled, Refused, Started} }

// A Record is one finished call. The log and the metrics both take it.
type Record struct {
	Time          time.Time       `json:"time"` // of its end; the log sets it
	Caller        string          `json:"caller"`
	Method        string          `json:"method"`
	Server        string          `json:"server,omitempty"`
	Tool          string          `json:"tool"` // the server's own name; as asked for, if it was refused
	Outcome       Outcome         `json:"outcome"`
	Milliseconds  float64         `json:"duration_ms"`
	ArgumentBytes int             `json:"argument_bytes"`
	ResultBytes   int             `json:"result_bytes"`
	Arguments     json.RawMessage `json:"arguments,omitempty"`
}

// Bounds on the log.
const (
	maxLogBytes      = 64 << 20 // of all processes on a home
	maxNameBytes     = 512
	maxArgumentBytes = 16 << 10
)

// Dir holds a home's log. Its lines are [Record] values.
func Dir(home config.Home) string { return filepath.Join(home.StateDir(), "activity") }

// A Log is this process's part of the home's log.
type Log struct {
	*logfile.Writer
	redactor *redact.Redactor
}

// NewLog returns a log that must be closed. It tells failed when it can't write.
func NewLog(home config.Home, redactor *redact.Redactor, failed func(error)) *Log {
	return &Log{logfile.NewWriter(Dir(home), maxLogBytes, failed), redactor}
}

// Add appends a record without waiting for the disk. It is encoded by hand,
// because every call pays for it.
func (l *Log) Add(r *Record, settings config.Activity) {
	if !settings.Enabled {
		return
	}
	name := r.Tool
	// A tool's name is the server's, but a URI or an unknown name is the caller's own text.
	if r.Method != wire.CallTool || r.Outcome == Refused {
		name = l.redactor.String(name)
	}
	line := make([]byte, 0, 256)
	line = wire.AppendQuote(append(line, `{"caller":`...), r.Caller)
	line = wire.AppendQuote(append(line, `,"method":`...), r.Method)
	if r.Server != "" {
		line = wire.AppendQuote(append(line, `,"server":`...), r.Server)
	}
	line = wire.AppendQuote(append(line, `,"tool":`...), name[:min(len(name), maxNameBytes)])
	line = wire.AppendQuote(append(line, `,"outcome":`...), string(r.Outcome))
	// Without a fixed precision, formatting takes its quick way.
	line = strconv.AppendFloat(append(line, `,"duration_ms":`...), math.Round(r.Milliseconds*1000)/1000, 'f', -1, 64)
	line = strconv.AppendInt(append(line, `,"argument_bytes":`...), int64(r.ArgumentBytes), 10)
	line = strconv.AppendInt(append(line, `,"result_bytes":`...), int64(r.ResultBytes), 10)
	if settings.Arguments && r.Arguments != nil && len(r.Arguments) <= maxArgumentBytes {
		line = append(append(line, `,"arguments":`...), wire.Compact(l.redactor.JSON(r.Arguments))...)
	}
	l.Append(append(line, '}'))
}
