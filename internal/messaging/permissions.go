package messaging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// maxListedBytes limits the size of the arguments that permissions_list_open shows for one call. A
// call with larger arguments can't be allowed through permissions_respond.
const maxListedBytes = 64 << 10

// An openApproval is one waiting call in the result of permissions_list_open.
type openApproval struct {
	ID         string          `json:"id"`
	Caller     string          `json:"caller"`
	Client     string          `json:"client,omitempty"`
	Project    string          `json:"project,omitempty"`
	Server     string          `json:"server"`
	Tool       string          `json:"tool"`
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Concern    string          `json:"concern,omitempty"`
	Created    time.Time       `json:"created_at"`
	Expires    time.Time       `json:"expires_at"`
	CallerLeft bool            `json:"caller_left"`
	CanAllow   bool            `json:"can_allow"`
}

type openResult struct {
	Count     int            `json:"count"`
	Approvals []openApproval `json:"approvals"`
}

// listApprovals implements permissions_list_open.
func (b *Bridge) listApprovals(ctx context.Context, call *registry.Call, _ struct{}) (openResult, error) {
	waiting, err := b.options.Store.WaitingRequests(ctx)
	caller := call.Caller
	open := []openApproval{}
	for _, r := range waiting {
		row := openApproval{
			ID: r.ID, Caller: r.Principal, Client: r.Client, Server: r.Server, Tool: r.Tool,
			Created: r.Created, Expires: r.Expires, CallerLeft: r.CallerLeft, CanAllow: b.mayAllow(caller, r) == nil,
		}
		// The arguments and the project may be private, so they are shown only to the call's own caller, to
		// admins, and to callers that may answer approvals.
		if caller.Admin || caller.Scope.Approvals || caller.Principal == r.Principal {
			row.Project, row.Concern = r.Project, b.options.Redactor.String(r.Concern)
			if len(r.Arguments) <= maxListedBytes {
				row.Arguments = b.options.Redactor.JSON(r.Arguments)
			}
		}
		open = append(open, row)
	}
	return openResult{len(open), open}, err
}

// mayAllow returns nil if caller may allow r through permissions_respond, and otherwise the reason
// why not. It keeps a model from approving its own call, unless the user has permitted that.
func (b *Bridge) mayAllow(caller registry.Caller, r store.Request) error {
	local := caller.Principal == registry.LocalUser().Principal
	switch {
	case b.settings().ReadOnly:
		return errReadOnly
	case local && !b.settings().AllowApprovals:
		return errors.New("talaria.messaging.allow_approvals is not set")
	case !local && !caller.Scope.Approvals:
		return errors.New("this token's scope does not include approvals")
	case !local && caller.Principal == r.Principal:
		return errors.New("a token can't allow its own calls")
	case r.Concern != "" && caller.Principal == r.Principal:
		return errors.New("it waits because of a rule or the flow guard, which hold whatever a model decides")
	case len(r.Arguments) > maxListedBytes:
		return errors.New("its arguments are too large to be shown here")
	}
	return nil
}

type respondArguments struct {
	ID       string `json:"id" jsonschema:"The request's id, from permissions_list_open"`
	Decision string `json:"decision" jsonschema:"allow-once, allow-always or deny"`
}

type respondResult struct {
	Resolved   bool   `json:"resolved"`
	ApprovalID string `json:"approval_id"`
	Decision   string `json:"decision"`
}

// respond implements permissions_respond.
func (b *Bridge) respond(ctx context.Context, call *registry.Call, in respondArguments) (respondResult, error) {
	decisions := []store.Decision{store.Once, store.Always, store.Deny}
	i := slices.IndexFunc(decisions, func(d store.Decision) bool { return d.BridgeName() == in.Decision })
	if i < 0 {
		return respondResult{}, fmt.Errorf("Invalid decision: %.100s. Must be allow-once, allow-always, or deny", in.Decision) //nolint:staticcheck // Hermes's words
	}
	r, err := b.waitingRequest(ctx, in.ID)
	if err == nil && decisions[i] != store.Deny {
		if refusal := b.mayAllow(call.Caller, r); refusal != nil {
			return respondResult{}, fmt.Errorf("you may deny this call but not allow it: %w. Ask the user to run: talaria approvals allow %s", refusal, r.ID)
		}
	}
	if err == nil {
		var taken store.Decision
		taken, _, err = approval.Answer(store.WithActor(ctx, store.Actor{Name: call.Caller.Principal, Via: "permissions_respond"}), b.options.Store, r.ID, decisions[i])
		in.Decision = taken.BridgeName()
	}
	if errors.Is(err, store.ErrNotFound) {
		return respondResult{}, fmt.Errorf("Approval not found: %.100s", in.ID) //nolint:staticcheck // Hermes's words
	} else if err != nil {
		return respondResult{}, err
	}
	b.options.Logger.Info("a waiting call was answered", "id", r.ID, "decision", in.Decision, "by", call.Caller.Principal)
	return respondResult{true, r.ID, in.Decision}, nil
}

// waitingRequest returns the waiting request with the given id, or [store.ErrNotFound].
func (b *Bridge) waitingRequest(ctx context.Context, id string) (store.Request, error) {
	all, err := b.options.Store.WaitingRequests(ctx)
	if err != nil {
		return store.Request{}, err
	}
	if i := slices.IndexFunc(all, func(r store.Request) bool { return r.ID == id }); i >= 0 {
		return all[i], nil
	}
	return store.Request{}, store.ErrNotFound
}
