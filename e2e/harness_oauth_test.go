package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const (
	signInSettings = "talaria:\n  http: {sign_in: tokens, public_url: '" + publicURL + "'}"
	signInIssuer   = "https://mcp.example/team"
	callbackURL    = "https://chat.example/callback"
)

// An oauthClient signs in to a gateway that is its own authorization server. It never follows a redirect.
type oauthClient struct {
	t        testing.TB
	gateway  *process
	browser  *browser
	id       string
	verifier string
}

// register registers a client with callbackURL and a redirect URI on loopback.
func (p *process) register(name string) *oauthClient {
	p.t.Helper()
	c := &oauthClient{t: p.t, gateway: p, browser: p.newBrowser(), verifier: rand.Text() + rand.Text()}
	c.browser.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	reply := p.postRegistration(toJSON(obj{"client_name": name, "redirect_uris": []string{callbackURL, "http://127.0.0.1/callback"}}))
	wantEqual(p.t, "the status of a registration", reply.status, http.StatusCreated)
	c.id = reply.body.str("client_id")
	return c
}

func (p *process) postRegistration(metadata string) httpReply {
	p.t.Helper()
	response, err := p.newBrowser().web.Post(strings.TrimSuffix(p.url, "/mcp")+"/oauth/register", "application/json", strings.NewReader(metadata))
	must(p.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(p.t, err)
	return httpReply{response.StatusCode, response.Header, value(body)}
}

// changed returns form with some of its parameters replaced. A nil value removes one.
func changed(form, changes url.Values) url.Values {
	maps.Copy(form, changes)
	return form
}

// consentPath returns the path and query of an authorization request that is valid but for the changes.
func (c *oauthClient) consentPath(changes url.Values) string {
	challenge := sha256.Sum256([]byte(c.verifier))
	return "authorize?" + changed(url.Values{
		"response_type": {"code"}, "client_id": {c.id}, "redirect_uri": {callbackURL}, "state": {"a b&c"}, "resource": {publicURL},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}, "code_challenge_method": {"S256"},
	}, changes).Encode()
}

// allow submits the consent page with a token.
func (c *oauthClient) allow(token string, changes url.Values) page {
	c.t.Helper()
	return c.browser.request(http.MethodPost, c.consentPath(changes), url.Values{"token": {token}})
}

// redirectQuery returns the query of the URL to which a response redirects.
func (p page) redirectQuery() url.Values {
	p.t.Helper()
	location, err := url.Parse(p.want(http.StatusSeeOther).header.Get("Location"))
	must(p.t, err)
	return location.Query()
}

func (c *oauthClient) code(token string) string {
	c.t.Helper()
	return c.allow(token, nil).redirectQuery().Get("code")
}

func (c *oauthClient) exchange(code string, changes url.Values) page {
	c.t.Helper()
	return c.browser.request(http.MethodPost, "oauth/token", changed(url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "client_id": {c.id}, "redirect_uri": {callbackURL}, "code_verifier": {c.verifier}, "resource": {publicURL},
	}, changes))
}

func (c *oauthClient) refresh(refreshToken string, changes url.Values) page {
	c.t.Helper()
	return c.browser.request(http.MethodPost, "oauth/token", changed(url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}, "client_id": {c.id}, "resource": {publicURL},
	}, changes))
}

// issuedTokens are those of one response of the token endpoint.
type issuedTokens struct{ access, refresh string }

func (p page) tokens() issuedTokens {
	p.t.Helper()
	body := value(p.want(http.StatusOK).html)
	return issuedTokens{body.str("access_token"), body.str("refresh_token")}
}

func (c *oauthClient) signIn(token string) issuedTokens {
	c.t.Helper()
	return c.exchange(c.code(token), nil).tokens()
}

// statusWith returns the status of an MCP request with a bearer token.
func (p *process) statusWith(token string) int {
	p.t.Helper()
	c := p.dial(overStatelessHTTP.withToken(token))
	return c.roundTrip(http.MethodPost, c.frame("1", "tools/list", "{}")).status
}

// awaitRefusal waits until the gateway has noticed that a bearer token has ended.
func (p *process) awaitRefusal(token string) {
	p.t.Helper()
	eventually(p.t, "a token to be refused", func() bool { return p.statusWith(token) == http.StatusUnauthorized })
}
