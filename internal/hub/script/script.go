// Package script runs the JavaScript with which a model calls several tools and returns only an answer.
// The hub passes each call of tool_script to [Runner.Run]. docs/scripts.md describes what a script can do.
//
// Each script runs in QuickJS in a child process, because some operations of the engine can't be
// interrupted. The child is this program again. An init function in engine.go takes it over, so this also
// works in a test binary and in a program that embeds Talaria.
//
// The child can only send the messages in protocol.go. The parent trusts none of them: it makes the calls,
// and enforces every limit but that on memory.
package script

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// MaxCodeBytes limits the text of a script.
const MaxCodeBytes = 1 << 20

// A Runner runs the scripts of one process. It is safe for concurrent use.
type Runner struct {
	Confiner Confiner

	mu      sync.Mutex     // guards the fields below
	running map[string]int // by [registry.Caller.Owner]
	total   int
}

// Run runs the script in a call of [registry.ToolScript], and passes each call that it makes to callTool.
// It returns when the child and all those calls have ended. A script that fails gives a result with isError.
func (r *Runner) Run(ctx context.Context, call *registry.Call, limits config.Limits, callTool registry.Handler) (json.RawMessage, error) {
	code, _ := wire.Text(wire.Lookup(call.Arguments(), "code"))
	switch {
	case strings.TrimSpace(code) == "":
		return nil, notRun("Missing required parameter 'code': give the body of an async JavaScript function.")
	case len(code) > MaxCodeBytes:
		return nil, notRun("Its code is longer than the limit of %d bytes.", MaxCodeBytes)
	}
	owner := call.Caller.Owner()
	if err := r.acquire(owner, limits.Script); err != nil {
		call.RetryAfter = time.Second
		return nil, err
	}
	defer r.release(owner)

	result, err := newExecution(call, limits, callTool).run(ctx, &r.Confiner, withoutWrapping(code))
	if err != nil {
		return nil, err
	}
	if exceeded := call.Claim.HoldResult(ctx, len(result), nil); exceeded != nil {
		return nil, exceeded.ResultDiscarded()
	}
	return result, nil
}

var (
	markdownFence = regexp.MustCompile("(?s)^(\\s*)```[a-zA-Z]*(\\r?\\n.*\\n)\\s*```\\s*$")
	shebangLine   = regexp.MustCompile(`^#!.*`)
)

// withoutWrapping returns a script without the Markdown fence that a model may put around it, or the #! line of
// a file. Every line keeps its number.
func withoutWrapping(code string) string {
	return shebangLine.ReplaceAllString(markdownFence.ReplaceAllString(code, "$1$2"), "")
}

// acquire counts one more running script, or returns an error if that would be too many.
func (r *Runner) acquire(owner string, limits config.ScriptLimits) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.running[owner] >= limits.PerCaller:
		return notRun("It is safe to repeat later. A caller may run %d at a time (talaria.limits.scripts).", limits.PerCaller)
	case r.total >= limits.Total:
		return notRun("It is safe to repeat later. All callers together may run %d at a time (talaria.limits.total_scripts).", limits.Total)
	}
	if r.running == nil {
		r.running = map[string]int{}
	}
	r.running[owner]++
	r.total++
	return nil
}

func (r *Runner) release(owner string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total--
	r.running[owner]--
	if r.running[owner] == 0 {
		delete(r.running, owner)
	}
}

// notRun returns the error for a script that was not started.
func notRun(format string, args ...any) error {
	return &registry.Failure{Text: "The script did not run. " + fmt.Sprintf(format, args...)}
}
