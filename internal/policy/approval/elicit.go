package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxShownBytes limits the arguments that are shown in a client's dialog. A person must not approve
// truncated arguments, so a larger call has to be answered elsewhere.
const maxShownBytes = 64 << 10

// answerSchema is the form that the client shows to its user.
const answerSchema = `{"type":"object","required":["decision"],"properties":{"decision":{"type":"string",` +
	`"title":"Allow it","description":"always covers every later call of this tool","enum":["once","always","deny"]}}}`

// onceSchema is the form for a request that no grant can cover.
const onceSchema = `{"type":"object","required":["decision"],"properties":{"decision":{"type":"string","title":"Allow it","enum":["once","deny"]}}}`

// approvalRequestKey is the context key that [IsApprovalRequest] looks for.
type approvalRequestKey struct{}

// IsApprovalRequest reports whether the elicitation that a [registry.Peer] received with ctx is
// Talaria's request for approval, rather than a server request.
func IsApprovalRequest(ctx context.Context) bool { return ctx.Value(approvalRequestKey{}) != nil }

// errNotAsked means that a request was not put to the client's user, or that they dismissed it.
var errNotAsked = errors.New("the client did not ask its user")

// askClient sends the request to the caller's client as an elicitation, and stores the answer. It
// returns errNotAsked unless the client supports elicitation and the caller may approve its own calls. It
// also does if the client gives no answer. The request can then still be answered elsewhere.
func (b *Broker) askClient(ctx context.Context, call *registry.Call, r *store.Request) error {
	peer := call.Peer
	trusted := call.Caller.Admin || call.Caller.Scope.OwnApprovals
	schema := answerSchema
	if r.Concern != "" {
		schema = onceSchema
	}
	params := wire.Object{}.With("requestedSchema", json.RawMessage(schema))
	if !trusted || !peer.Capabilities().CanAnswer(wire.Elicit, params) || len(r.Arguments) > maxShownBytes {
		return errNotAsked
	}
	message := fmt.Sprintf("Allow this call of %s\nYou can also answer with: %s", Describe(r), b.allowCommandFor(r))
	answer, _ := peer.Ask(context.WithValue(ctx, approvalRequestKey{}, true), wire.Elicit, params.WithText("message", message))
	decision := decisionIn(wire.Fields(answer))
	if decision == "" {
		return errNotAsked
	}
	ctx = store.WithActor(ctx, store.Actor{Name: r.Principal, Via: fmt.Sprintf("the client %q", r.Client)})
	if err := b.Store.Decide(ctx, r.ID, decision); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil // The request was answered elsewhere first.
}

// decisionIn returns the decision in an elicitation result, or "" if the user dismissed the dialog.
// An unknown choice denies the call.
func decisionIn(answer wire.Object) store.Decision {
	chosen := answer.Object("content").Get("decision")
	switch action := answer.Text("action"); {
	case action == "decline":
		return store.Deny
	case action != "accept":
		return ""
	case chosen == nil: // Some clients show only Accept and Decline, without the form.
		return store.Once
	}
	if text, _ := wire.Text(chosen); text == string(store.Once) || text == string(store.Always) {
		return store.Decision(text)
	}
	return store.Deny
}
