package app

import (
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// ViewSettings say what one client is offered, and under which names. They hold the values of the
// view flags of talaria serve, and serve --shared sends them to the background gateway as JSON.
type ViewSettings struct {
	Toolsets   []string `json:"toolsets,omitempty"`
	MaxName    int      `json:"max_name,omitempty"`
	ToolSearch bool     `json:"tool_search,omitempty"`
	// ReadOnlyCall adds the tool tool_call_read_only to those of ToolSearch.
	ReadOnlyCall bool `json:"read_only_call,omitempty"`
	// Scripts adds the tool tool_script to those of ToolSearch, which it implies.
	Scripts bool `json:"scripts,omitempty"`
	// MaxInstructions limits the length of the merged instructions. Zero leaves that to the client's name.
	MaxInstructions int `json:"max_instructions,omitempty"`
	// Server names the one server to offer, as it presents itself. No field above may be set with it.
	Server string `json:"server,omitempty"`
	// ApprovalWait is the view's [registry.View.ApprovalWait].
	ApprovalWait time.Duration `json:"approval_wait,omitempty"`
}

// Resolve returns the options that select and name the servers of cfg, and the view in which their
// tools are offered. It fails if the settings name something that cfg lacks.
func (v ViewSettings) Resolve(cfg *config.Config) (Options, registry.View, error) {
	if v.Server != "" {
		return v.resolveServer(cfg)
	}
	view := registry.View{ReadOnlyCall: v.ReadOnlyCall, Scripts: v.Scripts, MaxInstructions: v.MaxInstructions, ApprovalWait: v.ApprovalWait}
	if v.ToolSearch || v.Scripts {
		view.Mode = registry.SearchTools
	}
	selects, err := SelectToolsets(cfg, v.Toolsets)
	return Options{Selects: selects, Toolsets: v.Toolsets, MaxName: v.MaxName}, view, err
}

// resolveServer is Resolve for settings that name one server. A server that is off is no error here,
// because its client is told in the handshake, where a person can see it.
func (v ViewSettings) resolveServer(cfg *config.Config) (Options, registry.View, error) {
	if len(v.Toolsets) > 0 || v.MaxName != 0 || v.ToolSearch || v.ReadOnlyCall || v.Scripts || v.MaxInstructions != 0 {
		return Options{}, registry.View{}, errors.New("--server can't go with another flag that decides what is offered")
	}
	server, err := cfg.ResolveServer(v.Server)
	if err != nil {
		return Options{}, registry.View{}, err
	}
	name := server.Name
	selects := func(other *config.Server) bool { return other.Name == name }
	return Options{Selects: selects, Verbatim: true}, registry.View{Server: name, ApprovalWait: v.ApprovalWait}, nil
}
