package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

// codeLifetime is how long a client has to exchange its code.
const codeLifetime = 5 * time.Minute

// A Request is a valid authorization request, which a person may allow or deny.
type Request struct {
	// ClientName is what the client calls itself. It may be empty.
	ClientName string
	// DocumentHost is the host that publishes the client's metadata. It is empty for a registered client.
	DocumentHost string
	// RedirectHost is the host that will receive the code.
	RedirectHost string

	clientID, redirectURI, state, challenge string
	// verified is false if the client's document has not been read, so that the redirect URI may not be the client's.
	verified bool
}

// RedirectsToLoopback reports whether the code goes to a program on the person's own computer.
func (r *Request) RedirectsToLoopback() bool {
	ip, err := netip.ParseAddr(r.RedirectHost)
	return r.RedirectHost == "localhost" || err == nil && ip.IsLoopback()
}

// ReadRequest validates the query of an authorization request. Its error is for the person, and must not
// be sent to the redirect URI: anyone can register one, so that would make the gateway an open redirector.
//
// While too many documents are being fetched, it leaves the client's document for [Server.Allow] to
// read. A flood of anonymous requests therefore can't keep a person from signing in.
func (s *Server) ReadRequest(ctx context.Context, rawQuery string) (*Request, *Error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil || len(rawQuery) > maxRequestBytes {
		return nil, badRequest("invalid_request", fmt.Sprintf("the request is malformed, or longer than %d bytes", maxRequestBytes))
	}
	if refusal := cmp.Or(checkRepeats(query), checkResources(query["resource"], s.settings().Resource)); refusal != nil {
		return nil, refusal
	}
	r := &Request{clientID: query.Get("client_id"), redirectURI: query.Get("redirect_uri"), state: query.Get("state"), challenge: query.Get("code_challenge")}
	redirect := parseSecureURL(r.redirectURI)
	challenge, err := base64.RawURLEncoding.DecodeString(r.challenge)
	switch {
	case query.Get("response_type") != "code":
		return nil, badRequest("unsupported_response_type", "response_type must be code")
	case query.Get("code_challenge_method") != "S256" || err != nil || len(challenge) != sha256.Size:
		return nil, badRequest("invalid_request", "the client must use PKCE, with a code_challenge of the method S256")
	case redirect == nil:
		return nil, badRequest("invalid_request", "redirect_uri must be https, or http on loopback, without a user or a fragment")
	}
	r.RedirectHost = redirect.Hostname()
	if refusal := s.identifyClient(ctx, r, s.documents.getAnonymously); refusal != nil {
		return nil, refusal
	}
	return r, nil
}

// identifyClient fills in what the client says about itself, and checks that the redirect URI is one of
// its own. If getDocument returns neither a document nor an error, the request stays unverified.
func (s *Server) identifyClient(ctx context.Context, r *Request, getDocument func(context.Context, string) (*clientMetadata, error)) *Error {
	address := parseDocumentURL(r.clientID)
	if address == nil {
		metadata, refusal := registeredClient(r.clientID)
		if refusal != nil {
			return refusal
		}
		return r.verify(metadata)
	}
	r.DocumentHost = address.Hostname()
	metadata, err := getDocument(ctx, r.clientID)
	_, unreachable := errors.AsType[*url.Error](err)
	if unreachable {
		// The details would tell a stranger which names exist on the gateway's network.
		s.options.Logger.Debug("a client's metadata document can't be fetched", "error", err)
		err = errors.New("the gateway can't reach it at a public address")
	}
	switch {
	case err != nil:
		return badRequest("invalid_client", "the client's metadata document can't be used, because "+err.Error())
	case metadata == nil:
		return nil
	}
	return r.verify(*metadata)
}

func (r *Request) verify(client clientMetadata) *Error {
	if !matchesRedirectURI(client.RedirectURIs, r.redirectURI) {
		return badRequest("invalid_request", "the redirect_uri is not one that the client has registered")
	}
	r.ClientName, r.verified = client.Name, true
	return nil
}

// Allow grants a request on behalf of a principal from [Server.Authenticate]. It returns the URL to which
// the browser must take the code.
func (s *Server) Allow(ctx context.Context, r *Request, principal string) (location string, _ *Error) {
	if !s.consents.allow(principal) {
		return "", tooManyRequests(fmt.Sprintf("a token may sign in %d times a minute", consentsPerMinute))
	}
	if !r.verified {
		if refusal := s.identifyClient(ctx, r, s.documents.get); refusal != nil {
			return "", refusal
		}
	}
	code := rand.Text()
	ctx = store.WithActor(ctx, store.Actor{Name: principal, Via: "the consent page"})
	err := s.options.Store.AddAuthorization(ctx, &store.Authorization{
		Principal: principal, ClientDigest: digestOf(r.clientID), ClientName: r.ClientName, RedirectURI: r.redirectURI,
		Resource: s.settings().Resource, Challenge: r.challenge, CodeDigest: digestOf(code), Expires: time.Now().Add(codeLifetime),
	})
	if err != nil {
		return "", s.storeFailure(err)
	}
	return s.responseURL(r, url.Values{"code": {code}}), nil
}

// Deny returns the URL that tells the client that the person has refused. It returns "" if the redirect URI
// is not known to be the client's.
func (s *Server) Deny(r *Request) (location string) {
	if !r.verified {
		return ""
	}
	return s.responseURL(r, url.Values{"error": {"access_denied"}})
}

// responseURL adds params, the client's state and the issuer (RFC 9207) to the redirect URI.
func (s *Server) responseURL(r *Request, params url.Values) string {
	params.Set("iss", s.settings().Issuer)
	if r.state != "" {
		params.Set("state", r.state)
	}
	if strings.Contains(r.redirectURI, "?") {
		return r.redirectURI + "&" + params.Encode()
	}
	return r.redirectURI + "?" + params.Encode()
}
