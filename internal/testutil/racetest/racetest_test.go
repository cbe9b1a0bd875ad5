package racetest

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// writersVariable makes the test binary a child in which goroutines write to one
// variable. Its value has one word for each goroutine.
const writersVariable = "RACETEST_WRITERS"

func TestMain(m *testing.M) {
	writers := strings.Fields(os.Getenv(writersVariable))
	if len(writers) == 0 {
		m.Run()
		return
	}
	var last string
	var group sync.WaitGroup
	for _, name := range writers {
		group.Go(func() { last = name })
	}
	group.Wait()
	fmt.Println(last)
	// Unlike os.Exit, this does not let the race detector change the exit status.
	syscall.Exit(0)
}

// errorRecorder keeps errors instead of failing the test.
type errorRecorder struct {
	testing.TB
	errors strings.Builder
}

func (r *errorRecorder) Errorf(format string, args ...any) {
	fmt.Fprintf(&r.errors, format, args...)
}

// errorsFromChild runs a child with the given writers, and returns the errors that Options reported.
func errorsFromChild(t *testing.T, writers string) string {
	recorder := &errorRecorder{}
	t.Run(writers, func(t *testing.T) {
		recorder.TB = t
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env = append(os.Environ(), writersVariable+"="+writers, "GORACE="+Options(recorder))
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	})
	return recorder.errors.String()
}

func TestARaceInAChildFailsTheTestUnderTheDetector(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	wantReport := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	got := errorsFromChild(t, "first second")
	if strings.Contains(got, "WARNING: DATA RACE") != wantReport {
		t.Errorf("got the errors %q; want a race report: %t", got, wantReport)
	}
}

func TestAChildWithoutARacePasses(t *testing.T) {
	got := errorsFromChild(t, "only")
	if got != "" {
		t.Errorf("got the errors %q, want none", got)
	}
}
