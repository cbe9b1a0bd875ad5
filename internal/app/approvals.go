package app

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// newApprover returns the function with which the app's hub waits for a call's approval.
func (a *App) newApprover(cfg *config.Config) func(context.Context, *registry.Call) error {
	broker := a.newBroker(cfg)
	return func(ctx context.Context, call *registry.Call) error {
		err := broker.Await(ctx, call)
		if err == nil && a.options.ReloadsAfterApproval {
			_ = a.Reload(ctx) // As in a gateway, files that can't be loaded leave the running config in place.
		}
		return err
	}
}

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
