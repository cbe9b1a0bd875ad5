package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// A scanReport is the result of talaria scan, and its JSON.
type scanReport struct {
	Scanned int             `json:"scanned"` // how many definitions were scanned
	High    int             `json:"high"`    // how many have a high finding, and are neither approved nor filtered out
	Cases   []*guard.Report `json:"cases"`
	// Unreachable names the servers that were not scanned, or only from their cached listings.
	Unreachable []string `json:"unreachable"`
}

func (c *cli) scanCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "scan [SERVER...]",
		Short: "Look for hostile text in servers' definitions, and for changes to them",
		Long: "Look for hostile text in servers' definitions, and for changes since they were pinned.\n" +
			"It exits 1 on a high finding that you have neither approved nor filtered out.",
		ValidArgsFunction: c.completeServers,
		RunE: runE(func(ctx context.Context, args []string) error {
			if file != "" && len(args) > 0 {
				return usageErrorf("give either servers or --file")
			} else if file != "" {
				return c.scanFile(ctx, file)
			}
			return c.scanServers(ctx, args)
		}),
	}
	cmd.Flags().StringVar(&file, "file", "", "scan the tool list saved in this `file` (JSON or JSON Lines; - is stdin)")
	return c.withJSONFlag(cmd)
}

// scanServers starts the named servers, or all if none is named, and prints the guard's
// reports on them.
func (c *cli) scanServers(ctx context.Context, names []string) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	var chosen []*config.Server
	for _, name := range names {
		server, err := cfg.ResolveServer(name)
		if err != nil {
			return err
		}
		chosen = append(chosen, server)
	}
	selects := func(server *config.Server) bool { return chosen == nil || slices.Contains(chosen, server) }
	c.printProblems(cfg, selects)
	report := scanReport{Unreachable: []string{}}
	app.ForceScan(cfg)
	for _, server := range cfg.Servers {
		if server.Off != nil && slices.Contains(chosen, server) {
			c.eprintf("warning: server %q is off: %s", server.Name, server.Off.Reason)
			report.Unreachable = append(report.Unreachable, server.Name)
		}
	}
	a := c.openApp(cfg, app.Options{Eager: true, Selects: selects})
	defer a.Close()
	report.Cases, err = c.collectReports(ctx, a)
	if err != nil {
		return err
	}
	for _, s := range a.Hub.Status() {
		if s.State != upstream.Ready {
			c.eprintf("warning: %s", describeFailure(s))
			report.Unreachable = append(report.Unreachable, s.Name)
		}
		if listing := a.Hub.Listing(s.Name); listing != nil {
			for _, items := range listing.Items {
				report.Scanned += len(items)
			}
		}
	}
	return c.printScan(report)
}

// printScan counts and prints the findings. It fails if a high one is neither approved nor
// filtered out.
func (c *cli) printScan(report scanReport) error {
	var warned, held, changed, settled int // settled counts the approved and the filtered
	for _, found := range report.Cases {
		if found.Approved || found.Filtered {
			settled++
			continue
		}
		if found.HasHigh() {
			report.High++
		} else if len(found.Findings) > 0 {
			warned++
		}
		if found.Held != "" {
			held++
		}
		if found.Change != "" {
			changed++
		}
	}
	if c.json {
		if err := c.printJSON(report); err != nil {
			return err
		}
	} else {
		for _, found := range report.Cases {
			c.printf("%s\n", describeReport(found))
		}
		c.printf("Scanned %s: %d with a high finding, %d with lesser ones, %d changed or added.", pluralize(report.Scanned, "definition"), report.High, warned, changed)
		if settled > 0 {
			c.printf("That leaves out %d that you approved or filtered out.", settled)
		}
		if held+changed > 0 {
			c.eprintf("To accept a definition as it is now: talaria tools approve SERVER:NAME")
		}
	}
	if report.High > 0 {
		return errReported
	}
	return nil
}
