package console

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
)

// This file signs people in to the account page. Its state is in encrypted cookies, so that each request may
// reach another replica.

const (
	personLifetime = 30 * time.Minute
	// sealedNoticeLifetime keeps a page that is reloaded later from repeating its notice.
	sealedNoticeLifetime = time.Minute
	maxSealedNoticeRunes = 600
)

// A purpose says what an encrypted value is. One that was made for one purpose can't be used for another.
type purpose string

const (
	personCookie   purpose = "talaria_account"
	providerCookie purpose = "talaria_account_sign_in"
	sealedNotice   purpose = "notice"
)

// A person is whoever is signed in to the account page.
type person struct {
	Principal, Name string
	Scope           registry.Scope // only its toolsets
}

func (p *person) shownName() string { return cmp.Or(p.Name, p.Principal) }

// A providerSignIn is a sign-in at the gateway's OIDC provider that waits for its redirect.
type providerSignIn struct{ State, Verifier, Link string }

// A personRequest is a request from a person who is signed in. Its form has been parsed.
type personRequest struct {
	http.ResponseWriter
	*http.Request
	person *person
}

// sealed is a value together with the time until which it is accepted.
type sealed[T any] struct {
	Value   T
	Expires time.Time
}

// sealLabel returns the label under which a value is encrypted. It includes TALARIA_TOKEN, so that changing that
// signs its holder out.
func (c *Console) sealLabel(p purpose) string {
	return string(p) + " " + auth.OwnerToken(c.Hub.Config())
}

// seal returns a value encrypted, as text for a cookie or a URL.
func seal[T any](c *Console, p purpose, value T, lifetime time.Duration) (string, error) {
	plain, err := json.Marshal(sealed[T]{value, time.Now().Add(lifetime)})
	if err != nil {
		return "", err
	}
	encrypted, err := c.Store.Encrypt(c.sealLabel(p), plain)
	return base64.RawURLEncoding.EncodeToString(encrypted), err
}

// unseal reverses [seal]. It returns nil if the text was not made for that purpose, or has expired.
func unseal[T any](c *Console, p purpose, text string) *T {
	encrypted, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || text == "" {
		return nil
	}
	var found sealed[T]
	plain, err := c.Store.Decrypt(c.sealLabel(p), encrypted)
	if err != nil || json.Unmarshal(plain, &found) != nil || time.Now().After(found.Expires) {
		return nil
	}
	return &found.Value
}

// sealNotice returns a notice as a query parameter that nobody else can make up.
func (c *Console) sealNotice(n notice) string {
	n.Text = c.line(maxSealedNoticeRunes, n.Text)
	text, _ := seal(c, sealedNotice, n, sealedNoticeLifetime) // Without the key, nobody is signed in.
	return text
}

func (c *Console) openNotice(r *http.Request) notice {
	return *cmp.Or(unseal[notice](c, sealedNotice, r.URL.Query().Get(noticeParameter)), &notice{})
}

// accountCookie returns a cookie without a value. It is SameSite=Lax, because a provider's redirect must bring it.
func (c *Console) accountCookie(r *http.Request, p purpose) *http.Cookie {
	_, port, _ := net.SplitHostPort(r.Host)
	cookie := &http.Cookie{Name: string(p) + port, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(c.PagesURL(), "https:") {
		// With this prefix, another host of the same domain can't set the cookie.
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	return cookie
}

func setSealedCookie[T any](c *Console, w http.ResponseWriter, r *http.Request, p purpose, value T, lifetime time.Duration) (err error) {
	cookie := c.accountCookie(r, p)
	cookie.Value, err = seal(c, p, value, lifetime)
	if err == nil {
		http.SetCookie(w, cookie)
	}
	return c.hideStoreError(err)
}

func readSealedCookie[T any](c *Console, r *http.Request, p purpose) *T {
	cookie, err := r.Cookie(c.accountCookie(r, p).Name)
	if err != nil {
		return nil
	}
	return unseal[T](c, p, cookie.Value)
}

func (c *Console) deleteCookie(w http.ResponseWriter, r *http.Request, p purpose) {
	cookie := c.accountCookie(r, p)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
}

// toTop returns the relative path that leads from a request's address to the level of the pages.
func toTop(r *http.Request) string {
	return strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
}

// linkOf returns the query that says for whom and for which server a request's link was made.
func linkOf(r *http.Request) string {
	link := url.Values{}
	for _, name := range []string{"for", "server"} {
		if value := r.URL.Query().Get(name); value != "" && len(value) <= 256 {
			link.Set(name, value)
		}
	}
	return link.Encode()
}

// person returns a handler that calls serve for a person who is signed in, unless the request's link was made
// for someone else.
func (c *Console) person(serve func(personRequest)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p := readSealedCookie[person](c, r, personCookie)
		if p != nil {
			if lease := c.Gate.LeaseOf(p.Principal); lease == nil || lease.Err() != nil {
				p = nil
			}
		}
		switch tag := r.URL.Query().Get("for"); {
		case p == nil && toTop(r) != "":
			redirect(w, toTop(r)+"account")
		case p == nil:
			c.askPersonToSignIn(w, r, http.StatusUnauthorized, nil)
		case tag != "" && tag != account.Tag(p.Principal):
			c.askPersonToSignIn(w, r, http.StatusForbidden, errAnothersLink)
		case readForm(w, r, maxAnonymousBytes):
			ctx := store.WithActor(r.Context(), store.Actor{Name: p.Principal, Via: "the account page"})
			serve(personRequest{w, r.WithContext(ctx), p})
		}
	}
}

var errAnothersLink = errors.New("this link was made for someone else, so nothing has been changed; if another person sent it to you, do not use it")

// An accountSignInPage is the data of the "account-sign-in" template.
type accountSignInPage struct {
	Notice   notice
	Link     url.Values
	NoAuth   bool
	SignedIn string // the name of the person who is signed in, if the link is for someone else
	Provider string // the host of the OIDC provider, if people can sign in there
}

func (c *Console) askPersonToSignIn(w http.ResponseWriter, r *http.Request, status int, problem error) {
	page := accountSignInPage{NoAuth: c.Gate.NoAuth()}
	page.Link, _ = url.ParseQuery(linkOf(r)) // It has just been encoded.
	if problem != nil {
		page.Notice = *errorNotice(problem)
	}
	if p := readSealedCookie[person](c, r, personCookie); p != nil && errors.Is(problem, errAnothersLink) {
		page.SignedIn = p.shownName()
	}
	if oidc := c.Hub.Config().HTTP.OIDC; oidc.ClientID != "" {
		issuer, _ := url.Parse(oidc.Issuer) // The config has checked it.
		page.Provider = issuer.Host
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Cookie realm="talaria account"`)
	}
	c.render(w, status, "account-sign-in", page)
}

func (c *Console) signInWithToken(w http.ResponseWriter, r *http.Request) {
	if readForm(w, r, maxAnonymousBytes) {
		c.signPersonIn(w, r, r.PostForm.Get("token"), linkOf(r), "")
	}
}

// signPersonIn signs in the holder of a bearer token, and redirects to the account page with the query link.
// advice follows the reason if the token is refused.
func (c *Console) signPersonIn(w http.ResponseWriter, r *http.Request, secret, link, advice string) {
	caller, denial := c.Gate.AuthenticateSecret(r.Context(), secret)
	if denial != nil {
		c.askPersonToSignIn(w, r, denial.Status, errors.New(denial.Reason+advice))
		return
	}
	lifetime := personLifetime
	if !caller.Renew.IsZero() {
		lifetime = min(lifetime, time.Until(caller.Renew))
	}
	p := person{Principal: caller.Principal, Name: cmp.Or(caller.Name, caller.VerifiedName), Scope: registry.Scope{All: caller.Scope.All}}
	for _, server := range c.Hub.Config().Servers {
		if !p.Scope.All && server.NeedsAccount() && caller.Scope.CoversServer(server.Toolset()) {
			p.Scope.Toolsets = append(p.Scope.Toolsets, server.Toolset())
		}
	}
	if err := setSealedCookie(c, w, r, personCookie, p, lifetime); err != nil {
		c.askPersonToSignIn(w, r, http.StatusServiceUnavailable, err)
		return
	}
	redirect(w, strings.TrimSuffix("account?"+link, "?"))
}

func (c *Console) signPersonOut(w http.ResponseWriter, r *http.Request) {
	c.deleteCookie(w, r, personCookie)
	redirect(w, "account")
}

// providerRedirect returns the address to which the gateway's OIDC provider sends a browser back.
func (c *Console) providerRedirect() string { return c.PagesURL() + "account-signed-in" }

// beginProviderSignIn sends the browser to the gateway's OIDC provider.
func (c *Console) beginProviderSignIn(w http.ResponseWriter, r *http.Request) {
	pending := providerSignIn{rand.Text(), oauth2.GenerateVerifier(), linkOf(r)}
	address, err := c.Gate.ProviderAddress(r.Context(), c.providerRedirect(), pending.State, pending.Verifier)
	if err == nil {
		err = setSealedCookie(c, w, r, providerCookie, pending, personLifetime)
	}
	if err != nil {
		c.askPersonToSignIn(w, r, http.StatusServiceUnavailable, err)
		return
	}
	c.render(w, http.StatusOK, "account-leave", address)
}

// finishProviderSignIn takes that provider's redirect. The access token that it leads to is checked like any
// caller's, so the person is the same caller as in their MCP client.
func (c *Console) finishProviderSignIn(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	pending := readSealedCookie[providerSignIn](c, r, providerCookie)
	if pending == nil || subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(pending.State)) != 1 {
		c.askPersonToSignIn(w, r, http.StatusBadRequest, errors.New("that is not the answer to a sign-in that this browser has begun"))
		return
	}
	c.deleteCookie(w, r, providerCookie)
	r = r.Clone(r.Context())
	r.URL.RawQuery = pending.Link // A further attempt is for the same link.
	token, err := c.Gate.RedeemProviderAnswer(r.Context(), c.providerRedirect(), answer, pending.Verifier)
	if err != nil {
		c.askPersonToSignIn(w, r, http.StatusUnauthorized, err)
		return
	}
	c.signPersonIn(w, r, token, pending.Link, " (that is the access token from the provider, which must be a JWT that this gateway accepts from an MCP client)")
}
