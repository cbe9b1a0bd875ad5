package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxShownBytes is the most arguments that a client's dialog is given. A person
// must not approve what was cut, so a larger call is answered elsewhere.
const maxShownBytes = 64 << 10

const answerSchema = `{"type":"object","required":["decision"],"properties":{"decision":{"type":"string",` +
	`"title":"Allow it","description":"always covers every later call of this tool","enum":["once","always","deny"]}}}`

type approvalRequestKey struct{}

// IsApprovalRequest reports whether the context of a [registry.Peer.Ask] is that of an
// approval, rather than of a server's question.
func IsApprovalRequest(ctx context.Context) bool { return ctx.Value(approvalRequestKey{}) != nil }

// Describe shows a request's tool and exact arguments, with nothing invisible.
func Describe(r *store.Request) string {
	return fmt.Sprintf("%s\n%s", redact.OneLine(r.Server+":"+r.Tool, 0), redact.PrintableJSON(wire.Indent(r.Arguments)))
}

// askClient puts the request to the caller's client, if it can ask its user and is trusted to.
// Without an answer from there, the request stays open for other places.
func (b *Broker) askClient(ctx context.Context, call *registry.Call, r *store.Request) error {
	peer, trusted := call.Peer, call.Caller.Admin || call.Caller.Scope.OwnApprovals
	params := wire.Object{}.With("requestedSchema", json.RawMessage(answerSchema))
	if !trusted || !peer.Capabilities().CanAnswer(wire.Elicit, params) || len(r.Arguments) > maxShownBytes {
		return nil
	}
	message := fmt.Sprintf("Allow this call of %s\nYou can also answer with: talaria approvals allow %s", Describe(r), r.ID)
	answer, _ := peer.Ask(context.WithValue(ctx, approvalRequestKey{}, true), wire.Elicit, params.WithText("message", message))
	decision := decisionIn(wire.Fields(answer))
	if decision == "" {
		return nil
	}
	if err := b.Store.Decide(ctx, r.ID, decision); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil // another answer came first
}

func decisionIn(answer wire.Object) store.Decision {
	chosen := answer.Object("content").Get("decision")
	switch action := answer.Text("action"); {
	case action == "decline":
		return store.Deny
	case action != "accept":
		return ""
	case chosen == nil: // some clients show only the two buttons
		return store.Once
	}
	if text, _ := wire.Text(chosen); text == string(store.Once) || text == string(store.Always) {
		return store.Decision(text)
	}
	return store.Deny
}
