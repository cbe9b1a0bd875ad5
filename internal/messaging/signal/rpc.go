package signal

import (
	"context"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// The error codes of signal-cli and JSON-RPC after which nothing was sent.
const (
	userError      = -1
	untrustedKey   = -4
	rateLimit      = -5
	invalidRequest = -32600
	unknownMethod  = -32601
	invalidParams  = -32602
)

const success = "SUCCESS"

type parameters struct {
	Account    string   `json:"account"`
	Message    string   `json:"message,omitempty"`
	Recipients []string `json:"recipient,omitempty"`
	Group      string   `json:"groupId,omitempty"`
}

// A sendResponse says what became of a message, for each recipient.
type sendResponse struct {
	Timestamp int64
	Results   []recipientResult
}

type recipientResult struct {
	Type       string
	Recipient  struct{ Number string } `json:"recipientAddress"`
	RetryAfter float64                 `json:"retryAfterSeconds"`
}

// failure is nil if anyone got the message, since a second send would double it for them.
func (d sendResponse) failure() error {
	count := map[string]int{}
	var wait float64
	for _, r := range d.Results {
		count[r.Type]++
		wait = max(wait, r.RetryAfter)
	}
	switch {
	case len(d.Results) == 0 || count[success] > 0:
		return nil
	case count["NETWORK_FAILURE"] > 0:
		return platform.Errorf(platform.Unknown, "signal-cli lost its connection to Signal while sending")
	case count["RATE_LIMIT_FAILURE"] > 0:
		return platform.RateLimitError(platform.Seconds(wait))
	case count["IDENTITY_FAILURE"] > 0:
		return platform.Errorf(platform.Refused, "the recipient's safety number has changed; verify it, then run signal-cli trust")
	case count["UNREGISTERED_FAILURE"] > 0:
		return platform.Errorf(platform.Refused, "the recipient is not on Signal; check the number")
	}
	return platform.Errorf(platform.Refused, "Signal refused the message (%.100s)", d.Results[0].Type)
}

func (d *daemon) call(ctx context.Context, method string, params parameters, into any) error {
	params.Account = d.account
	answer, err := d.api.Do(ctx, platform.Request{
		Method: http.MethodPost, Path: "/rpc",
		Body: map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
	})
	if err != nil {
		return err
	}
	if err := d.statusError(answer); err != nil {
		return err
	}
	reply := struct {
		Result any
		Error  *struct {
			Code    int
			Message string
			Data    struct{ Response sendResponse }
		}
	}{Result: into}
	if err := answer.Decode(&reply); err != nil || reply.Error == nil {
		return err
	}
	// The code alone won't do: a network failure is reported as the user's error.
	if err := reply.Error.Data.Response.failure(); err != nil {
		return err
	}
	fault := platform.Unknown
	switch reply.Error.Code {
	case rateLimit:
		return platform.RateLimitError(0)
	case userError, untrustedKey, invalidRequest, unknownMethod, invalidParams:
		fault = platform.Refused
	}
	return platform.Errorf(fault, "signal-cli: %.500s", reply.Error.Message)
}
