package gateway

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// This file has what differs for a client that is offered one server: see [registry.View.Server].

// serverInfo returns the serverInfo that the client is given: that of its one server, or else Talaria's.
func (x *exchange) serverInfo() json.RawMessage {
	if server := x.call.View.Server; server != "" {
		if own, ok := x.hub().Snapshot().Presentation(server, x.call.Caller.Scope); ok {
			return own.Info
		}
	}
	return x.gateway.identity
}

// narrowCapabilities returns those of the gateway's capabilities that a server has too. Each list keeps
// listChanged, because a new filter or an approval changes it even if the server never does.
func narrowCapabilities(gateways json.RawMessage, servers wire.Object) json.RawMessage {
	all := wire.Fields(gateways)
	var kept wire.Object
	for _, name := range []string{"tools", "prompts", "resources", "completions", "logging"} {
		if servers.Get(name) != nil {
			kept = kept.With(name, all.Get(name))
		}
	}
	if kept.Get("resources") != nil && !servers.Object("resources").IsTrue("subscribe") {
		kept = kept.With("resources", kept.Object("resources").Without("subscribe").JSON())
	}
	// The two eras declare tasks in different places, and the client's may not be the server's.
	var extensions wire.Object
	if servers.Get("tasks") != nil || servers.Object("extensions").Get(wire.ExtensionTasks) != nil {
		extensions = all.Object("extensions")
		if tasks := all.Get("tasks"); tasks != nil {
			kept = kept.With("tasks", tasks)
		}
	}
	if apps := servers.Object("extensions").Get(wire.ExtensionApps); apps != nil {
		extensions = extensions.With(wire.ExtensionApps, apps)
	}
	if len(extensions) > 0 {
		kept = kept.With("extensions", extensions.JSON())
	}
	return kept.JSON()
}

// listOneServer answers a list request of the stateless era. No handshake need come before it, so it
// waits for the server as a handshake does.
func (x *exchange) listOneServer(ctx context.Context) (wire.Object, error) {
	x.Queued()
	if err := x.enterHub(ctx).AwaitServer(ctx, x.call.View.Server, x.call.Caller); err != nil {
		return nil, err
	}
	return splitResult(x.list(ctx))
}

// explainUnrouted returns the error of a call. If the call's name is unknown because the client's one
// server is not available, it returns an error that says so instead.
func (x *exchange) explainUnrouted(err error) error {
	isUnknown := wire.HasCode(err, wire.CodeInvalidParams) || wire.HasCode(err, wire.CodeResourceNotFound)
	if !isUnknown || x.call.View.Server == "" || x.call.Entry != nil {
		return err
	}
	return cmp.Or(x.hub().CheckServer(x.call.View.Server, x.call.Caller), err)
}
