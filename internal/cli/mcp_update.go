package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/lookup"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

type updateFlags struct {
	to          string
	yes, dryRun bool
}

// An updateReport is the JSON of mcp update.
type updateReport struct {
	Server string `json:"server"`
	packages.Package
	To      string            `json:"to,omitempty"` // empty if there is nothing to update
	Written bool              `json:"written"`
	OSV     *lookup.Screening `json:"osv,omitempty"`
	*guard.Comparison
}

func (c *cli) mcpUpdateCommand() *cobra.Command {
	var flags updateFlags
	cmd := &cobra.Command{
		Use:               "update SERVER",
		Short:             "Try a newer version of an npx or uvx server, see what changes, and move to it",
		Args:              exactArgs("SERVER"),
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.updateServer(ctx, args[0], flags) }),
	}
	cmd.Flags().StringVar(&flags.to, "to", "", "move to this exact `version` (default the latest)")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "start both versions and compare them, but change nothing")
	return c.withJSONFlag(cmd)
}

func (c *cli) updateServer(ctx context.Context, name string, flags updateFlags) error {
	update, err := c.planUpdate(ctx, name, flags.to)
	if err != nil {
		return err
	}
	server, next := update.Server, update.Use.Package
	report := updateReport{Server: server.Name, Package: update.Use.Package, To: update.Version}
	if update.Version == "" {
		c.printf("%q runs %s, so there is nothing to update.", server.Name, update.Use.Package)
		return c.printJSONIfRequested(report)
	}
	next.Version = update.Version
	question := fmt.Sprintf("Update %s to %s?", server.Name, next.Version)
	if !flags.dryRun && !flags.yes && !c.interactive() {
		return c.requireConsent(ctx, false, question, false) // This fails, before anything is started.
	}
	c.printf("%s: from %s to %s", server.Name, server.Connection.Args[update.Use.Index], next)
	report.OSV, err = c.screenPackage(ctx, update.Config, next)
	if err != nil {
		return err
	}
	comparison, err := c.compareVersions(ctx, update)
	if err != nil {
		return err
	}
	report.Comparison = &comparison
	c.printComparison(comparison)
	if flags.dryRun {
		return c.printJSONIfRequested(report)
	}
	if err := c.requireConsent(ctx, flags.yes, question, false); err != nil {
		return err
	}
	if err := update.Save(ctx, comparison); err != nil {
		return err
	}
	report.Written = true
	c.printf("%q runs %s now.", server.Name, next)
	if len(update.Config.Projects) > 0 {
		c.eprintf("note: that is %s", setup.DescribeEntry(server.Project))
	}
	for _, r := range comparison.Definitions {
		if r.Held != "" && !r.Filtered {
			c.eprintf("warning: %s is held; if you trust it, run: talaria tools approve %s", redact.OneLine(r.Name, 80), redact.ShellWord(redact.OneLine(r.Target(), 0)))
		}
	}
	return c.printJSONIfRequested(report)
}

// planUpdate finds the server's package and the version to move to, which is empty if there is none.
func (c *cli) planUpdate(ctx context.Context, name, version string) (u app.ServerUpdate, err error) {
	u.Config, err = c.loadConfig()
	if err != nil {
		return u, err
	}
	u.Server, err = u.Config.ResolveServer(name)
	if err != nil {
		return u, err
	}
	if off := u.Server.Off; off != nil {
		return u, fmt.Errorf("%q can't be started to compare its versions, because it is off: %s", u.Server.Name, off.Reason)
	}
	connection := u.Server.Connection
	u.Use, err = packages.Find(connection.Command, connection.Args, connection.Env)
	if err != nil {
		return u, fmt.Errorf("%q can't be updated, because %w; change its entry in %s, or install it again", u.Server.Name, err, u.Config.Path)
	}
	if version != "" {
		if !u.Use.Ecosystem.IsVersion(version) {
			return u, usageErrorf("--to takes an exact version, such as 1.2.3")
		}
		if version != u.Use.Version {
			u.Version = version
		}
		return u, nil
	}
	latest, err := lookup.Latest(ctx, u.Config.Services, u.Use)
	if err != nil {
		return u, fmt.Errorf("%w; --to names a version without asking", err)
	}
	if lookup.StateOf(u.Use.Package, latest) != lookup.Current {
		u.Version = latest
	}
	return u, nil
}

// screenPackage asks OSV about a package, and prints the outcome. It fails for known malware.
func (c *cli) screenPackage(ctx context.Context, cfg *config.Config, p packages.Package) (*lookup.Screening, error) {
	screening, err := lookup.Screen(ctx, cfg.Services, p)
	if err != nil {
		return nil, err
	}
	screening.Reason = c.redactor.String(screening.Reason)
	if screening.Asked {
		c.eprintf("OSV does not list %s as malware.", p)
	} else {
		c.eprintf("warning: OSV could not be asked whether %s is known malware: %s", p, screening.Reason)
	}
	return &screening, nil
}

// compareVersions starts the old version and the new one, and compares what they list. Only the new one
// must start.
func (c *cli) compareVersions(ctx context.Context, update app.ServerUpdate) (guard.Comparison, error) {
	draft, next, err := update.Draft()
	if err != nil {
		return guard.Comparison{}, err
	}
	list := func(cfg *config.Config, server *config.Server) (*registry.Listing, error) {
		listings, failures, err := c.fetchListings(ctx, cfg, []*config.Server{server})
		return listings[server.Name], errors.Join(append(failures, err)...)
	}
	oldListing, err := list(update.Config, update.Server)
	if ctx.Err() != nil {
		return guard.Comparison{}, ctx.Err()
	} else if err != nil {
		c.eprintf("warning: the old version did not start, so its pins and its last list are compared: %v", err)
		oldListing = app.CachedListing(update.Config, update.Server)
	}
	newListing, err := list(draft, next)
	if err != nil {
		return guard.Comparison{}, fmt.Errorf("nothing was changed, because version %s did not start: %w", update.Version, err)
	}
	c.printListingWarnings(next, newListing)
	return update.Compare(ctx, oldListing, newListing)
}

func (c *cli) printComparison(comparison guard.Comparison) {
	if len(comparison.Definitions)+len(comparison.Removed) == 0 {
		c.printf("No definition is added, removed or changed, and there are no findings.")
	}
	for _, r := range comparison.Definitions {
		c.printf("%s", describeReport(r))
	}
	for _, r := range comparison.Removed {
		c.printf("%s (%s, removed)", redact.OneLine(r.Name, 200), r.Kind)
	}
	if slices.ContainsFunc(comparison.Definitions, func(r *guard.Report) bool { return r.Held != "" }) {
		c.eprintf("note: the update releases each held definition that has no finding")
	}
}
