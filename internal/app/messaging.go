package app

import (
	"context"
	"log/slog"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// newBridge creates the bridge to the chat platforms. It runs before a.Hub is set, so only its
// callbacks may use the hub.
func (a *App) newBridge() *messaging.Bridge {
	return messaging.New(messaging.Options{
		Config: func() *config.Config { return a.Hub.Config() },
		Kinds:  Platforms(), Store: a.Store, Logger: a.Logger, Redactor: a.Redactor, Listen: a.options.Listen,
		Draining: func() <-chan struct{} {
			if i := a.instance.Load(); i != nil {
				return i.serving.Done()
			}
			return nil
		},
	})
}

func (a *App) messagingTools() ([]*registry.Entry, error) { return a.bridge.Tools() }

// MessagingProblems returns the mistakes in a config that only the chat platforms' adapters
// can detect.
func MessagingProblems(ctx context.Context, cfg *config.Config) []config.Problem {
	s := OpenStore(cfg)
	defer s.Close()
	bridge := messaging.New(messaging.Options{
		Config: func() *config.Config { return cfg },
		Kinds:  Platforms(), Store: s, Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(cfg.Secrets),
	})
	defer bridge.Close()
	return bridge.Check(ctx)
}
