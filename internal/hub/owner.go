package hub

import (
	"cmp"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// An Owner says who may use a connection. It is the connection's isolation key.
type Owner struct {
	Isolate config.Isolation `json:"isolate"`
	Project string           `json:"project,omitempty"` // the folder, under project
	Caller  string           `json:"caller,omitempty"`  // the principal, under caller and client
	// Client names the stdio connection or HTTP session, under client. It is empty for the requests that
	// a caller makes without a session.
	Client string `json:"client,omitempty"`
}

// String describes the owner for people.
func (o Owner) String() string {
	switch {
	case o.Isolate == config.IsolateNone:
		return "everyone"
	case o.Isolate == config.IsolateProject:
		return "project " + cmp.Or(o.Project, "(none)")
	case o.Caller == "":
		return "nobody; it only lists"
	case o.Client == "":
		return "caller " + o.Caller
	case o.Caller == localPrincipal:
		return o.Client
	}
	return o.Client + " of " + o.Caller
}

// isPrivate reports whether the connection is a caller's or a client's, or only lists for those.
func (o Owner) isPrivate() bool {
	return o.Isolate == config.IsolateCaller || o.Isolate == config.IsolateClient
}

const localPrincipal = "local"

// isolationOf returns who shares a connection to a server in this hub.
func (h *Hub) isolationOf(server *config.Server) config.Isolation {
	isolate := server.Isolate
	switch {
	case h.joined:
		isolate = cmp.Or(isolate, config.IsolateClient)
	case !h.options.ManyClients:
		return config.IsolateNone // There is nobody to keep apart.
	}
	isolate = cmp.Or(isolate, config.IsolateNone)
	if isolate == config.IsolateNone && server.Project != "" {
		return config.IsolateProject
	}
	return isolate
}

// ownerOf returns the owner of this hub's connection to a server of cfg.
func (h *Hub) ownerOf(cfg *config.Config, server *config.Server) Owner {
	owner := Owner{Isolate: h.isolationOf(server)}
	switch owner.Isolate {
	case config.IsolateProject:
		owner.Project = cmp.Or(server.Project, cfg.Folder)
	case config.IsolateCaller:
		owner.Caller = h.principal
	case config.IsolateClient:
		owner.Caller, owner.Client = h.principal, h.client
	default:
	}
	return owner
}

// identityOf returns the caller for whom this hub's connection with that owner is made.
func (h *Hub) identityOf(owner Owner) upstream.Identity {
	switch {
	case !h.options.ManyClients:
		return upstream.Identity{Principal: localPrincipal}
	case owner.Caller == "":
		return upstream.Identity{}
	}
	return upstream.Identity{Principal: owner.Caller, VerifiedName: h.verifiedName}
}

// folderOf returns the folder in which a connection's process runs, unless its entry has an absolute
// cwd. A connection that all projects share must not run in one of them.
func (h *Hub) folderOf(cfg *config.Config, owner Owner) string {
	if h.joined && owner.Isolate == config.IsolateNone {
		return cfg.Home.Dir
	}
	return cfg.Folder
}

// startModeOf returns when this hub's connection for an owner is first made.
func (h *Hub) startModeOf(owner Owner) upstream.StartMode {
	switch {
	case h.joined:
		return upstream.StartLazily
	case !owner.isPrivate():
		return h.options.Upstream.Start
	case h.parent == nil:
		return upstream.StartToList
	}
	return upstream.StartOnCall
}
