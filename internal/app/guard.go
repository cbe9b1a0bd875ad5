package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/store"
)

// OpenStore returns the config's store, which must be closed.
func OpenStore(cfg *config.Config) *store.Store { return setup.OpenStore(cfg) }

// Reports returns what the guard has to say of the running servers. An error
// means that pins and approvals could not be taken into account.
func (a *App) Reports(ctx context.Context) ([]*guard.Report, error) {
	type key struct{ server, kind, name string }
	cfg, admitted := a.Hub.Config(), map[key]bool{}
	for _, kind := range registry.Kinds() {
		for _, e := range a.Hub.Snapshot().All(kind) {
			admitted[key{e.Server, kind.String(), e.Item.Name}] = e.Hidden == "" || e.Held
		}
	}
	all := []*guard.Report{}
	var trouble error
	for _, running := range a.Hub.Status() {
		server := cfg.Server(running.Name)
		if server == nil { // a reload has just added it
			continue
		}
		cases, err := a.Guard.Reports(ctx, server, a.Hub.Listing(server.Name))
		for _, c := range cases {
			c.Filtered = c.Kind != guard.KindCommand && c.Kind != guard.KindInstructions && !admitted[key{c.Server, c.Kind, c.Name}]
		}
		all, trouble = append(all, cases...), cmp.Or(trouble, err)
	}
	return all, trouble
}

// openCases tells another process of definitions that it may not get to see
// itself, since a server can change them while it runs.
func (a *App) openCases(ctx context.Context, configPath string) ([]*guard.Report, error) {
	if a.Hub.Config().Path != configPath {
		return nil, nil
	}
	cases, _ := a.Reports(ctx) // the asker shares the store, and meets its trouble too
	return slices.DeleteFunc(cases, func(c *guard.Report) bool { return c.Approved }), nil
}

// ReportsOfAllInstances returns the app's own reports, and those on the same
// servers that only a running instance has seen. The warnings say what could not be taken into account.
func (a *App) ReportsOfAllInstances(ctx context.Context) (reports []*guard.Report, warnings []error, err error) {
	reports, err = a.Reports(ctx)
	if err != nil {
		warnings = append(warnings, err)
	}
	var servers []string
	for _, s := range a.Hub.Status() {
		servers = append(servers, s.Name)
	}
	cfg := a.Hub.Config()
	replies, err := control.UnapprovedReports.CallAll(ctx, cfg.Home, cfg.Path, control.QueryTimeout)
	for _, reply := range replies {
		if reply.Err != nil {
			warnings = append(warnings, fmt.Errorf("the Talaria with pid %d did not say what it holds: %w", reply.PID, reply.Err))
		} else {
			reports = guard.Merge(reports, *reply.Out, servers)
		}
	}
	return reports, warnings, err
}

// ForceScan changes cfg so that servers with "scan: off" are scanned too. Their findings hold nothing back.
func ForceScan(cfg *config.Config) {
	for _, server := range cfg.Servers {
		if server.Scan == config.ScanOff {
			server.Scan = config.ScanWarn
		}
	}
}
