// Package authserver is the OAuth authorization server that talaria.http.sign_in: tokens turns on. A
// person proves who they are with a stored token, and their client gets tokens that stand for it.
//
// [New] returns a [Server], and [Server.Mount] adds the routes that clients use. The consent page is in
// package console, which calls [Server.ReadRequest] and then [Server.Allow] or [Server.Deny]. The
// [auth.Gate] checks the access tokens.
//
// Nothing is stored for an anonymous request. A registration is encoded in its client id, and a
// pending authorization request stays in the consent page's URL. All later state is in the store, so
// each request of a sign-in may reach another replica.
package authserver

import (
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/store"
)

// ConsentPath is the path of the authorization endpoint, which is the consent page.
const ConsentPath = "/authorize"

// The paths of the routes that clients use.
const (
	metadataPath     = "/.well-known/oauth-authorization-server"
	registrationPath = "/oauth/register"
	tokenPath        = "/oauth/token"
	revocationPath   = "/oauth/revoke"
)

// maxRequestBytes limits the body of a client's request, and the query of an authorization request.
const maxRequestBytes = 16 << 10

// Options configure a [Server].
type Options struct {
	Config func() *config.Config // returns the current config
	Gate   *auth.Gate
	Store  *store.Store
	Logger *slog.Logger
}

// A Server is the authorization server of one gateway. It is safe for concurrent use.
type Server struct {
	options   Options
	documents *documents
	lookups   chan struct{} // has an element for each search for a code or a token that is running

	wrongTokens *limiter // by network address
	consents    *limiter // by principal
	refreshes   *limiter // by the authorization's id
}

// New returns a server, which answers only while the config turns it on.
func New(options Options) *Server {
	return &Server{
		options: options, documents: newDocuments(isPublicAddress), lookups: make(chan struct{}, maxLookups),
		wrongTokens: newLimiter(wrongTokensPerMinute), consents: newLimiter(consentsPerMinute), refreshes: newLimiter(refreshesPerMinute),
	}
}

// On reports whether the config turns the server on.
func (s *Server) On() bool { return s.settings().Issuer != "" }

// settings returns the current settings, which are zero while the server is off.
func (s *Server) settings() config.SignIn {
	settings := s.options.Config().HTTP
	if settings.Off != "" || s.options.Gate.NoAuth() {
		return config.SignIn{}
	}
	return settings.SignIn
}

// Mount adds the routes that clients use to mux. They must be served behind a check of the Origin header.
func (s *Server) Mount(mux *http.ServeMux) {
	for _, route := range []struct {
		method, path string
		answer       func(*http.Request) (any, *Error)
		status       int
	}{
		{http.MethodGet, metadataPath, s.metadata, http.StatusOK},
		{http.MethodGet, metadataPath + "/", s.metadata, http.StatusOK},
		{http.MethodPost, registrationPath, register, http.StatusCreated},
		{http.MethodPost, tokenPath, s.grantTokens, http.StatusOK},
		{http.MethodPost, revocationPath, s.revoke, http.StatusOK},
	} {
		handler := s.handler(route.answer, route.status)
		mux.Handle(route.method+" "+route.path, handler)
		mux.Handle(http.MethodOptions+" "+route.path, handler)
	}
}

// handler returns a handler that responds with the JSON of what answer returns, and with status unless
// that is an error. It also answers a browser's preflight request.
func (s *Server) handler(answer func(*http.Request) (any, *Error), status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.On() {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Mcp-Protocol-Version")
			w.WriteHeader(http.StatusNoContent)
			return
		}
		header.Set("Content-Type", "application/json")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		body, refusal := answer(r)
		if refusal != nil {
			body = refusal
			refusal.SetHeaders(header)
			w.WriteHeader(refusal.Status)
		} else {
			w.WriteHeader(status)
		}
		_ = json.NewEncoder(w).Encode(body) // Encoding fails only if the client has disconnected.
	}
}

// metadata returns the authorization server's metadata (RFC 8414).
func (s *Server) metadata(*http.Request) (any, *Error) {
	issuer := s.settings().Issuer
	return map[string]any{
		"issuer":                 issuer,
		"authorization_endpoint": issuer + ConsentPath,
		"token_endpoint":         issuer + tokenPath,
		"registration_endpoint":  issuer + registrationPath,
		"revocation_endpoint":    issuer + revocationPath,

		"response_types_supported":                       []string{"code"},
		"response_modes_supported":                       []string{"query"},
		"grant_types_supported":                          []string{codeGrant, refreshGrant},
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"none"},
		"revocation_endpoint_auth_methods_supported":     []string{"none"},
		"client_id_metadata_document_supported":          true,
		"authorization_response_iss_parameter_supported": true,
	}, nil
}

// digestOf returns the form in which a secret is stored.
func digestOf(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}
