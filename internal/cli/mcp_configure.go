package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/cli/checklist"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

func (c *cli) mcpConfigureCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "configure [SERVER]", Aliases: []string{"config"},
		Short:             "Choose tools from a checklist",
		Args:              atMostOneArg,
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.configure(ctx, args, yes) }),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "save without asking, even if a name passes to another tool")
	return cmd
}

// configure shows the checklist for the server that args name, or for all that are on, and
// saves the choices. Unless yes is set, it asks before a name passes to another tool.
func (c *cli) configure(ctx context.Context, args []string, yes bool) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	servers := slices.DeleteFunc(slices.Clone(cfg.Servers), func(s *config.Server) bool { return s.Off != nil })
	concerns := anyServer
	if len(args) > 0 {
		server, err := cfg.ResolveServer(args[0])
		if err != nil {
			return err
		}
		if server.Off != nil {
			return serverOffError(server)
		}
		servers = []*config.Server{server}
		concerns = func(s *config.Server) bool { return s == server }
	}
	if !c.interactive() || slices.Contains(c.environ, "TERM=dumb") {
		return usageErrorf("the checklist needs a terminal; use talaria tools list --all, and talaria tools enable|disable SERVER:TOOL")
	}
	c.printProblems(cfg, concerns)
	listings, failures, err := c.fetchListings(ctx, cfg, servers)
	if err != nil {
		return err
	}
	var selections []setup.Selection
	for _, server := range servers {
		if listing := listings[server.Name]; listing != nil {
			selections = append(selections, setup.SelectionOf(server, listing))
		}
	}
	for _, failure := range failures {
		c.eprintf("warning: %v", failure)
	}
	if len(selections) == 0 {
		return errors.New("no server is on and connected, so there is nothing to choose from; talaria mcp list shows them")
	}
	var handovers []registry.Handover
	check := func(choices []setup.Choice) []registry.Handover {
		// If the file can't be read now, saving fails too, and says why.
		handovers, _ = previewHandovers(cfg, choices, listings)
		if yes {
			return nil
		}
		return handovers
	}
	choices, err := checklist.Run(ctx, checklist.Terminal{In: c.stdin, Out: c.stderr, Environ: c.environ}, check, selections...)
	if errors.Is(err, checklist.ErrCancelled) {
		c.eprintf("Cancelled; nothing was written.")
		return nil
	} else if err != nil {
		return err
	}
	if err := c.saveChoices(ctx, cfg, choices, listings); err != nil {
		return err
	}
	c.warnOfHandovers(handovers)
	return nil
}

// saveChoices saves each server's choice in a separate edit, so that one that fails does not
// lose the others.
func (c *cli) saveChoices(ctx context.Context, cfg *config.Config, choices []setup.Choice, listings map[string]*registry.Listing) error {
	var failures []error
	changed := false
	for _, choice := range choices {
		var outcome setup.Outcome
		err := setup.Edit(ctx, cfg, func(e *setup.Editor) (err error) {
			outcome, err = e.Choose(choice, listings[choice.Server])
			return err
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("server %q: %w", choice.Server, err))
		} else if outcome.Changed {
			changed = true
			c.printOutcome(outcome)
		}
	}
	if changed {
		c.eprintf("Saved %s.", cfg.Path)
	} else if failures == nil {
		c.eprintf("Nothing changed.")
	}
	return errors.Join(failures...)
}

// serverOffError returns the error for a server whose tools can't be listed because it is off.
func serverOffError(server *config.Server) error {
	return fmt.Errorf("server %q is off, so its tools can't be listed: %s%s", server.Name, server.Off.Reason, enableAdvice(server))
}

// enableAdvice continues a message about a server that is off, if the user has only disabled it.
func enableAdvice(server *config.Server) string {
	if server.Off.Kind != config.OffDisabled {
		return ""
	}
	return "; first run talaria tools enable " + server.Name
}

// fetchListings starts the servers concurrently, and stops them once they have listed. It returns
// the listings by server name, and a failure for each server that gave none.
func (c *cli) fetchListings(ctx context.Context, cfg *config.Config, servers []*config.Server) (listings map[string]*registry.Listing, failures []error, err error) {
	listings = map[string]*registry.Listing{}
	if len(servers) == 0 {
		return listings, nil, nil
	}
	a := c.openApp(cfg, app.Options{Eager: true, Selects: func(s *config.Server) bool { return slices.Contains(servers, s) }})
	defer a.Close()
	if err := c.awaitServers(ctx, a.Hub, nil); err != nil {
		return nil, nil, err
	}
	for _, status := range a.Hub.Status() {
		if listing := a.Hub.Listing(status.Name); listing != nil && status.State != upstream.Down && status.State != upstream.NeedsSignIn {
			listings[status.Name] = listing
		} else {
			failures = append(failures, errors.New(describeFailure(status)))
		}
	}
	return listings, failures, nil
}

// maxNamesPerLine is how many tools [cli.printOutcome] names on one line.
const maxNamesPerLine = 8

// printOutcome prints what an edit enabled and disabled, and its notes.
func (c *cli) printOutcome(o setup.Outcome) {
	printNames := func(verb string, names []string) {
		if len(names) > maxNamesPerLine {
			c.printf("%s: %s %s and %d more", o.Server, verb, strings.Join(names[:maxNamesPerLine], ", "), len(names)-maxNamesPerLine)
		} else if len(names) > 0 {
			c.printf("%s: %s %s", o.Server, verb, strings.Join(names, ", "))
		}
	}
	printNames("enabled", o.On)
	printNames("disabled", o.Off)
	for _, note := range o.Notes {
		c.eprintf("note: %s: %s", o.Server, note)
	}
}
