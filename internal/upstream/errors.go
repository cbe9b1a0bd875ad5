package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A notRunError is a request that provably did not run. Only such a one may be sent again.
type notRunError struct{ error }

func (e notRunError) Unwrap() error { return e.error }

// A notConnectedError is a call that found no connection.
type notConnectedError struct{ error }

// An unreadableError is an answer that arrived and was refused.
type unreadableError struct{ error }

// A timeoutError is a call that got no answer in time.
type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("no answer within %v", time.Duration(e)) }

// A statusError is an HTTP response that is no success.
type statusError struct {
	status   int
	detail   string
	signedIn bool        // the request had an OAuth token
	answer   *wire.Error // if the body is the server's answer to the request
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.status, http.StatusText(e.status))
	if e.detail != "" {
		text += ": " + e.detail
	}
	if e.refusesCredentials() && !e.signedIn {
		text += " (check the credentials in its headers; to sign in with OAuth, add auth: oauth)"
	}
	return text
}

func (e *statusError) Unwrap() error {
	if e.answer == nil {
		return nil
	}
	return e.answer
}

func (e *statusError) refusesCredentials() bool {
	return e.status == http.StatusUnauthorized || e.status == http.StatusForbidden
}

var (
	errSessionExpired = errors.New("the server no longer knows the session")
	errReconfigured   = errors.New("its settings changed")
	errRecycled       = errors.New("it was recycled")
	errStopped        = errors.New("it was stopped")
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// outcomeOf says what a finished call shows about the server's health.
func outcomeOf(ctx context.Context, err error) outcome {
	status, isStatus := errors.AsType[*statusError](err)
	switch {
	case err == nil, is[*wire.Error](err), is[unreadableError](err):
		return answered
	case ctx.Err() != nil, is[*registry.Failure](err), is[*oauth.NeededError](err), isStatus && status.status < 500:
		return inconclusive
	case is[timeoutError](err):
		return timedOut
	case is[notConnectedError](err):
		return unreachable
	}
	return transportFailed
}

// explain restates a call's error for whoever reads it, without secrets.
func (s *Server) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if rpc, ok := errors.AsType[*wire.Error](err); ok {
		clean := &wire.Error{Code: rpc.Code, Message: s.Redactor.String(rpc.Message)}
		if rpc.Data != nil {
			clean.Data = s.Redactor.JSON(rpc.Data)
		}
		return clean
	}
	if failure, ok := errors.AsType[*registry.Failure](err); ok {
		clean := *failure
		clean.Text = s.Redactor.String(err.Error())
		return &clean
	}
	const unknown = "The outcome is unknown: the call may have run, so check its effect before repeating it."
	var text string
	switch {
	case is[*oauth.NeededError](err):
		text = fmt.Sprintf("MCP server '%s' needs signing in, so the call did not run. Do NOT retry it until the user has done so. Ask them to %v", s.name, err)
	case is[notConnectedError](err):
		text = fmt.Sprintf("MCP server '%s' is not connected, so the call did not run. Try again later or use another tool. Reason: %v", s.name, err)
	case is[notRunError](err):
		text = fmt.Sprintf("MCP server '%s' did not take the call, so it did not run. Reason: %v", s.name, err)
	case is[timeoutError](err):
		text = fmt.Sprintf("MCP call to server '%s' timed out: %v, its configured timeout. %s", s.name, err, unknown)
	case is[unreadableError](err):
		text = fmt.Sprintf("MCP server '%s' ran the call, but its answer was refused: %v", s.name, err)
	default:
		text = fmt.Sprintf("The connection to MCP server '%s' was lost during the call (%v). %s", s.name, err, unknown)
	}
	return &registry.Failure{Text: s.Redactor.String(text)}
}
