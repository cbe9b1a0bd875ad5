package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	requestsPerPage = 25
	// maxShownBytes limits the arguments that are shown. A person must not approve truncated
	// arguments, so a larger call can't be allowed here.
	maxShownBytes = 256 << 10
)

// An approvalsPage is the data of the "approvals" template.
type approvalsPage struct {
	Cards            []requestCard
	Pager            pager
	Grants, Outdated []store.Grant
	Err              error
}

// A requestCard is one call that waits for approval.
type requestCard struct {
	store.Request
	Shown  string // the formatted arguments; empty if they are too large
	Masked bool   // whether a secret was redacted from Shown
}

func (c *Console) newRequestCard(r store.Request) requestCard {
	if len(r.Arguments) > maxShownBytes {
		return requestCard{Request: r}
	}
	return requestCard{r, c.jsonText(r.Arguments), !bytes.Equal(c.mask(r.Arguments), r.Arguments)}
}

func (c *Console) serveApprovals(req adminRequest) {
	f := c.newFrame(req, "Approvals", "approvals")
	grants, err := c.Store.Grants(req.Context())
	waiting, pager := paginate(req, f.Waiting, requestsPerPage)
	page := approvalsPage{Pager: pager, Err: cmp.Or(f.WaitingErr, err)}
	page.Grants, page.Outdated = approval.SplitGrants(grants, c.Hub.Snapshot())
	for _, r := range waiting {
		page.Cards = append(page.Cards, c.newRequestCard(r))
	}
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "approvals", f)
}

// waitingFor returns the waiting calls of the tool with that id, so that a call from a tool's page
// can be approved on that page.
func (c *Console) waitingFor(f *frame, id string) (cards []requestCard) {
	for _, r := range f.Waiting {
		if len(cards) < requestsPerPage && (id == toolID(r.Server, r.Tool, false) || id == toolID(r.Server, r.Tool, true)) {
			cards = append(cards, c.newRequestCard(r))
		}
	}
	return cards
}

// decide stores the admin's answer to a waiting call.
func (c *Console) decide(req adminRequest) (string, error) {
	decision := store.Decision(req.FormValue("decision"))
	done := map[store.Decision]string{store.Once: "Allowed %s once.", store.Always: "Allowed %s, now and later.", store.Deny: "Denied %s."}[decision]
	if done == "" {
		return "", errors.New("the answer must be once, always or deny")
	}
	err := c.Store.Decide(req.Context(), req.FormValue("id"), decision)
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("that call no longer waits: it has been answered, or has expired")
	}
	done = fmt.Sprintf(done, "the call "+req.FormValue("id"))
	if decision == store.Always {
		done = strings.TrimSpace(done + " " + approval.OthersWaiting(req.Context(), c.Store, req.FormValue("id")))
	}
	return done, err
}

// revoke deletes a grant.
func (c *Console) revoke(req adminRequest) (string, error) {
	err := c.Store.RevokeGrant(req.Context(), req.FormValue("id"))
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("that has been revoked already")
	}
	return "Revoked " + req.FormValue("id") + ". The tool's next call asks again.", err
}
