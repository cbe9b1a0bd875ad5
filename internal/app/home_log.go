package app

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

// maxHomeLogBytes limits the total size of the log files of all processes on a home.
const maxHomeLogBytes = 16 << 20

// A homeLog writes this process's part of the log in [activity.LogDir]. Its callers redact the text
// first.
type homeLog struct{ *logfile.Writer }

func (a *App) openHomeLog(home config.Home) homeLog {
	return homeLog{logfile.NewWriter(activity.LogDir(home), maxHomeLogBytes, func(err error) {
		a.Logger.Warn("the log can't be written, so talaria logs will lack these lines", "error", err)
	})}
}

func (j homeLog) add(line activity.LogLine) {
	line.PID = os.Getpid()
	encoded, _ := json.Marshal(line) // strings and numbers always encode
	j.Append(encoded)
}

// stderr logs one line of a server's stderr.
func (j homeLog) stderr(server, text string) { j.add(activity.LogLine{Server: server, Text: text}) }

// A homeLogHandler is the [slog.Handler] that copies Talaria's log to [activity.LogDir], because many
// clients hide the stderr of the programs that they start.
type homeLogHandler struct {
	log   homeLog
	bound activity.LogLine // holds the attributes that WithAttrs added
}

func (homeLogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h homeLogHandler) WithGroup(string) slog.Handler { return h }

func (h homeLogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		addAttr(&h.bound, attr)
	}
	return h
}

func (h homeLogHandler) Handle(_ context.Context, record slog.Record) error {
	line := h.bound
	for attr := range record.Attrs {
		addAttr(&line, attr)
	}
	line.Level, line.Text = strings.ToLower(record.Level.String()), record.Message+line.Text
	h.log.add(line)
	return nil
}

// addAttr adds an attribute to the line's text as key=value, except that "server" sets the Server
// field.
func addAttr(l *activity.LogLine, attr slog.Attr) {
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
