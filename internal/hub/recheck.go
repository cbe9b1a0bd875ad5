package hub

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxRechecks is how often a call is checked again because its definition changed under it.
const maxRechecks = 4

// recheck routes and checks a call again after it has waited for a person or in
// the queue, and once more whenever its server turns out to have changed since.
// The call keeps its slot in the queue meanwhile, so a client's calls stay in order.
func (h *Hub) recheck(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		for attempt := 0; ; attempt++ {
			if err := reroute(h.Snapshot(), call); err != nil {
				return nil, err
			}
			result, err := next(ctx, call)
			if failure, ok := errors.AsType[*registry.Failure](err); !ok || !failure.Stale || attempt == maxRechecks {
				return result, err
			}
			// The server knows of the change before the snapshot does.
			if _, closed := h.Apply(nil); closed != nil {
				return nil, err
			}
		}
	}
}

// reroute points a call at the snapshot's entry for the same server and original
// name. It fails if the caller may no longer use that, or needs a new approval.
func reroute(snapshot *registry.Snapshot, call *registry.Call) error {
	routed := call.Entry
	if wire.IsTaskMethod(call.Method) {
		return nil // It has not waited for anything.
	}
	if routed.IsOfferedBy(snapshot) && !routed.NeedsApproval && call.Approved == "" { // Nothing has changed.
		return nil
	}
	for _, e := range matchingEntries(snapshot, call) {
		if e.Server != routed.Server || e.Item.Name != routed.Item.Name {
			continue
		}
		if (e.NeedsApproval || call.Approved != "") && call.Approved != e.Item.Digest {
			return registry.ErrApprovalOutdated()
		}
		call.Entry = e
		return nil
	}
	return notFound(call)
}
