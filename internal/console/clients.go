package console

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/talaria-mcp/talaria/internal/gateway/authserver"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A clientsPage is the data of the "clients" template.
type clientsPage struct {
	Principal string // empty until the person has given a token
	Clients   []authserver.SignedInClient
	Notice    notice
}

func (p oauthPages) askForToken(w http.ResponseWriter, _ *http.Request) {
	p.render(w, http.StatusOK, "clients", clientsPage{})
}

// serveClients lists the clients that the form's token has signed in, after signing out the selected ones.
func (p oauthPages) serveClients(w http.ResponseWriter, r *http.Request) {
	principal, refusal := p.server.Authenticate(r, r.PostForm.Get("token"))
	if refusal != nil {
		refusal.SetHeaders(w.Header())
		p.render(w, refusal.Status, "clients", clientsPage{Notice: *errorNotice(refusal)})
		return
	}
	ctx := store.WithActor(r.Context(), store.Actor{Name: principal, Via: "the page of clients"})
	page, err := p.signOutClients(ctx, principal, r.PostForm["sign_out"])
	if err != nil { // The error names the database, which is not for everyone to see.
		p.Logger.Warn("a caller's clients can't be listed or signed out", "caller", principal, "error", err)
		p.render(w, http.StatusServiceUnavailable, "clients", clientsPage{Notice: notice{"The gateway's database is unavailable; try again shortly.", true}})
		return
	}
	p.render(w, http.StatusOK, "clients", page)
}

// signOutClients signs out those clients of a principal that have one of the ids, and returns the page of the others.
func (p oauthPages) signOutClients(ctx context.Context, principal string, ids []string) (clientsPage, error) {
	page := clientsPage{Principal: principal}
	clients, err := authserver.ListClients(ctx, p.Store)
	for _, client := range clients {
		switch {
		case client.Principal != principal:
		case !slices.Contains(ids, client.ID):
			page.Clients = append(page.Clients, client)
		default:
			if err := p.Store.EndAuthorization(ctx, client.ID, "its token's holder signed it out"); err != nil && !errors.Is(err, store.ErrNotFound) {
				return page, err
			}
			page.Notice.Text = "The selected clients are signed out."
		}
	}
	return page, err
}
