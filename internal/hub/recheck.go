package hub

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxRechecks limits how often one call is routed again because it turned out to be stale.
const maxRechecks = 4

// recheck routes and checks a call again after it has waited for an approval or in the queue. The call
// may then wait once more, for its server to connect. If [registry.Call.CheckCurrent] finds it stale
// after that, it has not run, and recheck repeats the checks against a new snapshot. The call keeps
// its slot in the queue meanwhile, so a client's calls stay in order.
func (h *Hub) recheck(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		for attempt := 0; ; attempt++ {
			policy := call.Entry.Policy
			if err := h.reroute(h.Snapshot(), call); err != nil {
				return nil, err
			}
			if err := h.rejudge(ctx, call, policy); err != nil {
				return nil, err
			}
			result, err := next(ctx, call)
			failure, failed := errors.AsType[*registry.Failure](err)
			if !failed || !failure.Stale || attempt == maxRechecks {
				return result, err
			}
			// The reconciler may not have published the server's change yet.
			if _, closedErr := h.Apply(nil); closedErr != nil {
				return nil, err
			}
		}
	}
}

// reroute sets call.Entry to the snapshot's entry that has the same server and original name. It fails
// if the caller may no longer use that entry, or if the call needs an approval that it does not have.
func (h *Hub) reroute(snapshot *registry.Snapshot, call *registry.Call) error {
	if wire.IsTaskMethod(call.Method) {
		return nil // Such a request waits neither for an approval nor in the queue.
	}
	routed := call.Entry
	if routed.IsOfferedBy(snapshot) && !routed.NeedsApproval && call.Approved == "" {
		return nil // The snapshot is the one by which the call was routed.
	}
	for _, e := range matchingEntries(snapshot, call) {
		if e.ServerID() != routed.ServerID() || e.Item.Name != routed.Item.Name {
			continue
		}
		// An approval covers only the definition that the person saw.
		if (e.NeedsApproval || call.Approved != "") && call.Approved != e.Item.Digest {
			return registry.ErrApprovalOutdated()
		}
		call.Entry = e
		return nil
	}
	call.Entry = nil // The earlier steps then treat the call like any other for an unknown name.
	call.Reason = strings.TrimSpace("The registry changed while the call waited, and no longer offers what it named. " + h.whyNotFound(snapshot, call))
	return notFound(call)
}
