package console

import (
	"errors"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// A signInPage is the data of the "sign-in" template.
type signInPage struct {
	Notice    notice
	NoAuth    bool
	ByCommand bool   // whether links come from talaria console
	Back      string // the page to return to after signing in
}

// askToSignIn responds with the sign-in page.
func (c *Console) askToSignIn(w http.ResponseWriter, r *http.Request, status int, n notice) {
	back := r.URL.RequestURI()
	if r.Method == http.MethodPost {
		back = r.PostForm.Get("back")
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Cookie realm="talaria console"`)
	}
	c.render(w, status, "sign-in", signInPage{n, c.Gate.NoAuth(), c.Announce == nil, pageAt(back)})
}

// endNotice returns a notice that says why the browser's session has ended, if it had one.
func (c *Console) endNotice(r *http.Request) notice {
	why := c.sessions.whyEnded(r)
	if why == nil {
		return notice{}
	}
	return notice{Text: "Your session has ended: " + why.Error() + ".", Bad: !errors.Is(why, errSignedOut)}
}

// followLink serves GET /sign-in. With the code of a one-time link, it signs the browser in as the
// local user.
func (c *Console) followLink(w http.ResponseWriter, r *http.Request) {
	switch code := r.URL.Query().Get("code"); {
	case r.Method == http.MethodHead || r.Header.Get("Sec-Purpose") != "":
		// A prefetch or a preview must not use up the link.
		w.WriteHeader(http.StatusServiceUnavailable)
	case c.sessions.redeemLink(code):
		c.startSession(w, r, registry.LocalUser(), "./")
	case c.sessions.find(r) != nil:
		redirect(w, "./")
	case r.URL.Query().Has("link-printed"):
		c.askToSignIn(w, r, http.StatusOK, notice{Text: "A new link is in the gateway's terminal."})
	case code == "":
		c.askToSignIn(w, r, http.StatusOK, c.endNotice(r))
	default:
		c.askToSignIn(w, r, http.StatusUnauthorized, *errorNotice(errors.New("that link has been used, or has expired")))
	}
}

// signIn serves the sign-in form, which takes an admin's token.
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

// startSession replaces the browser's session with a new one for caller, and redirects to page.
func (c *Console) startSession(w http.ResponseWriter, r *http.Request, caller registry.Caller, page string) {
	if before := c.sessions.find(r); before != nil {
		before.end(errSignedInAgain)
	}
	http.SetCookie(w, c.sessions.begin(r, caller))
	c.Logger.Info("signed in to the console", "caller", caller.Principal)
	// After a navigation from another site, the browser would follow a redirect without the
	// SameSite cookie. So send a page that navigates onward by itself.
	if r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		c.render(w, http.StatusOK, "signed-in", nil)
		return
	}
	redirect(w, page)
}

// renewLink announces a new one-time link, which is how to sign in again under --no-auth. The link
// goes to the gateway's terminal, and never to the browser that asked for it.
func (c *Console) renewLink(w http.ResponseWriter, r *http.Request) {
	if !c.Gate.NoAuth() {
		c.askToSignIn(w, r, http.StatusForbidden, *errorNotice(errors.New("this gateway takes tokens, so sign in with one")))
		return
	}
	if link := c.sessions.newLink(minLinkInterval); link != "" {
		c.Announce(link)
	}
	// After a redirect, reloading the page does not invalidate the link that was just printed.
	redirect(w, "sign-in?link-printed")
}

func (c *Console) signOut(req adminRequest) {
	req.session.end(errSignedOut)
	http.SetCookie(req.ResponseWriter, newCookie(req.Request, signedOutCookie))
	redirect(req.ResponseWriter, "sign-in")
}
