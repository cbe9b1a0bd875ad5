package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
)

// Exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitUnknown = 3 // no such server or tool
)

// An exitError is a command's error with its exit status. Cobra's own errors
// have none, and are all about usage.
type exitError struct {
	error
	status int
}

func (e exitError) Unwrap() error { return e.error }

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func unknownErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUnknown}
}

// run makes a command's body. An error without a status of its own exits 1.
func run(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := body(cmd.Context(), args)
		if _, hasStatus := errors.AsType[exitError](err); err == nil || hasStatus {
			return err
		}
		if _, unknown := errors.AsType[*config.UnknownServerError](err); unknown {
			return exitError{err, exitUnknown}
		}
		if cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		return exitError{err, exitFailed}
	}
}

func (c *cli) exitStatus(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	status := exitUsage
	if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
	}
	if !errors.Is(err, errReported) && !errors.Is(err, syscall.EPIPE) {
		c.say("talaria: %v", err)
	}
	if status == exitUsage {
		c.say("Run '%s --help' for usage.", cmd.CommandPath())
	}
	return status
}
