package console

import (
	"net/http"

	"github.com/talaria-mcp/talaria/internal/gateway/authserver"
)

// MountOAuth adds the pages of the gateway's authorization server to mux. They are for anyone who has a
// token, and keep no session, so each request may reach another replica.
func (c *Console) MountOAuth(mux *http.ServeMux, server *authserver.Server) {
	pages := oauthPages{c, server}
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET " + authserver.ConsentPath:  pages.serveConsent,
		"POST " + authserver.ConsentPath: pages.serveConsent,
		"GET /clients":                   pages.askForToken,
		"POST /clients":                  pages.serveClients,
	} {
		mux.Handle(pattern, c.protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !server.On() {
				http.NotFound(w, r)
			} else if readForm(w, r, maxAnonymousBytes) {
				handler(w, r)
			}
		})))
	}
}

// oauthPages serves the consent page, and the page on which a person signs clients out.
type oauthPages struct {
	*Console
	server *authserver.Server
}

// A consentPage is the data of the "consent" template.
type consentPage struct {
	Request *authserver.Request // nil if there is nothing to decide
	Notice  notice
}

// serveConsent shows an authorization request, which is in the query, and takes the person's answer to it.
func (p oauthPages) serveConsent(w http.ResponseWriter, r *http.Request) {
	// Browsers apply form-action to each redirect that follows a form, and those lead to the client. A client
	// that opens this page in a popup needs its window.opener afterwards.
	w.Header().Set("Content-Security-Policy", basePolicy)
	w.Header().Del("Cross-Origin-Opener-Policy")

	request, refusal := p.server.ReadRequest(r.Context(), r.URL.RawQuery)
	var location string
	switch {
	case refusal != nil:
	case r.Method != http.MethodPost:
		p.render(w, http.StatusOK, "consent", consentPage{Request: request})
		return
	case r.PostForm.Has("deny"):
		location = p.server.Deny(request)
	default:
		location, refusal = p.allow(r, request)
	}
	switch {
	case refusal != nil:
		refusal.SetHeaders(w.Header())
		p.render(w, refusal.Status, "consent", consentPage{request, *errorNotice(refusal)})
	case location == "":
		p.render(w, http.StatusOK, "consent", consentPage{Notice: notice{Text: "The client was denied access."}})
	default:
		redirect(w, location)
	}
}

// allow grants a request for the holder of the form's token, and returns the URL that takes the code to the client.
func (p oauthPages) allow(r *http.Request, request *authserver.Request) (string, *authserver.Error) {
	principal, refusal := p.server.Authenticate(r, r.PostForm.Get("token"))
	if refusal != nil {
		return "", refusal
	}
	return p.server.Allow(r.Context(), request, principal)
}
