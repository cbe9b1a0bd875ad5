package script

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// A Confiner puts the children of a [Runner] into the sandbox, where the system has one. Its exported fields
// are required, and must not change once it is in use.
type Confiner struct {
	Backend func(context.Context) (*sandbox.Backend, error) // see [sandbox.Detector.Backend]
	Policy  sandbox.Policy                                  // names what to hide, and grants nothing
	Logger  *slog.Logger

	unsupported atomic.Bool // whether the system is known to have no sandbox
}

// confine is like [sandbox.Backend.Confine], but leaves cmd as it is on a system that has no sandbox. After any
// other failure, the script must not run.
func (c *Confiner) confine(ctx context.Context, cmd *exec.Cmd) (release func(), err error) {
	if c.unsupported.Load() {
		return func() {}, nil
	}
	backend, err := c.Backend(ctx)
	switch {
	case errors.Is(err, sandbox.ErrUnsupported):
		if !c.unsupported.Swap(true) {
			c.Logger.Warn("scripts run without a sandbox", "reason", err)
		}
		return func() {}, nil
	case err != nil:
		return nil, err
	}
	return backend.Confine(cmd, c.Policy)
}
