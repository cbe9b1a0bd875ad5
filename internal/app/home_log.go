package app

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

// maxHomeLogBytes limits the total size of the log files of all processes on a home.
const maxHomeLogBytes = 16 << 20

// LogDir returns the folder of the log that talaria logs shows. Its lines are [LogLine]
// values.
func LogDir(home config.Home) string { return filepath.Join(home.StateDir(), "logs") }

// A LogLine is a line of a server's stderr or, if it has a level, of Talaria's log.
type LogLine struct {
	PID    int    `json:"pid"` // of the Talaria process
	Server string `json:"server,omitempty"`
	Level  string `json:"level,omitempty"`
	Text   string `json:"text"`
}

// A homeLog writes this process's part of the log in [LogDir]. Its callers redact the text
// first.
type homeLog struct{ *logfile.Writer }

func (a *App) openHomeLog(home config.Home) homeLog {
	return homeLog{logfile.NewWriter(LogDir(home), maxHomeLogBytes, func(err error) {
		a.Logger.Warn("the log can't be written, so talaria logs will lack these lines", "error", err)
	})}
}

func (j homeLog) add(line LogLine) {
	line.PID = os.Getpid()
	encoded, _ := json.Marshal(line) // strings and numbers always encode
	j.Append(encoded)
}

// stderr logs one line of a server's stderr.
func (j homeLog) stderr(server, text string) { j.add(LogLine{Server: server, Text: text}) }

// A homeLogHandler is the [slog.Handler] that copies Talaria's log to [LogDir], because many
// clients hide the stderr of the programs that they start.
type homeLogHandler struct {
	log   homeLog
	bound LogLine // holds the attributes that WithAttrs added
}

func (homeLogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h homeLogHandler) WithGroup(string) slog.Handler { return h }

func (h homeLogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.bound.addAttr(attr)
	}
	return h
}

func (h homeLogHandler) Handle(_ context.Context, record slog.Record) error {
	line := h.bound
	for attr := range record.Attrs {
		line.addAttr(attr)
	}
	line.Level, line.Text = strings.ToLower(record.Level.String()), record.Message+line.Text
	h.log.add(line)
	return nil
}

// addAttr adds an attribute to the line's text as key=value, except that "server" sets the Server
// field.
func (l *LogLine) addAttr(attr slog.Attr) {
	value := attr.Value.String()
	if attr.Key == "server" {
		l.Server = value
		return
	}
	if value == "" || strings.ContainsAny(value, " \n\"") {
		value = strconv.Quote(value)
	}
	l.Text += fmt.Sprintf(" %s=%s", attr.Key, value)
}
