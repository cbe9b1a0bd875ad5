package app

import (
	"context"
	"slices"

	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// status handles [control.GetStatus].
func (i *instance) status(context.Context, struct{}) (control.Status, error) {
	return i.statusFor(i.servingApps()), nil
}

// servingApps returns the apps whose hubs serve this instance's clients.
func (i *instance) servingApps() []*App {
	if i.shared != nil {
		return i.shared.clientApps()
	}
	return []*App{i.App}
}

// statusFor returns the instance's status with the servers of the given apps: those that run, and the
// selected ones that are off. It adds every connection, whichever client it belongs to.
func (i *instance) statusFor(apps []*App) control.Status {
	status := control.Status{
		Version: wire.ProductVersion(), Started: i.started, Draining: i.serving.Err() != nil,
		Config: i.Hub.Config().Path, Caveats: i.caveats(apps), Servers: []control.ServerStatus{},
	}
	if i.endpoint != nil {
		status.URL = i.endpoint.URL()
	}
	i.mu.Lock()
	status.Loaded, status.ReloadError = i.loaded, i.reloadError
	i.mu.Unlock()
	listed := map[string]bool{}
	for _, a := range apps {
		cfg, running := a.Hub.Config(), a.Hub.Status()
		for _, server := range cfg.Servers {
			var s control.ServerStatus
			if n := slices.IndexFunc(running, func(r hub.ServerStatus) bool { return r.Name == server.Name }); n >= 0 {
				s.ServerStatus, s.Fingerprint = running[n], upstream.Fingerprint(server.Connection)
			} else if server.Off != nil && a.Hub.Selects(server) {
				s.Name, s.Project, s.State, s.LastError = server.Name, server.Project, upstream.State(server.Off.Kind), server.Off.Reason
			}
			if s.Name != "" && !listed[server.ID()] {
				listed[server.ID()] = true
				s.LastError = i.Redactor.String(s.LastError)
				status.Servers = append(status.Servers, s)
			}
		}
	}
	if i.shared != nil {
		status.Shared, status.Clients = true, len(i.shared.clientApps())
	}
	for _, c := range i.Hub.Connections() {
		c.LastError = i.Redactor.String(c.LastError)
		status.Servers = withConnection(status.Servers, c)
	}
	return status
}

// withConnection adds a connection to its server's status. It adds the server too if that is missing,
// because a connection may outlast the last client that had it.
func withConnection(servers []control.ServerStatus, c hub.ConnectionStatus) []control.ServerStatus {
	n := slices.IndexFunc(servers, func(s control.ServerStatus) bool { return s.Name == c.Server.Name && s.Project == c.Server.Project })
	if n < 0 {
		n = len(servers)
		servers = append(servers, control.ServerStatus{ServerStatus: hub.ServerStatus{Name: c.Server.Name, Project: c.Server.Project, Status: c.Status}, Unused: true})
	}
	s := &servers[n]
	s.Connections = append(s.Connections, c)
	// One client's idle connection says less about the server than a started one, and one caller's failing
	// account says less than another's that works.
	if s.State == upstream.Idle || c.Server.NeedsAccount() && c.State == upstream.Ready && s.State != upstream.Ready {
		s.Status = c.Status
	}
	return servers
}
