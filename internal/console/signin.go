package console

import (
	"errors"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/registry"
)

type signInPage struct {
	Notice notice
	NoAuth bool
	Back   string
}

func (c *Console) askToSignIn(w http.ResponseWriter, r *http.Request, status int, n notice) {
	back := r.URL.RequestURI()
	if r.Method == http.MethodPost {
		back = r.PostForm.Get("back")
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Cookie realm="talaria console"`)
	}
	c.render(w, status, "sign-in", signInPage{n, c.Gate.NoAuth(), pageAt(back)})
}

func (c *Console) followLink(w http.ResponseWriter, r *http.Request) {
	switch code := r.URL.Query().Get("code"); {
	case r.Method == http.MethodHead || r.Header.Get("Sec-Purpose") != "":
		// A browser that only looks ahead must not spend the link.
		w.WriteHeader(http.StatusServiceUnavailable)
	case c.sessions.redeemLink(code):
		c.startSession(w, r, registry.LocalUser(), "./")
	case c.sessions.find(r) != nil:
		redirect(w, "./")
	case code == "":
		c.askToSignIn(w, r, http.StatusOK, notice{})
	default:
		c.askToSignIn(w, r, http.StatusUnauthorized, *errorNotice(errors.New("that link has been used, or has expired")))
	}
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	if !readForm(w, r, maxAnonymousBytes) {
		return
	}
	switch caller, denial := c.Gate.AuthenticateSecret(r.Context(), r.PostForm.Get("token")); {
	case denial != nil:
		c.askToSignIn(w, r, denial.Status, *errorNotice(errors.New(denial.Reason)))
	case !caller.Admin:
		c.askToSignIn(w, r, http.StatusForbidden, *errorNotice(errors.New("that token is not an admin's; make one with: talaria token create NAME --admin")))
	default:
		c.startSession(w, r, caller, pageAt(r.PostForm.Get("back")))
	}
}

func (c *Console) startSession(w http.ResponseWriter, r *http.Request, caller registry.Caller, page string) {
	if before := c.sessions.find(r); before != nil {
		before.end()
	}
	http.SetCookie(w, c.sessions.begin(r, caller))
	c.Logger.Info("signed in to the console", "caller", caller.Principal)
	// A redirect that began on another site would arrive without the cookie.
	if r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		c.render(w, http.StatusOK, "signed-in", nil)
		return
	}
	redirect(w, page)
}

// renewLink is the way back in where there are no tokens. The asker does not see the link.
func (c *Console) renewLink(w http.ResponseWriter, r *http.Request) {
	if !c.Gate.NoAuth() {
		c.askToSignIn(w, r, http.StatusForbidden, *errorNotice(errors.New("this gateway takes tokens, so sign in with one")))
		return
	}
	if link := c.sessions.newLink(); link != "" {
		c.Announce(link)
	}
	c.askToSignIn(w, r, http.StatusOK, notice{Text: "A new link is in the gateway's terminal."})
}

func (c *Console) signOut(req adminRequest) {
	req.session.end()
	cookie := newCookie(req.Request, "")
	cookie.MaxAge = -1
	http.SetCookie(req.ResponseWriter, cookie)
	redirect(req.ResponseWriter, "sign-in")
}
