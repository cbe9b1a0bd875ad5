package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
			"name alone accepts all that is open for it.",
		Args:              needsAtLeast("TOOL"),
		ValidArgsFunction: c.completeServers,
		RunE:              run(func(ctx context.Context, args []string) error { return c.approveTools(ctx, args, flags) }),
	}
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "don't ask first")
	cmd.Flags().StringVar(&flags.digest, "digest", "", "accept only the definition with this `digest`, as talaria scan showed it")
	return c.reporting(cmd)
}

func (c *cli) approveTools(ctx context.Context, names []string, flags approveFlags) error {
	if flags.digest != "" && len(flags.digest) < shortDigest {
		return usageErrorf("--digest takes the %d digits that talaria scan shows", shortDigest)
	}
	cfg, err := c.load()
	if err != nil {
		return err
	}
	selects := func(server *config.Server) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			named, _ := cfg.ResolveServer(name)
			return named == server || registry.CouldHaveTool(cfg, server, name, 0)
		})
	}
	c.sayProblems(cfg, selects)
	a := c.open(cfg, app.Options{Eager: true, Selects: selects})
	defer a.Close()
	cases, err := c.gatherCases(ctx, a)
	if err != nil {
		return err
	}
	report := approveReport{Approved: []*guard.Report{}}
	for _, name := range names {
		named, err := c.casesNamed(a, cases, name, flags.digest)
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
		c.say("%s\n", describeCase(found))
	}
	if len(report.Approved) > 0 && !flags.yes && c.interactive() {
		if yes, err := c.confirm(ctx, fmt.Sprintf("Accept %s?", count(len(report.Approved), "definition")), false); !yes {
			return errors.Join(errors.New("nothing was approved"), err)
		}
	}
	if err := a.Guard.Approve(ctx, report.Approved); err != nil {
		return err
	}
	if c.json {
		for i, found := range report.Approved {
			now := *found
			now.Approved, now.Held = true, ""
			report.Approved[i] = &now
		}
		return c.printJSON(report)
	}
	for _, found := range report.Approved {
		c.print("Approved %.200q.", found.Target())
	}
	return nil
}

// casesNamed returns the open cases that one argument means.
func (c *cli) casesNamed(a *app.App, cases []*guard.Report, name, digest string) ([]*guard.Report, error) {
	cfg := a.Hub.Config()
	refs, _ := cfg.ParseToolRef(name)
	server, _ := cfg.ResolveServer(name)
	tool := a.Hub.Snapshot().LookUpTool(cfg, name)
	if tool != nil {
		refs = []config.ToolRef{{Toolset: config.Toolset{Name: tool.Toolset, Server: cfg.Server(tool.Server)}, Tool: tool.Item.Name}}
	}
	named := slices.DeleteFunc(slices.Clone(cases), func(found *guard.Report) bool {
		offeredAs := found.Kind == registry.Tool.String() && registry.PlainName(cfg.Server(found.Server), found.Name) == name
		referred := slices.ContainsFunc(refs, func(ref config.ToolRef) bool {
			return ref.Toolset.Server == cfg.Server(found.Server) && ref.Tool == found.Name
		})
		means := referred || offeredAs || server == cfg.Server(found.Server) && !found.Filtered
		return !means || found.Approved
	})
	if len(named) == 0 {
		if server == nil && tool == nil {
			return nil, whyNoTool(a.Hub, name, func(server *config.Server) bool { return registry.CouldHaveTool(cfg, server, name, 0) })
		}
		c.say("There is nothing to approve for %s.", name)
		return nil, nil
	}
	named = slices.DeleteFunc(named, func(found *guard.Report) bool { return !strings.HasPrefix(found.Digest, digest) })
	if len(named) == 0 {
		return nil, fmt.Errorf("%s no longer has the definition %s; see talaria scan", name, digest)
	}
	seen := map[[2]string]bool{}
	for _, found := range named {
		key := [2]string{found.Kind, found.Target()}
		if seen[key] {
			return nil, fmt.Errorf("%s has shown several definitions; see talaria scan, and choose one with --digest", found.Target())
		}
		seen[key] = true
	}
	return named, nil
}
