package upstream

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTheCauseOfAnExitIsFoundInStderr(t *testing.T) {
	frames := func(frame string) string { return strings.Repeat(frame+"\n", 30) }
	for _, tt := range []struct{ name, stderr, cause, advice string }{
		{
			"Node.js", "node:internal/modules/cjs/loader:1404\n  throw err;\n  ^\n\nError: Cannot find module 'pg'\n" + frames("    at onError (a.js:1:2)") + "}\nNode.js v22.1.0",
			"Error: Cannot find module 'pg'", "a module is missing",
		},
		{
			"Python", "Traceback (most recent call last):\n" + frames("    except KeyError: pass") + "ValidationError: 9 errors for Settings\n" + frames("url\n  Field required") + "failed to start",
			"ValidationError: 9 errors for Settings", "",
		},
		{
			"a group of Python exceptions", "  | ExceptionGroup: unhandled errors\n    | PermissionError: Permission denied: 'db'\n    +------------\n",
			"PermissionError: Permission denied: 'db'", "it was denied access",
		},
		{"Go", "panic: no map\n\ngoroutine 1 [running]:\n" + frames("main.run()\n\t/a.go:1"), "panic: no map", ""},
		{"npm", "npm error code E404\nnpm error 404 Not Found\nnpm error A complete log of this run can be found in: a.log\n", "npm error code E404", "its package was not found"},
		{"its own words", "error: retrying\nfatal: set the environment variable KEY\nbye\n", "fatal: set the environment variable KEY", "put the others in its env"},
		{"no word for an error", "starting\nno database", "no database", ""},
		{"silence", "", "", ""},
	} {
		log := &stderrLog{}
		writer := log.newWriter()
		fmt.Fprint(writer, tt.stderr)
		log.flush()
		exit := exitedError{errors.New("it exited"), time.Now(), writer.tail}
		fmt.Fprintln(log.newWriter(), "Error: from the next process")

		report := log.report(exit)
		wantEqual(t, tt.name, report.cause, tt.cause)
		wantEqual(t, tt.name+": the lines have the cause", strings.Contains(strings.Join(report.lines, "\n"), tt.cause), true)
		if advice := exitAdvice(exit, report.cause); !strings.Contains(advice, tt.advice) || tt.advice == "" && advice != "" {
			t.Errorf("%s: got the advice %q, want %q in it", tt.name, advice, tt.advice)
		}
	}
}

func TestAnErrorAboveTheTailIsKeptWithoutRepeatingALine(t *testing.T) {
	for following, want := range map[int]string{11: "Error: x,1,2", 13: "Error: x,1,2,3,4", 15: "Error: x,1,2,3,4", 17: "Error: x,1,2,3,[lines left out: 2],6"} {
		tail, now := &stderrTail{}, time.Now()
		tail.add("Error: x", now)
		for i := range following {
			tail.add(fmt.Sprint(i+1), now)
		}
		if got := strings.Join(tail.reportExit(now).lines, ","); !strings.HasPrefix(got, want) {
			t.Errorf("with %d more lines: got %s, want it to begin with %s", following, got, want)
		}
	}
}

func TestAnOldErrorIsNotTheCauseOfAnExit(t *testing.T) {
	tail, start := &stderrTail{}, time.Now()
	tail.add("TypeError: handled", start)
	wantEqual(t, "the cause", tail.reportExit(start.Add(time.Hour)).cause, "")
	tail.add("fatal: disk full", start.Add(time.Hour))
	wantEqual(t, "the cause", tail.reportExit(start.Add(time.Hour)).cause, "fatal: disk full")
}
