package activity

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

// LogDir returns the folder of the log that talaria logs shows. Its lines are [LogLine] values.
func LogDir(home config.Home) string { return filepath.Join(home.StateDir(), "logs") }

// A LogLine is a line of a server's stderr or, if it has a level, of Talaria's log.
type LogLine struct {
	PID    int    `json:"pid"` // of the Talaria process
	Server string `json:"server,omitempty"`
	Level  string `json:"level,omitempty"`
	Text   string `json:"text"`
}

// A TimedLine is a [LogLine] as it is read from the log. It is the JSON of talaria logs.
type TimedLine struct {
	Time time.Time `json:"time"`
	LogLine
	Dropped int `json:"dropped,omitempty"` // how many lines were lost here
}

// DecodeLine decodes an entry of the log in [LogDir], and reports whether it concerns the server. Every
// entry concerns the server "".
func DecodeLine(entry logfile.Entry, server string) (line TimedLine, concerns bool) {
	if err := json.Unmarshal(entry.JSON, &line); err != nil {
		return line, false
	}
	if line.Dropped > 0 { // The dropped lines may have been about any server.
		lines := fmt.Sprintf("%d lines", line.Dropped)
		if line.Dropped == 1 {
			lines = "1 line"
		}
		line.Level, line.Text = "warn", lines+" came faster than the log could be written, and went unrecorded"
	}
	return line, server == "" || line.Server == server || line.Dropped > 0
}
