// Package activity keeps a record of each call that passes through the hub.
//
// The hub produces a [Record] for each call. A [Log] appends records to the home's activity log,
// a [Filter] selects among them when the log is read, and a [Trend] counts recent ones in memory.
// [Find] returns one call with the lines that its server wrote, and a [Summary] adds up many.
package activity

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	// OK means that the call returned a result without isError.
	OK Outcome = "ok"
	// Error means that the server answered with isError or with a protocol error.
	Error Outcome = "error"
	// Failed means that the call got no answer, because of a timeout, a lost connection or a full
	// queue, for example.
	Failed Outcome = "failed"
	// Denied means that the call broke a rule, or needed an approval and did not get it.
	Denied Outcome = "denied"
	// Withheld means that the call ran, and the scan kept its result from the caller.
	Withheld Outcome = "withheld"
	// Cancelled means that the caller gave up.
	Cancelled Outcome = "cancelled"
	// Refused means that the call was malformed, was over its caller's rate, or named nothing that
	// its caller may see.
	Refused Outcome = "refused"
	// Started means that the call started a task, whose outcome follows in a second record.
	Started Outcome = "started"
)

// Outcomes returns every outcome.
func Outcomes() []Outcome {
	return []Outcome{OK, Error, Failed, Denied, Withheld, Cancelled, Refused, Started}
}

// A Record describes one finished call. It is the input of both the log and the metrics. [Log.Add]
// encodes it without reflection, so a new field must be added there too.
type Record struct {
	Time time.Time `json:"time"` // when the call ended; set by the log
	// ID identifies the call. A task's two records have the same one, and those of the first release have none.
	ID     string `json:"id,omitempty"`
	PID    int    `json:"pid,omitempty"` // of the Talaria process; set by the log
	Caller string `json:"caller"`        // the principal
	// CallerName is an OIDC caller's email address or name.
	CallerName string `json:"caller_name,omitempty"`
	Client     string `json:"client,omitempty"`  // what the caller's client calls itself
	Project    string `json:"project,omitempty"` // the folder in which that client works

	ScriptID string `json:"script_id,omitempty"` // the ID of the tool_script call whose script made this one

	Method        string `json:"method"`
	Server        string `json:"server,omitempty"`
	ServerProject string `json:"server_project,omitempty"` // the folder of the project whose own server it is
	Tool          string `json:"tool"`                     // the original name or URI, or the requested one if no server has it
	OfferedName   string `json:"offered_name,omitempty"`   // of a tool or a prompt

	Outcome Outcome `json:"outcome"`
	// Reason says why the outcome is not OK. It may quote the server, and only the log redacts and shortens it.
	Reason     string `json:"reason,omitempty"`
	ApprovedBy string `json:"approved_by,omitempty"` // who allowed a call that needed approval
	Granted    bool   `json:"always,omitempty"`      // whether their answer was "always"
	// Guards lists what the result guards did.
	Guards []registry.GuardAction `json:"guards,omitempty"`

	Milliseconds  float64         `json:"duration_ms"`
	ArgumentBytes int             `json:"argument_bytes"`
	ResultBytes   int             `json:"result_bytes"`
	Arguments     json.RawMessage `json:"arguments,omitempty"`
	// Repeated marks a refusal like one that was logged just before. The metrics count it, and the log leaves it out.
	Repeated bool `json:"-"`
	// ErrorCode is the code of the JSON-RPC error with which the call ended, or 0. Only traces use it.
	ErrorCode int64 `json:"-"`
}

// ServerID returns the [config.Server.ID] of the record's server, or "" if it has none.
func (r Record) ServerID() string { return config.ServerID(r.Server, r.ServerProject) }

// CallerText returns the caller for people: its name if the record has one, and its principal.
func (r Record) CallerText() string {
	if r.CallerName == "" {
		return r.Caller
	}
	return r.CallerName + " (" + r.Caller + ")"
}

// Target returns what was called, as SERVER:TOOL if a server has it.
func (r Record) Target() string {
	if r.Server == "" {
		return r.Tool
	}
	return r.ServerID() + ":" + r.Tool
}

// Approval says who approved the call, as in "once by ada@laptop". It returns "" if nobody is on record.
func (r Record) Approval() string {
	switch {
	case r.ApprovedBy == "":
		return ""
	case r.Granted:
		return "always by " + r.ApprovedBy
	}
	return "once by " + r.ApprovedBy
}

// GuardActions says what the result guards did, as in "redacted and cut".
func (r Record) GuardActions() string {
	var actions []string
	for _, action := range r.Guards {
		actions = append(actions, string(action))
	}
	return strings.Join(actions, " and ")
}

// Began returns when the call began.
func (r Record) Began() time.Time {
	return r.Time.Add(-time.Duration(r.Milliseconds * float64(time.Millisecond)))
}

// NewID returns a random id for a record. It is not a secret.
func NewID() string {
	const smallest = 1 << 44 // The ids have twelve hexadecimal digits.
	return strconv.FormatUint(smallest+rand.Uint64N(15*smallest), 16)
}

// Limits on the log.
const (
	maxLogBytes      = 64 << 20 // for the files of all processes that use one home
	maxNameBytes     = 512      // A longer name or URI is truncated.
	maxArgumentBytes = 16 << 10 // Larger arguments are left out.
	maxReasonRunes   = 1000     // A longer reason is truncated.
	// maxRedactedBytes is how much of a reason is searched for secrets. It is far more than is kept, so
	// that a secret is not cut in half, and so missed.
	maxRedactedBytes = 32 << 10
)

// Dir returns the directory of a home's activity log. Each line of its files is a [Record] in JSON.
func Dir(home config.Home) string { return filepath.Join(home.StateDir(), "activity") }

// A Log writes this process's part of the home's activity log. It is safe for concurrent use.
type Log struct {
	*logfile.Writer
	redactor *redact.Redactor
	pid      int
}

// NewLog returns a log, which must be closed. The log calls failed when it can't write.
func NewLog(home config.Home, redactor *redact.Redactor, failed func(error)) *Log {
	return &Log{logfile.NewWriter(Dir(home), maxLogBytes, failed), redactor, os.Getpid()}
}

// Add appends a record, if the settings enable the log. It does not wait for the disk. It builds the
// JSON directly, because encoding/json would slow down every call.
func (l *Log) Add(r *Record, settings config.Activity) {
	if !settings.Enabled || r.Repeated {
		return
	}
	name := r.Tool
	// The name of a known tool comes from its server. A URI or an unknown name comes from the
	// caller, and may contain a secret.
	if r.Method != wire.CallTool || r.Outcome == Refused {
		name = l.redactor.String(name)
	}
	line := make([]byte, 0, 512)
	line = strconv.AppendInt(append(line, `{"pid":`...), int64(l.pid), 10)
	line = appendIfSet(line, `,"id":`, r.ID)
	line = appendIfSet(line, `,"script_id":`, r.ScriptID)
	line = wire.AppendQuote(append(line, `,"caller":`...), r.Caller)
	line = appendIfSet(line, `,"caller_name":`, r.CallerName)
	line = appendIfSet(line, `,"client":`, r.Client)
	line = appendIfSet(line, `,"project":`, r.Project)
	line = wire.AppendQuote(append(line, `,"method":`...), r.Method)
	line = appendIfSet(line, `,"server":`, r.Server)
	line = appendIfSet(line, `,"server_project":`, r.ServerProject)
	line = wire.AppendQuote(append(line, `,"tool":`...), name[:min(len(name), maxNameBytes)])
	line = appendIfSet(line, `,"offered_name":`, r.OfferedName[:min(len(r.OfferedName), maxNameBytes)])
	line = wire.AppendQuote(append(line, `,"outcome":`...), string(r.Outcome))
	if settings.Reasons && r.Reason != "" {
		reason := l.redactor.String(r.Reason[:min(len(r.Reason), maxRedactedBytes)])
		line = appendIfSet(line, `,"reason":`, redact.OneLine(reason, maxReasonRunes))
	}
	line = appendIfSet(line, `,"approved_by":`, r.ApprovedBy)
	if r.Granted {
		line = append(line, `,"always":true`...)
	}
	if r.Guards != nil {
		guards, _ := json.Marshal(r.Guards) // Strings always encode.
		line = append(append(line, `,"guards":`...), guards...)
	}
	// Rounding first is faster than having strconv format with a fixed precision.
	line = strconv.AppendFloat(append(line, `,"duration_ms":`...), math.Round(r.Milliseconds*1000)/1000, 'f', -1, 64)
	line = strconv.AppendInt(append(line, `,"argument_bytes":`...), int64(r.ArgumentBytes), 10)
	line = strconv.AppendInt(append(line, `,"result_bytes":`...), int64(r.ResultBytes), 10)
	if settings.Arguments && r.Arguments != nil && len(r.Arguments) <= maxArgumentBytes {
		line = append(append(line, `,"arguments":`...), wire.Compact(l.redactor.JSON(r.Arguments))...)
	}
	l.Append(append(line, '}'))
}

// appendIfSet appends a member's prefix and its value, unless that is empty.
func appendIfSet(line []byte, prefix, value string) []byte {
	if value == "" {
		return line
	}
	return wire.AppendQuote(append(line, prefix...), value)
}
