package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// This file has the account page, on which any caller connects, replaces and removes their own accounts.

// AccountPage returns the relative address of the account page, in the form that is given to one caller. The
// link allows nothing. It only makes the page refuse anyone else.
func AccountPage(principal string, server *config.Server) string {
	return "account?" + url.Values{"for": {account.Tag(principal)}, "server": {server.Name}}.Encode()
}

// accountRoutes returns the handlers of the account page, by their patterns.
func (c *Console) accountRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /account":           c.person(c.serveAccounts),
		"POST /account-sign-in":  c.signInWithToken,
		"POST /account-provider": c.beginProviderSignIn,
		"GET /account-signed-in": c.finishProviderSignIn,
		"POST /account-sign-out": c.signPersonOut,

		"POST /account-secrets":          c.accountAction(c.storeSecrets),
		"POST /account-remove":           c.accountAction(c.removeAccount),
		"POST /account-connect":          c.person(c.beginAccountSignIn),
		"GET /account/callback/{server}": c.person(c.finishAccountSignIn),
	}
}

// An accountsPage is the data of the "account" template.
type accountsPage struct {
	Person, Tag string
	Notice      notice
	Cards       []accountCard
	HasClients  bool // whether the gateway has the page of signed-in clients
}

// An accountCard is one server for which a person can connect an account.
type accountCard struct {
	Server, Host string
	IsWanted     bool // whether the link was for this server
	Secrets      []storedSecret
	SignsIn      bool
	SignedIn     time.Time // zero if the person has not
	HasAny       bool
	IsConnected  bool   // whether all that it needs is stored
	Works        bool   // whether the server has accepted that
	Problem      string // why its connection does not work
}

// A storedSecret is one secret that a server needs. Its value is never shown.
type storedSecret struct {
	Name    string
	Written time.Time // zero if it is missing
}

func (c *Console) serveAccounts(req personRequest) {
	page := accountsPage{Person: req.person.shownName(), Tag: account.Tag(req.person.Principal), Notice: c.openNotice(req.Request)}
	page.HasClients = c.Hub.Config().HTTP.SignIn != config.SignIn{}
	credentials, err := c.Store.Credentials(req.Context())
	if err != nil {
		c.Logger.Error("the account page can't be shown", "error", err)
		http.Error(req.ResponseWriter, "The gateway's database is unavailable. Try again later.", http.StatusServiceUnavailable)
		return
	}
	credentials = slices.DeleteFunc(credentials, func(stored store.Credential) bool { return stored.Principal != req.person.Principal })
	for _, server := range c.Hub.Config().Servers {
		if c.mayConnect(req.person, server) {
			card := c.newAccountCard(account.Account{Principal: req.person.Principal, Server: server}, credentials)
			card.IsWanted = server.Name == req.FormValue("server")
			page.Cards = append(page.Cards, card)
		}
	}
	if i := slices.IndexFunc(page.Cards, func(card accountCard) bool { return card.IsWanted }); i > 0 {
		wanted := page.Cards[i]
		page.Cards = slices.Insert(slices.Delete(page.Cards, i, i+1), 0, wanted)
	}
	c.render(req.ResponseWriter, http.StatusOK, "account", page)
}

// mayConnect reports whether a server needs an account, and is one that the person may use.
func (c *Console) mayConnect(p *person, server *config.Server) bool {
	return server.Off == nil && server.NeedsAccount() && c.Hub.Selects(server) && p.Scope.CoversServer(server.Toolset())
}

// newAccountCard describes an account. credentials are those of its owner.
func (c *Console) newAccountCard(a account.Account, credentials []store.Credential) accountCard {
	written := map[string]time.Time{}
	for _, stored := range credentials {
		if stored.Server == a.Server.ID() {
			written[stored.Name] = stored.Written
		}
	}
	card := accountCard{Server: a.Server.Name, SignsIn: a.HasOwnSignIn(), SignedIn: written[account.SignInCredential], HasAny: len(written) > 0}
	card.IsConnected = !slices.ContainsFunc(a.Needs(), func(name string) bool { return written[name].IsZero() })
	if address, err := url.Parse(a.Server.Connection.URL); err == nil {
		card.Host = address.Host
	}
	for _, name := range a.Server.CallerSecrets() {
		card.Secrets = append(card.Secrets, storedSecret{name, written[name]})
	}
	for _, status := range c.Hub.For(a.Principal, "").Status() {
		switch {
		case status.Name != a.Server.Name || !card.IsConnected:
		case status.State == upstream.Down || status.State == upstream.NeedsSignIn:
			card.Problem = status.LastError
		default:
			// A provider has already checked a sign-in, but only the server can check a secret.
			card.Works = status.State == upstream.Ready || card.Secrets == nil
		}
	}
	return card
}

// accountOf returns the person's account for the server with that name.
func (c *Console) accountOf(p *person, name string) (account.Account, error) {
	server := c.Hub.Config().Server(name)
	if server == nil || !c.mayConnect(p, server) {
		return account.Account{}, errors.New("that is not a server for which you can connect an account")
	}
	return account.Account{Store: c.Store, Principal: p.Principal, Server: server}, nil
}

// accountAction returns the handler for a form that changes one account, and then shows the account page again.
func (c *Console) accountAction(act func(personRequest, account.Account) (done string, err error)) http.HandlerFunc {
	return c.person(func(req personRequest) {
		var done string
		a, err := c.accountOf(req.person, req.FormValue("server"))
		if err == nil {
			done, err = act(req, a)
		}
		c.returnToAccounts(req, req.FormValue("server"), done, err)
	})
}

// returnToAccounts redirects to the account page, which shows err or, if that is nil, done.
func (c *Console) returnToAccounts(req personRequest, server, done string, err error) {
	outcome := notice{Text: done}
	if err != nil {
		outcome = *errorNotice(err)
	}
	query := url.Values{"server": {server}, noticeParameter: {c.sealNotice(outcome)}}
	redirect(req.ResponseWriter, toTop(req.Request)+"account?"+query.Encode())
}

// storeSecrets stores the secrets of a form. One that is left empty keeps its value.
func (c *Console) storeSecrets(req personRequest, a account.Account) (string, error) {
	given := slices.DeleteFunc(a.Server.CallerSecrets(), func(name string) bool { return req.PostForm.Get("secret."+name) == "" })
	if len(given) == 0 {
		return "", errors.New("nothing was entered, so nothing has changed")
	}
	for _, name := range given {
		if _, err := a.CheckSecret(name, req.PostForm.Get("secret."+name)); err != nil {
			return "", err
		}
	}
	for _, name := range given {
		if err := a.SetSecret(req.Context(), name, req.PostForm.Get("secret."+name)); err != nil {
			return "", c.hideStoreError(err)
		}
	}
	return fmt.Sprintf("Saved for %s. You can go back to your client. If the server refuses it, this page will say so.", a.Server.Name), nil
}

func (c *Console) removeAccount(req personRequest, a account.Account) (string, error) {
	credentials, err := c.Store.Credentials(req.Context())
	for _, stored := range credentials {
		if err == nil && stored.Principal == a.Principal && stored.Server == a.Server.ID() {
			err = account.Remove(req.Context(), c.Store, stored.CredentialKey)
		}
	}
	return fmt.Sprintf("The gateway has forgotten your account for %s. Its token or key stays valid until you revoke it there.", a.Server.Name), c.hideStoreError(err)
}

// hideStoreError logs an error of the database, which may name its location, and returns one that anyone may read.
func (c *Console) hideStoreError(err error) error {
	if err == nil || errors.Is(err, store.ErrOwnerRevoked) {
		return err
	}
	c.Logger.Error("on the account page", "error", err)
	return errors.New("the gateway's database failed; its admin can see why with talaria logs")
}

// openSignIn returns the OAuth session of an account, which must be closed.
func (c *Console) openSignIn(req personRequest, a account.Account) (*oauth.Session, error) {
	if !a.HasOwnSignIn() {
		return nil, errors.New("that server has no sign-in")
	}
	options := upstream.Options{Logger: c.Logger, Redactor: c.Redactor, Environ: c.Hub.Config().Environ(), Credentials: account.Owner{Store: a.Store, Principal: a.Principal}}
	resolved, err := options.Resolve(req.Context(), a.Server)
	if err != nil {
		return nil, err
	}
	return options.NewSignIn(resolved), nil
}

// beginAccountSignIn sends the browser to a server's OAuth provider.
func (c *Console) beginAccountSignIn(req personRequest) {
	address, err := c.accountSignInAddress(req)
	if err != nil {
		c.returnToAccounts(req, req.FormValue("server"), "", err)
		return
	}
	c.render(req.ResponseWriter, http.StatusOK, "account-leave", address)
}

func (c *Console) accountSignInAddress(req personRequest) (string, error) {
	a, err := c.accountOf(req.person, req.FormValue("server"))
	if err != nil {
		return "", err
	}
	session, err := c.openSignIn(req, a)
	if err != nil {
		return "", err
	}
	defer session.Close()
	// Each server has an address of its own, so that one provider's code can't be sent to another.
	return session.BeginWebSignIn(req.Context(), c.PagesURL()+"account/callback/"+url.PathEscape(a.Server.Name))
}

// finishAccountSignIn takes the redirect of a server's OAuth provider. It looks for the sign-in only among
// those of the person whose browser this is, so nobody can have another person finish theirs.
func (c *Console) finishAccountSignIn(req personRequest) {
	server := req.PathValue("server")
	c.returnToAccounts(req, server, fmt.Sprintf("You are signed in to %s. You can go back to your client.", server), c.redeemAccountSignIn(req, server))
}

func (c *Console) redeemAccountSignIn(req personRequest, server string) error {
	a, err := c.accountOf(req.person, server)
	if err != nil {
		return err
	}
	session, err := c.openSignIn(req, a)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := session.FinishWebSignIn(req.Context(), req.URL.Query()); err != nil {
		return err
	}
	return c.hideStoreError(a.NoteSignIn(req.Context()))
}
