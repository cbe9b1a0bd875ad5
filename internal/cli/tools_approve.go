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
	"github.com/talaria-mcp/talaria/internal/registry"
)

type approveFlags struct {
	yes    bool
	digest string
}

// An approveReport is the JSON of tools approve.
type approveReport struct {
	Approved []*guard.Report `json:"approved"`
}

func (c *cli) toolsApproveCommand() *cobra.Command {
	var flags approveFlags
	cmd := &cobra.Command{
		Use:   "approve TOOL...",
		Short: "Accept a held or changed definition, exactly as it is now",
		Long: "Accept a held or changed definition, exactly as it is now.\n\n" +
			"Name a tool as it is offered, or as talaria scan does: SERVER:NAME, which also\n" +
			"reaches prompts, resources, SERVER:instructions and SERVER:command. A server's\n" +
			"name alone accepts all of its unapproved definitions.",
		Args:              minimumArgs("TOOL"),
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.approveTools(ctx, args, flags) }),
	}
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().StringVar(&flags.digest, "digest", "", "accept only the definition with this `digest`, as talaria scan showed it")
	return c.withJSONFlag(cmd)
}

// approveTools starts the servers that the names could refer to, shows the selected
// definitions, and approves them. On a terminal it asks first.
func (c *cli) approveTools(ctx context.Context, names []string, flags approveFlags) error {
	if flags.digest != "" && len(flags.digest) < guard.ShortDigestLength {
		return usageErrorf("--digest takes the %d digits that talaria scan shows", guard.ShortDigestLength)
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	selects := func(server *config.Server) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			named, _ := cfg.ResolveServer(name)
			return named == server || registry.CouldHaveTool(cfg, server, name, 0)
		})
	}
	c.printProblems(cfg, selects)
	a := c.openApp(cfg, app.Options{Eager: true, Selects: selects})
	defer a.Close()
	reports, err := c.collectReports(ctx, a)
	if err != nil {
		return err
	}
	report := approveReport{Approved: []*guard.Report{}}
	for _, name := range names {
		named, err := c.selectReports(a, reports, guard.Selector{Name: name, Digest: flags.digest})
		if err != nil {
			return err
		}
		for _, found := range named {
			if !slices.Contains(report.Approved, found) {
				report.Approved = append(report.Approved, found)
			}
		}
	}
	for _, found := range report.Approved {
		c.eprintf("%s\n", describeReport(found))
	}
	if len(report.Approved) > 0 && !flags.yes && c.interactive() {
		if yes, err := c.confirm(ctx, fmt.Sprintf("Accept %s?", pluralize(len(report.Approved), "definition")), false); !yes {
			return errors.Join(errors.New("nothing was approved"), err)
		}
	}
	if err := a.Guard.Approve(ctx, report.Approved); err != nil {
		return err
	}
	if c.json {
		for i, found := range report.Approved {
			approved := *found // The report was made before the approval, so update a copy.
			approved.Approved, approved.Held = true, ""
			report.Approved[i] = &approved
		}
		return c.printJSON(report)
	}
	for _, found := range report.Approved {
		c.printf("Approved %.200q.", found.Target())
	}
	return nil
}

// selectReports returns the reports that one argument of tools approve means.
// If there are none, it either says so or returns an error about an unknown name.
func (c *cli) selectReports(a *app.App, reports []*guard.Report, selector guard.Selector) ([]*guard.Report, error) {
	cfg, snapshot := a.Hub.Config(), a.Hub.Snapshot()
	selected, err := selector.Select(reports, cfg, snapshot)
	if err != nil || len(selected) > 0 {
		return selected, err
	}
	name := selector.Name
	if _, err := cfg.ResolveServer(name); err != nil && snapshot.LookUpTool(cfg, name) == nil {
		return nil, toolNotFoundError(a.Hub, name, func(server *config.Server) bool { return registry.CouldHaveTool(cfg, server, name, 0) })
	}
	c.eprintf("There is nothing to approve for %s.", name)
	return nil, nil
}
