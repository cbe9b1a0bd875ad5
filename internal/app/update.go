package app

import (
	"context"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// A ServerUpdate moves one server to another version of its package. Start the server of
// [ServerUpdate.Draft], show [ServerUpdate.Compare] to a person, and then call [ServerUpdate.Save].
type ServerUpdate struct {
	Config  *config.Config
	Server  *config.Server
	Use     packages.Use // the package that the server runs now
	Version string
}

func (u ServerUpdate) apply(e *setup.Editor) error {
	return e.InProject(u.Server.Project).SetVersion(u.Server.Name, u.Use, u.Version)
}

// Draft returns the config and the server as they would be after the update, and writes nothing. The
// server's pins are off, so that trying it leaves none.
func (u ServerUpdate) Draft() (*config.Config, *config.Server, error) {
	e, err := setup.Preview(u.Config)
	if err != nil {
		return nil, nil, err
	}
	if err := u.apply(e); err != nil {
		return nil, nil, err
	}
	// The config is that of the same folder, because its project may narrow the server's sandbox.
	draft, err := e.ConfigFor(u.Config.Folder)
	if err != nil {
		return nil, nil, err
	}
	server := draft.Server(u.Server.Name)
	if server == nil || server.Off != nil {
		return nil, nil, fmt.Errorf("another command has just removed or disabled %q", u.Server.Name)
	}
	server.Pin = config.PinOff
	return draft, server, nil
}

// Compare returns what the new version's listing changes. old may be nil.
func (u ServerUpdate) Compare(ctx context.Context, old, next *registry.Listing) (guard.Comparison, error) {
	s := OpenStore(u.Config)
	defer s.Close()
	comparison, err := guard.New(s, redact.New(u.Config.Secrets)).Compare(ctx, u.Server, old, next)
	if err != nil {
		return comparison, fmt.Errorf("the pins of %q can't be read: %w", u.Server.Name, err)
	}
	markFiltered(comparison.Definitions, registry.Source{Config: u.Server, Listing: next})
	return comparison, nil
}

// Save writes the version, and then pins the comparison's definitions with [guard.Guard.Accept].
func (u ServerUpdate) Save(ctx context.Context, comparison guard.Comparison) error {
	if err := setup.Edit(ctx, u.Config, u.apply); err != nil {
		return err
	}
	s := OpenStore(u.Config)
	defer s.Close()
	if err := guard.New(s, redact.New(u.Config.Secrets)).Accept(ctx, u.Server, comparison); err != nil {
		return fmt.Errorf("the version was changed, but not the pins: %w; run: talaria tools approve %s", err, u.Server.Name)
	}
	return nil
}
