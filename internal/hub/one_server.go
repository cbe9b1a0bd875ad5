package hub

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// signInPollInterval is how often [Hub.AwaitServer] checks on a sign-in in the browser.
const signInPollInterval = 100 * time.Millisecond

// AwaitServer is for a hub that runs one server. It returns nil once that server has a listing, which
// may be a cached one. It waits for the first attempt to connect, and for a sign-in that is open in the
// browser, but no longer than the server's connect_timeout. Its error is that of [Hub.CheckServer].
func (h *Hub) AwaitServer(ctx context.Context, name string, caller registry.Caller) error {
	server := h.Config().Server(name)
	if err := h.CheckServer(name, caller); err == nil || server == nil || !caller.Scope.CoversServer(server.Toolset()) {
		return err
	}
	limited, cancel := awake.WithTimeout(ctx, server.ConnectTimeout)
	defer cancel()
	// The attempt ends at its own connect_timeout, and then the status says why it failed.
	h.Settled(ctx)
	for {
		// The status is read first, because a server has its listing before it is reported as ready.
		status, runs := h.statusOf(name)
		err := h.CheckServer(name, caller)
		hasFailed := h.needsAccount(server) || status.State == upstream.Down || status.State == upstream.NeedsSignIn && !status.AwaitsBrowser()
		if err == nil || !runs || hasFailed {
			return err
		}
		select {
		case <-time.After(signInPollInterval):
		case <-limited.Done():
			return err
		}
	}
}

// CheckServer returns nil if a server has a listing that the caller may see. Otherwise it returns a protocol
// error that tells a person why not, and what to do.
func (h *Hub) CheckServer(name string, caller registry.Caller) error {
	scope := caller.Scope
	if h.Snapshot().ServerEntry(name, scope) != nil {
		return nil
	}
	cfg := h.Config()
	server := cfg.Server(name)
	status, runs := h.statusOf(name)
	switch {
	case server == nil:
		return wire.Errorf(wire.CodeInternal, "MCP server '%s' is no longer in Talaria's config. talaria mcp list shows the servers.", name)
	case !scope.CoversServer(server.Toolset()):
		return wire.Errorf(wire.CodeInternal, "This token does not allow the MCP server that Talaria offers here. Ask for one that includes its toolset.")
	case server.Off != nil:
		return wire.Errorf(wire.CodeInternal, "MCP server '%s' is off in Talaria (%s). Change that in %s, and connect again.", name, server.Off.Reason, cfg.Path)
	case !runs:
		return wire.Errorf(wire.CodeInternal, "Talaria does not run MCP server '%s'. talaria logs shows why.", name)
	case slices.Contains(h.state.Load().builtins, h.state.Load().connectTools[name]):
		return wire.Errorf(wire.CodeInternal, "MCP server '%s' needs the user's own account. %s%s", name, h.whyAccountFails(server), h.howToConnect(caller.Principal, server))
	case status.State == upstream.NeedsSignIn:
		return wire.Errorf(wire.CodeInternal, "MCP server '%s' needs signing in: %s. Then connect again.", name, status.LastError)
	case status.State == upstream.Down:
		reason := status.LastError
		// A server's stderr is shown only to the owner of the gateway.
		if scope.Private && status.Cause != "" {
			reason = status.ErrorWithCause()
		} else if scope.Private && len(status.Stderr) > 0 {
			reason += fmt.Sprintf(" (the last line of its stderr: %.300q)", status.Stderr[len(status.Stderr)-1])
		}
		return wire.Errorf(wire.CodeInternal, "MCP server '%s' is down: %s. talaria mcp test %s shows more.", name, reason, name)
	}
	return wire.Errorf(wire.CodeInternal, "MCP server '%s' is still starting. Try again later; talaria status shows its state.", name)
}

// statusOf returns a server's status, and whether the hub runs that server.
func (h *Hub) statusOf(name string) (upstream.Status, bool) {
	all := h.Status()
	if i := slices.IndexFunc(all, func(s ServerStatus) bool { return s.Name == name }); i >= 0 {
		return all[i].Status, true
	}
	return upstream.Status{}, false
}
