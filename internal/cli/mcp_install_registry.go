package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/lookup"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
	"github.com/talaria-mcp/talaria/internal/setup/serverjson"
)

// findManifest returns the manifest for the argument of mcp install. A name with a slash is the registry's.
func (c *cli) findManifest(ctx context.Context, cfg *config.Config, name string, flags installFlags) (*catalog.Manifest, error) {
	if short := strings.TrimPrefix(name, "official/"); !strings.Contains(short, "/") {
		if flags.name != "" || flags.kind != "" {
			return nil, usageErrorf("--name and --kind go with a server of the registry")
		}
		return c.manifestNamed(cfg, short)
	}
	kind := serverjson.Kind(flags.kind)
	if kind != "" && !slices.Contains(serverjson.Kinds(), kind) {
		return nil, usageErrorf("--kind must be npm, pypi, oci or remote")
	} else if flags.name != "" && !catalog.IsName(flags.name) {
		return nil, usageErrorf("--name takes letters, digits, _ and -")
	}
	entry, err := lookup.Entry(ctx, cfg.Services, name)
	if errors.Is(err, lookup.ErrNotFound) {
		return nil, unknownErrorf("there is no %q in the MCP registry; find its name with talaria mcp search", name)
	} else if err != nil {
		return nil, err
	}
	m, err := entry.Manifest(kind, flags.name)
	if err != nil {
		return nil, err
	}
	// The publisher chooses the default name, so only a name that the person gives may replace a server.
	if flags.name == "" && cfg.Server(m.Name) != nil {
		return nil, fmt.Errorf("the config already has a server %q; pass --name with another name, or with this one to replace it, or run: talaria mcp update %[1]s", m.Name)
	}
	return m, nil
}

// screenManifest asks OSV about the package that a manifest runs. It returns nil if there is none.
func (c *cli) screenManifest(ctx context.Context, cfg *config.Config, m *catalog.Manifest) (*lookup.Screening, error) {
	use, err := packages.Find(m.Transport.Command, m.Transport.Args, m.Transport.Env)
	switch {
	case err == nil:
		return c.screenPackage(ctx, cfg, use.Package)
	case errors.Is(err, packages.ErrNoLauncher) && (m.Registry == nil || m.Transport.Command == ""):
		return nil, nil
	case errors.Is(err, packages.ErrNoLauncher):
		err = errors.New("it has no records of container images")
	}
	c.eprintf("warning: OSV could not be asked whether it is known malware: %v", err)
	return &lookup.Screening{Reason: err.Error()}, nil
}

// offerSandbox asks whether a package of the registry is to be confined, and otherwise removes the
// manifest's sandbox. --yes and --no-sandbox answer it.
func (c *cli) offerSandbox(ctx context.Context, m *catalog.Manifest, yes bool) error {
	if m.Registry == nil || m.Sandbox == nil || yes {
		return nil
	}
	wanted, err := c.confirm(ctx, "Run it in a sandbox, with the network but none of your files?", true)
	if err != nil {
		return errors.Join(ctx.Err(), errUnchanged)
	}
	if !wanted {
		m.Sandbox = nil
	}
	return nil
}

// detectSignIn makes the manifest of a registry's remote server use OAuth if the server asks for it,
// since an entry does not say so.
func detectSignIn(ctx context.Context, m *catalog.Manifest, values map[string]string) {
	if m.Registry == nil || m.Transport.URL == "" {
		return
	}
	address := m.Transport.URL
	for _, v := range m.Auth.Env {
		if v.IsSecret() && values[v.Name] != "" {
			return
		}
		address = strings.ReplaceAll(address, "${"+v.Name+"}", values[v.Name])
	}
	// A server that can't be reached is reported by the probe.
	if oauth, _ := setup.RequiresOAuth(ctx, config.Connection{URL: address}); oauth {
		m.Auth.Type = "oauth"
	}
}
