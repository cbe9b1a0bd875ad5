package lookup

import (
	"context"
	"errors"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// maxParallelLookups limits the requests that [Versions] has open.
const maxParallelLookups = 8

// A VersionState says how a server's version relates to the latest.
type VersionState string

// The states.
const (
	Current  VersionState = "current"
	Outdated VersionState = "outdated"
	Unpinned VersionState = "unpinned"
	Unknown  VersionState = "unknown"
)

// StateOf compares a package with its latest version, which is "" if it is not known.
func StateOf(p packages.Package, latest string) VersionState {
	switch {
	case p.Version == "":
		return Unpinned
	case latest == "":
		return Unknown
	case p.Ecosystem.IsNewer(latest, p.Version):
		return Outdated
	}
	return Current
}

// A VersionStatus is the state of one server's package.
type VersionStatus struct {
	Server string `json:"server"`
	packages.Package
	Latest string       `json:"latest,omitempty"`
	State  VersionState `json:"status"`
	Reason string       `json:"reason,omitempty"` // why the latest version is not known
}

// Versions returns the status of each server that npx or uvx runs. The error is that of the look-ups that
// failed, and their servers are in the result too.
func Versions(ctx context.Context, cfg *config.Config) ([]VersionStatus, error) {
	// The goroutines write to the elements, so the slices have their full capacity from the start.
	statuses, errs := make([]VersionStatus, 0, len(cfg.Servers)), make([]error, len(cfg.Servers))
	slots := make(chan struct{}, maxParallelLookups)
	var lookups sync.WaitGroup
	for i, server := range cfg.Servers {
		use, err := packages.Find(server.Connection.Command, server.Connection.Args, server.Connection.Env)
		if errors.Is(err, packages.ErrNoLauncher) {
			continue
		}
		statuses = append(statuses, VersionStatus{Server: server.Name, Package: use.Package, State: Unknown})
		status := &statuses[len(statuses)-1]
		if err != nil {
			status.Reason = err.Error()
			continue
		}
		slots <- struct{}{}
		lookups.Go(func() {
			defer func() { <-slots }()
			latest, err := Latest(ctx, cfg.Services, use)
			status.Latest, status.State = latest, StateOf(use.Package, latest)
			if err != nil {
				status.Reason = err.Error()
			}
			if !errors.Is(err, ErrOwnIndex) {
				errs[i] = err
			}
		})
	}
	lookups.Wait()
	return statuses, errors.Join(errs...)
}
