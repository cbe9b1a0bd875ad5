package app

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestADurationInAJSONLogHasItsUnit(t *testing.T) {
	var out strings.Builder
	slog.New(Options{LogJSON: true, LogLevel: slog.LevelInfo}.logHandler(&out)).Warn("paused", "for", time.Minute, "failures", 3)
	if !strings.Contains(out.String(), `"for":"1m0s","failures":3`) {
		t.Errorf("logged %s", &out)
	}
}
