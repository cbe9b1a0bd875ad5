package hub

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// With [Options.ManyClients], a server that [config.Server.NeedsAccount] has no connection in the first hub. A
// caller who has connected an account gets a derived hub with their first request, and that hub has a connection
// for each such account. In every other case, the server's only tool is one that gives a link to the account page.

// needsAccount reports whether the hub connects to a server only for a caller who has an account for it.
func (h *Hub) needsAccount(server *config.Server) bool {
	return h.options.ManyClients && server.NeedsAccount()
}

// accountVersion returns the [account.Index.Version] of the account of this hub's caller, or "" if it has no caller.
func (h *Hub) accountVersion(server *config.Server) string {
	if h.parent == nil {
		return ""
	}
	return h.reconciler.accounts.Version(h.principal, server)
}

// Enter returns the hub whose snapshot the client of a request sees. Unlike [Hub.For], it first derives one for
// a caller who has connected an account. Only the Caller, Session and Peer of the call are used.
func (h *Hub) Enter(ctx context.Context, call *registry.Call) *Hub {
	principal, held := call.Caller.Principal, h.held.Load()
	if len(held.connectTools) > 0 && h.parent == nil {
		accounts := h.reconciler.accounts
		accounts.Await(ctx)
		isConnected := func(server *config.Server) bool {
			return held.connectTools[server.Name] != nil && accounts.Version(principal, server) != ""
		}
		if h.For(principal, "") == h && slices.ContainsFunc(held.config.Servers, isConnected) {
			_, release := h.acquireOrDerive(call, &clientKey{principal, ""})
			release()
		}
	}
	session, _ := sessionOf(call)
	return h.For(principal, session)
}

// applyAccounts gives some callers' hubs the connections for their accounts as they are now.
func (h *Hub) applyAccounts(principals map[string]bool) {
	r := h.reconciler
	r.do(func() {
		for _, each := range r.hubs {
			if each.parent == h && principals[each.principal] {
				r.assign(each, each.held.Load().config, new(Changes))
				r.publish(each)
			}
		}
		// A caller without a hub gets one when their client, having been notified, lists the tools again.
		waiting := func(principal, client string) bool { return principals[principal] && h.serves(principal, client) }
		h.notifyChanged(waiting, h.Snapshot(), registry.Build(nil, nil, h.options.MaxName))
	})
}

// applyAccountState withholds the listing of an account's connection while its owner must sign in again. It adds
// the server's connect tool to a state that has no listing, unless the first attempt to connect is under way.
func (s *state) applyAccountState(src *registry.Source, c *connection, settled bool) {
	if c != nil && c.upstream.Status().State == upstream.NeedsSignIn && c.owner.Caller != localPrincipal {
		src.Listing = nil
	}
	switch {
	case src.Listing != nil:
	case settled:
		s.builtins = append(s.builtins, s.connectTools[src.Config.Name])
	case time.Since(c.created) < s.config.Limits.FirstListWait:
		s.awaitsAccount = true
	}
}

// newConnectTool returns the tool that stands for a server until its caller has connected an account.
func (h *Hub) newConnectTool(server *config.Server) *registry.Entry {
	name := registry.ConnectToolName(server)
	definition := wire.Object{}.WithText("name", name).
		WithText("description", fmt.Sprintf("Connect the user's own account for %s. It gives a link for the user to open, and that server's tools then appear.", server.Name)).
		With("inputSchema", json.RawMessage(`{"type":"object","properties":{}}`)).
		With("annotations", json.RawMessage(`{"readOnlyHint":true,"openWorldHint":false}`))
	return &registry.Entry{
		Kind: registry.Tool, Name: name, Toolset: server.Toolset(), ForWholeToolset: true,
		Item: registry.ParseItems(registry.Tool, []json.RawMessage{definition.JSON()})[0],
		Handler: func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
			return h.offerAccountLink(ctx, call, server)
		},
	}
}

// offerAccountLink answers a connect tool. It asks the client to open the link, if the client can.
func (h *Hub) offerAccountLink(ctx context.Context, call *registry.Call, server *config.Server) (json.RawMessage, error) {
	principal := call.Caller.Principal
	if h.parent == nil && h.reconciler.accounts.Version(principal, server) != "" {
		if err := h.derived.checkRoom(principal, h.Config().Limits.Connections); err != nil {
			return nil, err
		}
	}
	problem := h.whyAccountFails(server)
	if link := h.options.AccountLink(principal, server); link != "" {
		params := wire.Object{}.WithText("mode", "url").WithText("url", link).WithText("elicitationId", rand.Text()).
			WithText("message", fmt.Sprintf("Talaria: connect your account for %s.", server.Name))
		if call.Peer.Capabilities().CanAnswer(wire.Elicit, params) {
			answer, _ := call.Peer.Ask(ctx, wire.Elicit, params) // After an error, the model gets the link.
			switch wire.Fields(answer).Text("action") {
			case "accept":
				return wire.TextResult(problem + "The user has opened " + link + ". The server's tools appear when they have finished there.").JSON(), nil
			case "decline":
				return wire.ErrorResult("The user declined to connect the account."), nil
			}
		}
	}
	return wire.TextResult(problem + h.howToConnect(principal, server) + "\n\nNever ask for the secret in this conversation. The server's tools appear once the account is connected.").JSON(), nil
}

// whyAccountFails returns a sentence about why the account of this hub's caller does not work, or "" if they have none.
func (h *Hub) whyAccountFails(server *config.Server) string {
	c := h.held.Load().connections[server.Name]
	if c == nil {
		return ""
	}
	// A server's stderr is not shown, and LastError has been redacted.
	return fmt.Sprintf("The user has connected an account, but it does not work just now (%s). ", c.upstream.Status().LastError)
}

// howToConnect tells a model or a person how a caller connects an account.
func (h *Hub) howToConnect(principal string, server *config.Server) string {
	if link := h.options.AccountLink(principal, server); link != "" {
		return "The user connects their account on this page:\n\n" + link
	}
	owner := account.Account{Principal: principal, Server: server}
	var commands []string
	for _, name := range server.CallerSecrets() {
		commands = append(commands, owner.SetCommand(name))
	}
	if server.SignsInEachCaller() {
		commands = append(commands, "talaria mcp login "+server.Name)
	}
	return "The user connects their account in a terminal on the gateway's machine:\n\n" + strings.Join(commands, "\n")
}
