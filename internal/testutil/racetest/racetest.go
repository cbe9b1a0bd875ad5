// Package racetest makes a data race in a test's child process fail that test. Set the
// child's GORACE variable to the result of [Options].
//
// Under go test -race, a child that re-runs the test binary has the race
// detector too. By default its reports go to its stderr, which a test may not
// read, and change its exit status only if it exits by itself.
package racetest

import (
	"os"
	"path/filepath"
	"testing"
)

// Options returns a value for the GORACE variable of child processes. They write
// their race reports to files, and each file fails t when t ends. Call it before
// registering the cleanups that stop the children, so that the check runs after
// them. A binary without the race detector ignores the variable.
func Options(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		files, err := os.ReadDir(dir)
		if err != nil {
			t.Errorf("listing race reports: %v", err)
		}
		for _, file := range files {
			report, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				t.Errorf("reading a race report: %v", err)
				continue
			}
			t.Errorf("a child process had a data race:\n%s", report)
		}
	})
	// Without atexit_sleep_ms, the detector sleeps for a second at each exit.
	return `atexit_sleep_ms=0 log_path="` + filepath.Join(dir, "race") + `"`
}
