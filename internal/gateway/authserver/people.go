package authserver

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

// Authenticate returns the principal of the stored token that a person has typed into a form. It gives
// TALARIA_TOKEN and access tokens the same answer as a wrong token.
//
// A right token works however many wrong ones came before. It is too long to guess, and behind a proxy
// everyone has the same address, so locking an address out would only let a stranger keep people out.
func (s *Server) Authenticate(r *http.Request, secret string) (principal string, _ *Error) {
	caller, denial := s.options.Gate.AuthenticateStoredToken(secret)
	if denial == nil {
		return caller.Principal, nil
	}
	if denial.Status == http.StatusServiceUnavailable {
		return "", &Error{denial.Status, "temporarily_unavailable", denial.Reason}
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if !s.wrongTokens.allow(address) {
		return "", tooManyRequests("that token is not valid either, and too many wrong ones have come from your address")
	}
	s.options.Logger.Warn("a sign-in was refused", "address", address, "because", denial.Reason)
	return "", &Error{http.StatusForbidden, "access_denied", denial.Reason + "; use one from talaria token create, as TALARIA_TOKEN can't sign in"}
}

// A SignedInClient describes an authorization to people.
type SignedInClient struct {
	ID           string    `json:"id"`
	Principal    string    `json:"caller"`
	Name         string    `json:"client"` // what the client calls itself
	RedirectHost string    `json:"redirect_host"`
	SignedIn     time.Time `json:"signed_in"`
	Refreshed    time.Time `json:"refreshed"` // when it last got tokens
}

// ListClients returns the clients that are signed in with any token, oldest first.
func ListClients(ctx context.Context, s *store.Store) ([]SignedInClient, error) {
	authorizations, err := s.Authorizations(ctx)
	clients := make([]SignedInClient, len(authorizations))
	for i, a := range authorizations {
		clients[i] = SignedInClient{ID: a.ID, Principal: a.Principal, Name: a.ClientName, SignedIn: a.Created.UTC(), Refreshed: a.Refreshed.UTC()}
		address, err := url.Parse(a.RedirectURI)
		if err == nil {
			clients[i].RedirectHost = address.Hostname()
		}
	}
	return clients, err
}
