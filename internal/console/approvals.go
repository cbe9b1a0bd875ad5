package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/policy/flow"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	requestsPerPage = 25
	maxFlowsShown   = 200
	// maxShownBytes limits the arguments that are shown. A person must not approve truncated
	// arguments, so a larger call can't be allowed here.
	maxShownBytes = 256 << 10
)

// An approvalsPage is the data of the "approvals" template.
type approvalsPage struct {
	Cards            []requestCard
	Pager            pager
	Grants, Outdated []store.Grant
	Flows            []*flow.State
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
	flows, flowsErr := flow.List(req.Context(), c.Store)
	waiting, pager := paginate(req, f.Waiting, requestsPerPage)
	page := approvalsPage{Pager: pager, Flows: flows[:min(len(flows), maxFlowsShown)], Err: cmp.Or(f.WaitingErr, err, flowsErr)}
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
	outcomes := map[store.Decision]string{store.Once: "Allowed the call %s once. %s", store.Always: "Allowed the call %s, now and later. %s", store.Deny: "Denied the call %s. %s"}
	if outcomes[decision] == "" {
		return "", errors.New("the answer must be once, always or deny")
	}
	decision, note, err := approval.Answer(req.Context(), c.Store, req.FormValue("id"), decision)
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("that call no longer waits: it has been answered, or has expired")
	}
	return strings.TrimSpace(fmt.Sprintf(outcomes[decision], req.FormValue("id"), note)), err
}

// clearFlow makes the flow guard forget what one client has received.
func (c *Console) clearFlow(req adminRequest) (string, error) {
	err := c.Store.ClearFlow(req.Context(), req.FormValue("id"))
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("that has been cleared already, or has expired")
	}
	return "Cleared " + req.FormValue("id") + ". Its outbound calls run as usual again.", err
}

// revoke deletes a grant.
func (c *Console) revoke(req adminRequest) (string, error) {
	err := c.Store.RevokeGrant(req.Context(), req.FormValue("id"))
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("that has been revoked already")
	}
	return "Revoked " + req.FormValue("id") + ". The tool's next call asks again.", err
}
