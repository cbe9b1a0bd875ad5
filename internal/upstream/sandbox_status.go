package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// SandboxStatus says how a server is confined, and which connections it was refused.
type SandboxStatus struct {
	sandbox.Report
	Refused []string `json:"refused,omitempty"` // each with the line that would allow it
}

// maxRefusals is how many different refusals of one server are remembered.
const maxRefusals = 32

// A sandboxTracker holds a server's [SandboxStatus]. It is safe for concurrent use.
type sandboxTracker struct {
	mu     sync.Mutex // guards the fields below
	status *SandboxStatus
	grants config.Sandbox
}

// begin records that a process is being confined. The refusals stay unless the grants have changed.
func (t *sandboxTracker) begin(report sandbox.Report, grants config.Sandbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status == nil || !t.grants.Equal(grants) {
		t.status, t.grants = &SandboxStatus{Report: report}, grants
	}
}

// add describes a refusal, and reports whether it is new. Past the limit, the oldest one is forgotten.
func (t *sandboxTracker) add(refusal sandbox.Refusal) (line string, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var hosts []string
	needed := append(slices.Clone(t.grants.Hosts), refusal.Allow)
	if refusal.Allow.Host == "localhost" { // A name with a loopback address is allowed only together with that address.
		needed = append(needed, config.HostPattern{Host: "127.0.0.1", Port: refusal.Allow.Port})
	}
	for _, host := range needed {
		hosts = append(hosts, fmt.Sprintf("%q", host))
	}
	line = fmt.Sprintf("%v; to allow it, write this under sandbox: network: [%s]", refusal, strings.Join(hosts, ", "))
	if slices.Contains(t.status.Refused, line) {
		return line, false
	}
	// Each report shares the list, so it is replaced and not changed.
	t.status.Refused = slices.Concat(t.status.Refused[max(0, len(t.status.Refused)+1-maxRefusals):], []string{line})
	return line, true
}

// report returns the status for a server with these grants, or nil if no process has had them.
func (t *sandboxTracker) report(grants config.Sandbox) *SandboxStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status == nil || !t.grants.Equal(grants) {
		return nil
	}
	return new(*t.status)
}

// sandboxAdvice says that the sandbox may be the cause of a failure, or returns "" if it can't be.
func (s *supervisor) sandboxAdvice(err error) string {
	if !s.server.config().Connection.Sandbox.On || is[notConfinedError](err) || errors.Is(err, exec.ErrNotFound) {
		return ""
	}
	return fmt.Sprintf("it runs in a sandbox, which may be why: talaria logs %[1]s shows any refused connection, "+
		"and talaria mcp sandbox %[1]s grants folders and hosts", s.server.name)
}

// withSandboxNote adds a note to the result of a confined server's tool, which reports an error, if that
// error reads as if a file or host was out of reach.
func (s *supervisor) withSandboxNote(result json.RawMessage) json.RawMessage {
	if !s.server.config().Connection.Sandbox.On {
		return result
	}
	fields := wire.Fields(result)
	content, isList := wire.Elements(fields.Get("content"))
	if !isList || !mentions(string(result[:min(len(result), 16<<10)]), "eacces", "eperm", "ebusy", "eisdir", "erofs", "enoent", "denied", "not permitted", "read-only",
		"no such file", "not exist", "enotfound", "eai_again", "econnrefused", "enetunreach", "unreachable", "connection refused",
		"fetch failed", "name resolution", "no such host", "proxy", "tunnel", "forbidden", "net::err") {
		return result
	}
	note := wire.Object{}.WithText("type", "text").WithText("text", "Note from Talaria about this server: "+s.sandboxAdvice(nil)+".")
	return fields.With("content", wire.Array(append(content, note.JSON())...)).JSON()
}
