package activity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// logMargin is how long before and after a call its server's lines are shown with it.
	logMargin = 2 * time.Second
	// maxLinesShown limits those lines. The last ones are kept.
	maxLinesShown = 200
)

// A Detail is one call's record, with what was logged about its server at the time.
type Detail struct {
	Record
	Log []TimedLine `json:"log"` // oldest first
}

// ErrNotFound means that the log has no record with an id.
var ErrNotFound = errors.New("no call with that id is on record")

// Find returns the latest record with an id, or [ErrNotFound].
func Find(home config.Home, id string) (Detail, error) {
	var d Detail
	hasID := func(entry logfile.Entry) bool {
		return bytes.Contains(entry.JSON, []byte(id)) && wire.HasText(wire.Lookup(entry.JSON, "id"), id)
	}
	found, _, err := logfile.Last(Dir(home), 1, math.MaxInt64, hasID)
	if err != nil {
		return d, fmt.Errorf("reading the activity log: %w", err)
	}
	if len(found) == 0 {
		return d, ErrNotFound
	}
	if err := json.Unmarshal(found[0].JSON, &d.Record); err != nil {
		return d, fmt.Errorf("the record is damaged: %w", err)
	}
	d.Log, err = linesAround(home, d.Record)
	return d, err
}

// linesAround returns what the process that made a record logged about the record's server, from shortly
// before the call until shortly after it.
func linesAround(home config.Home, r Record) ([]TimedLine, error) {
	lines := []TimedLine{}
	if r.Server == "" {
		return lines, nil
	}
	from, to := r.Began().Add(-logMargin), r.Time.Add(logMargin)
	entries, _, err := logfile.Last(LogDir(home), maxLinesShown, math.MaxInt64, func(entry logfile.Entry) bool {
		if entry.Time.Before(from) || entry.Time.After(to) {
			return false
		}
		line, concerns := DecodeLine(entry, r.Server)
		return concerns && (line.PID == r.PID || line.Dropped > 0)
	})
	if err != nil {
		return nil, fmt.Errorf("reading the log: %w", err)
	}
	for _, entry := range slices.Backward(entries) {
		line, _ := DecodeLine(entry, r.Server)
		lines = append(lines, line)
	}
	return lines, nil
}
