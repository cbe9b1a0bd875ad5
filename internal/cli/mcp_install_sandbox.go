package cli

import (
	"context"
	"slices"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// withManifestSandbox returns an edit that also writes the manifest's sandbox, if that can be enforced
// here and the entry has no sandbox key of its own. It says which of these is the case.
func (c *cli) withManifestSandbox(ctx context.Context, cfg *config.Config, edit app.ServerEdit, m *catalog.Manifest, values map[string]string) app.ServerEdit {
	grants := setup.ManifestSandbox(cfg.Home, m, values)
	if grants == nil {
		return edit
	}
	if slices.ContainsFunc(grants.Texts(), config.HasSourceReference) {
		c.eprintf("warning: it is installed without a sandbox, because that would use ${cmd:}, ${file:} or ${caller:}")
		return edit
	}
	isKept := false
	confined := edit
	confined.Apply = func(e *setup.Editor) error {
		if err := edit.Apply(e); err != nil {
			return err
		}
		if isKept = e.HasSandboxKey(m.Name); isKept {
			return nil
		}
		return e.SetSandbox(m.Name, grants)
	}
	switch report, err := c.checkDraftSandbox(ctx, cfg, confined); {
	case isKept:
		c.printf("It keeps the sandbox setting that its entry has.")
	case err != nil:
		c.printf("It is installed without a sandbox, and can read your files: %v", err)
		return edit
	default:
		c.printf("It is %s.", report)
	}
	return confined
}
