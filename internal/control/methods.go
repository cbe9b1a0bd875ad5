package control

import (
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
)

// The verbs.
const (
	GetStatus Method[struct{}, Status]   = "status"
	Reload    Method[struct{}, Reloaded] = "reload"
	// UnapprovedReports takes the path of a config, and has nothing to say for another.
	UnapprovedReports Method[string, []*guard.Report] = "cases"
)

// Status is what an instance says of itself.
type Status struct {
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	URL      string    `json:"url,omitempty"` // empty when it serves stdio
	Draining bool      `json:"draining,omitempty"`
	Config   string    `json:"config"`
	Loaded   time.Time `json:"loaded"` // when the config in force was
	// ReloadError says why the files as they are now are not in force.
	ReloadError string `json:"reload_error,omitempty"`
	Caveats
	Servers []ServerStatus `json:"servers"`
}

// ServerStatus is one entry of the config. One that is off has the
// [config.OffKind] as its state, and the reason as its last error.
type ServerStatus struct {
	hub.ServerStatus
	// Fingerprint is equal for servers that are reached in the same way.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Caveats are the parts of a config in force that do not work as written.
type Caveats struct {
	Problems     []config.Problem `json:"problems,omitempty"`      // errors only
	NeedsRestart []string         `json:"needs_restart,omitempty"` // settings
}

// Reloaded is the outcome of a reload that was applied.
type Reloaded struct {
	hub.Changes
	Caveats
}
