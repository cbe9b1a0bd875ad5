package app

import (
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

// newBroker returns the broker for the app's calls that need approval.
func (a *App) newBroker(cfg *config.Config) *approval.Broker {
	broker := &approval.Broker{Store: a.Store, Logger: a.Logger, Redactor: a.Redactor, HomeFlags: homeFlags(cfg, a.options.Environ)}
	broker.OnWaiting = func(r store.Request) {
		a.bridge.PostApprovalRequest(r)
		// A command asks in its own terminal.
		if current := a.Hub.Config(); a.options.Serving && current.Notifications {
			a.desktop.Notify(&r, broker.AllowCommand(r.ID, true), a.options.Environ, current.Getenv)
		}
	}
	return broker
}

// homeFlags returns the flags with which a command in the user's terminal reaches the store of cfg, each
// after a space.
func homeFlags(cfg *config.Config, environ []string) (flags string) {
	if !cfg.Home.IsDefault(environ) {
		flags = " --home " + redact.ShellWord(cfg.Home.Dir)
	}
	if cfg.Database.Shared() && cfg.Path != cfg.Home.ConfigPath() {
		flags += " --config " + redact.ShellWord(cfg.Path)
	}
	return flags
}
