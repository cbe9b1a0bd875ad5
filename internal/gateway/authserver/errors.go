package authserver

import (
	"net/http"
	"net/url"
)

// An Error is the refusal of a request. Its JSON is an OAuth error response.
type Error struct {
	Status      int    `json:"-"`
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *Error) Error() string { return e.Description }

// SetHeaders adds the headers that go with the error's status.
func (e *Error) SetHeaders(header http.Header) {
	if e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "10")
	}
}

func badRequest(code, description string) *Error {
	return &Error{http.StatusBadRequest, code, description}
}

func invalidGrant(description string) *Error { return badRequest("invalid_grant", description) }

func tooManyRequests(description string) *Error {
	return &Error{http.StatusTooManyRequests, "temporarily_unavailable", description + "; try again in a minute"}
}

// storeFailure returns the refusal for an error of the store. The error names the database, so it goes
// only to the log. Its level is low, because anyone can cause any number of them during an outage.
func (s *Server) storeFailure(err error) *Error {
	s.options.Logger.Debug("an OAuth request failed", "error", err)
	return &Error{http.StatusServiceUnavailable, "temporarily_unavailable", "the gateway's database is unavailable; try again shortly"}
}

// checkRepeats refuses parameters that occur twice, which OAuth allows only for resource.
func checkRepeats(params url.Values) *Error {
	for name, values := range params {
		if len(values) > 1 && name != "resource" {
			return badRequest("invalid_request", "a parameter occurs more than once")
		}
	}
	return nil
}
