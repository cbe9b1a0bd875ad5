package script

import (
	"bufio"
	_ "embed" // for the prelude
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"modernc.org/quickjs"
)

// This file runs in the child.

//go:embed prelude.js
var prelude string

func init() {
	if len(os.Args) != 2 || os.Args[1] != childArgument {
		return
	}
	// Ctrl-C reaches every process of a terminal, and the parent decides what becomes of its calls.
	signal.Ignore(os.Interrupt)
	fmt.Fprintln(os.Stderr, serveParent())
	syscall.Exit(1)
}

// An engine is QuickJS with one script. It has no module loader, and none of QuickJS's system libraries.
type engine struct {
	vm      *quickjs.VM
	out     *json.Encoder
	answers chan string
	calls   int // how many calls the script has made
	lines   int // how many lines the script has
}

// serveParent runs the script that arrives on stdin. It returns only if the engine can't be set up.
func serveParent() error {
	in := bufio.NewReader(os.Stdin)
	line, err := in.ReadBytes('\n')
	if err != nil {
		return err
	}
	var s setup
	if err := json.Unmarshal(line, &s); err != nil {
		return err
	}
	e := &engine{out: json.NewEncoder(os.Stdout), answers: make(chan string), lines: strings.Count(s.Code, "\n") + 1}
	e.out.SetEscapeHTML(false)
	fmt.Println() // This ends any line that another init function has begun.
	go e.readAnswers(in)
	if err := limitProcessMemory(s.MemoryBytes); err != nil {
		return fmt.Errorf("limit the memory: %w", err)
	}
	if err := e.setUp(s); err != nil {
		return fmt.Errorf("set up QuickJS: %w", err)
	}
	e.vm.SetMemoryLimit(uintptr(s.MemoryBytes))

	// The code begins on the first line, so that the engine's line numbers are the script's.
	_, err = e.vm.Eval("talaria.run(async function () {"+s.Code+"\n})", quickjs.EvalGlobal)
	if err != nil && strings.HasPrefix(err.Error(), "SyntaxError") {
		err = fmt.Errorf("%w (a script is plain JavaScript, without TypeScript's types or imports)", err)
	}
	for {
		if err == nil {
			err = e.runJobs()
		}
		if err != nil {
			e.sendError(err)
		}
		e.send(message{Kind: kindIdle})
		_, err = e.vm.Call("talaria.settle", <-e.answers)
	}
}

// readAnswers passes on the parent's lines. It ends the process when the parent has gone, even if the script
// is in an endless loop.
func (e *engine) readAnswers(in *bufio.Reader) {
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			syscall.Exit(0)
		}
		e.answers <- line
	}
}

// setUp makes the VM, and runs the prelude with the functions through which it reaches the parent.
func (e *engine) setUp(s setup) (err error) {
	e.vm, err = quickjs.NewVM()
	if err != nil {
		return err
	}
	for name, function := range map[string]any{
		"sendCall": func(tool, arguments string, raw bool) (id int) {
			e.send(message{Kind: kindCall, Name: tool, Text: arguments, Raw: raw})
			e.calls++
			return e.calls
		},
		"sendMedia": func(blockType, mimeType, data string) {
			e.send(message{Kind: kindMedia, Name: blockType, MIMEType: mimeType, Text: data})
		},
		"sendLog":        func(text string) { e.send(message{Kind: kindLog, Text: text}) },
		"sendReturn":     func(text string) { e.send(message{Kind: kindReturn, Text: text}) },
		"sendThrow":      e.sendThrow,
		"hasLongInteger": hasLongInteger,
	} {
		if err := e.vm.RegisterFunc(name, function, false); err != nil {
			return err
		}
	}
	// Through eval the prelude gets another file name than the script, which tells their stack frames apart.
	_, err = e.vm.Call("(source, outputBytes) => { (0, eval)(source)(outputBytes) }", prelude, s.OutputBytes)
	return err
}

// hasLongInteger reports whether a JSON text may have an integer that a float64 can't hold. A regular
// expression in the engine would take as long as parsing the text.
func hasLongInteger(text string) bool {
	const maxExactDigits = 15
	digits, inFraction := 0, false
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			digits, inFraction = 0, c == '.'
			continue
		}
		digits++
		if digits > maxExactDigits && !inFraction {
			return true
		}
	}
	return false
}

// runJobs runs the continuations of promises until none is left.
func (e *engine) runJobs() error {
	for {
		// Any other error only says that a batch of jobs has ended before the queue was empty.
		count, err := e.vm.ExecutePendingJobs()
		if _, thrown := errors.AsType[*quickjs.Error](err); thrown || count == 0 {
			return err
		}
	}
}

func (e *engine) send(m message) {
	if e.out.Encode(m) != nil {
		syscall.Exit(0) // The parent has gone.
	}
}

// sendError reports an exception that the prelude could not catch, such as a syntax error.
func (e *engine) sendError(err error) {
	stack := ""
	if thrown, ok := errors.AsType[*quickjs.Error](err); ok {
		stack = thrown.Stack
	}
	e.sendThrow(err.Error(), stack)
}

func (e *engine) sendThrow(text, stack string) {
	m := message{Kind: kindThrow, Text: text}
	// The engine throws null when it has no memory left for an error object.
	if text == "null" || text == "OOM" || strings.HasPrefix(text, "InternalError: out of memory") {
		m.Kind = kindOutOfMemory
	}
	if frame := regexp.MustCompile(`<eval>:(\d+)`).FindStringSubmatch(stack); frame != nil {
		line, _ := strconv.Atoi(frame[1]) // A number that is too large is reduced below.
		m.Line = min(line, e.lines)       // An unclosed bracket is found on the line after the script.
	}
	e.send(m)
}
