package script

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The package e2e has the other tests of scripts. It can't take the sandbox away.
func TestAScriptRunsUnconfinedOnlyWhereThereIsNoSandbox(t *testing.T) {
	var log strings.Builder
	failure := errors.New("the sandbox could not be tested")
	r := &Runner{Confiner: Confiner{
		Backend: func(context.Context) (*sandbox.Backend, error) { return nil, failure },
		Logger:  slog.New(slog.NewTextHandler(&log, nil)),
	}}
	run := func() (string, error) {
		call := &registry.Call{Params: wire.Fields([]byte(`{"arguments":{"code":"return 6 * 7"}}`))}
		result, err := r.Run(t.Context(), call, config.DefaultLimits(), nil)
		return string(result), err
	}
	if result, err := run(); err == nil || !strings.Contains(err.Error(), "did not run") {
		t.Errorf("after a passing failure: got %s, %v", result, err)
	}
	failure = sandbox.ErrUnsupported
	for range 2 {
		if result, err := run(); err != nil || !strings.Contains(result, `"42"`) {
			t.Errorf("without a sandbox: got %s, %v", result, err)
		}
	}
	if strings.Count(log.String(), "without a sandbox") != 1 {
		t.Errorf("want one warning, got: %s", &log)
	}
}
