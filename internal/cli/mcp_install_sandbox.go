package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// withManifestSandbox returns an edit that also writes the manifest's sandbox, if that can be enforced
// here and the entry has no sandbox key of its own. It says which of these is the case. For a package
// of the registry, a sandbox that can't be enforced is an error.
func (c *cli) withManifestSandbox(ctx context.Context, cfg *config.Config, edit app.ServerEdit, m *catalog.Manifest, values map[string]string) (app.ServerEdit, error) {
	grants := setup.ManifestSandbox(cfg.Home, m, values)
	if grants == nil {
		return edit, nil
	}
	if slices.ContainsFunc(grants.Texts(), config.HasSourceReference) {
		c.eprintf("warning: it is installed without a sandbox, because that would use ${cmd:}, ${file:} or ${caller:}")
		return edit, nil
	}
	isKept := false
	confined := edit
	confined.Apply = func(e *setup.Editor) error {
		if err := edit.Apply(e); err != nil {
			return err
		}
		isKept = e.HasSandboxKey(m.Name)
		if isKept {
			return nil
		}
		return e.SetSandbox(m.Name, grants)
	}
	switch report, err := c.checkDraftSandbox(ctx, cfg, confined); {
	case isKept:
		c.printf("It keeps the sandbox setting that its entry has.")
	case err != nil && m.Registry != nil:
		return edit, fmt.Errorf("nothing was installed: %w; --no-sandbox installs it without a sandbox", err)
	case err != nil:
		c.printf("It is installed without a sandbox, and can read your files: %v", err)
		return edit, nil
	default:
		c.printf("It is %s.", report)
		if m.Registry != nil {
			c.eprintf("note: to grant it a folder, or only some hosts, run: talaria mcp sandbox %s --read FOLDER --network HOST", m.Name)
		}
	}
	return confined, nil
}
