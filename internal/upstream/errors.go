package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A notRunError means that a request provably did not run. Only such a request may be sent
// again.
type notRunError struct{ error }

func (e notRunError) Unwrap() error { return e.error }

// A notConnectedError means that there was no connection to make a call on.
type notConnectedError struct{ error }

// An unreadableError means that a response arrived, but was malformed or too large.
type unreadableError struct{ error }

// An exitedError means that a server's process has exited or closed its pipes.
type exitedError struct {
	error
	at     time.Time
	stderr *stderrTail // of that process
}

func (e exitedError) Unwrap() error { return e.error }

// errNoAnswer means that the HTTP response to a request ended before its answer.
var errNoAnswer = errors.New("it closed the response stream without an answer")

// A timeoutError means that no response arrived within that time.
type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("no answer within %v", time.Duration(e)) }

// A skippedOutputError is a timeout during which the server wrote something that may have been
// the answer.
type skippedOutputError struct {
	error
	description string
}

func (e skippedOutputError) Unwrap() error { return e.error }

// A statusError is an HTTP response whose status is not 2xx.
type statusError struct {
	status   int
	detail   string      // the start of the body, redacted
	signedIn bool        // whether the request had an OAuth token
	answer   *wire.Error // set if the body is the server's JSON-RPC response to the request
	// result is set if the body is a successful response to the request, in spite of the status.
	result        json.RawMessage
	callersSecret bool          // whether the request had a ${caller:} secret
	retryAfter    time.Duration // from the Retry-After header, or 0
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.status, http.StatusText(e.status))
	if e.detail != "" {
		text += ": " + e.detail
	}
	if e.refusesCredentials() && !e.signedIn && e.callersSecret {
		text += " (the server refuses the secret that this caller has stored; replace it)"
	} else if e.refusesCredentials() && !e.signedIn {
		text += " (check the credentials in its headers; to sign in with OAuth, add auth: oauth)"
	} else if e.status == http.StatusForbidden {
		text += " (check that the account has access, and the scopes in oauth.scope)"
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

// These are reasons why a connection goes out of service.
var (
	errSessionExpired = errors.New("the server no longer knows the session")
	errReconfigured   = errors.New("its settings changed")
	errRecycled       = errors.New("it was recycled")
	errStopped        = errors.New("it was stopped")
)

// is reports whether err's chain has an error of type E.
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

// explain turns a call's error into one for the client or model to read, with secrets removed.
// Its text says whether the call may have run.
func (c *serverConfig) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if rpc, ok := errors.AsType[*wire.Error](err); ok {
		clean := &wire.Error{Code: rpc.Code, Message: c.Redactor.String(rpc.Message)}
		if rpc.Data != nil {
			clean.Data = c.Redactor.JSON(rpc.Data)
		}
		return clean
	}
	if failure, ok := errors.AsType[*registry.Failure](err); ok {
		clean := *failure
		clean.Text = c.Redactor.String(err.Error())
		return &clean
	}
	const unknown = "The outcome is unknown: the call may have run, so check its effect before repeating it."
	var text string
	switch {
	case is[*oauth.NeededError](err):
		text = fmt.Sprintf("MCP server '%s' needs signing in, so the call did not run. Do NOT retry it until the user has done so. Ask them to %v", c.name, err)
	case is[notConnectedError](err):
		text = fmt.Sprintf("MCP server '%s' is not connected, so the call did not run. Try again later or use another tool. Reason: %v", c.name, err)
	case is[notRunError](err):
		text = fmt.Sprintf("MCP server '%s' did not take the call, so it did not run. Reason: %v", c.name, err)
	case is[timeoutError](err):
		text = fmt.Sprintf("MCP call to server '%s' timed out: %v, its configured timeout. %s", c.name, err, unknown)
		if skipped, ok := errors.AsType[skippedOutputError](err); ok {
			text += " A possible cause is that " + skipped.description + "."
		}
	case is[unreadableError](err):
		text = fmt.Sprintf("MCP server '%s' ran the call, but its answer was refused: %v", c.name, err)
	default:
		text = fmt.Sprintf("The connection to MCP server '%s' was lost during the call (%v). %s", c.name, err, unknown)
	}
	return &registry.Failure{Text: c.Redactor.String(text)}
}
