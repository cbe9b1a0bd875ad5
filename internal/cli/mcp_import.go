package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// maxConcurrentProbes is how many servers [cli.findOAuth] contacts at once.
const maxConcurrentProbes = 8

type importFlags struct {
	name                                        string
	only                                        []string
	yes, dryRun, noProbe, allProjects, keepBoth bool
	projects                                    bool
}

// importInto imports servers with the editor e, in the way that the flags ask for.
func (flags importFlags) importInto(e *setup.Editor, servers []*clientconfig.Server, options setup.ImportOptions) ([]*setup.Imported, error) {
	if flags.projects {
		return e.ImportByProject(servers, options)
	}
	return e.Import(servers, options)
}

func (c *cli) mcpImportCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:               "import [CLIENT | FILE | - | SNIPPET]",
		Short:             "Import the servers of other MCP clients",
		Long:              "Without a source, import reads every client that it finds: " + strings.Join(clientNames(), ", ") + ".",
		Args:              atMostOneArg,
		ValidArgsFunction: cobra.FixedCompletions(clientNames(), cobra.ShellCompDirectiveDefault),
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.importServers(ctx, firstOrEmpty(args), flags)
		}),
	}
	f := cmd.Flags()
	f.BoolVarP(&flags.yes, "yes", "y", false, "import without asking")
	f.BoolVar(&flags.dryRun, "dry-run", false, "only show the preview")
	f.BoolVar(&flags.noProbe, "no-probe", false, "don't ask remote servers whether they need OAuth")
	f.StringSliceVar(&flags.only, "only", nil, "import only the servers of these `names`")
	f.BoolVar(&flags.projects, "projects", false, "keep each project's servers and restrictions to that project, under talaria.projects")
	f.BoolVar(&flags.allProjects, "all-projects", false, "also take what Claude Code keeps for other projects")
	f.BoolVar(&flags.keepBoth, "keep-both", false, "add a server although the config has its name, command or URL with other settings")
	f.StringVar(&flags.name, "name", "", "the `name` for a snippet that is one bare entry")
	return c.withJSONFlag(cmd)
}

// importServers prints a preview of the import, asks for consent, and writes the servers to
// the config.
func (c *cli) importServers(ctx context.Context, source string, flags importFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	clientConfig, err := c.readSource(ctx, source, flags.name)
	if err != nil {
		return err
	}
	report := importReport{Servers: []*setup.Imported{}, Errors: []string{}}
	for _, problem := range clientConfig.Problems {
		if text := c.redactor.String(problem.Error()); !slices.Contains(report.Errors, text) {
			c.eprintf("error: %s", text)
			report.Errors = append(report.Errors, text)
		}
	}
	// An entry that a wrapper overrides is in the config already, for its own project.
	servers := slices.DeleteFunc(slices.Clone(clientConfig.Servers), func(s *clientconfig.Server) bool {
		return !s.IsTalaria() && clientConfig.IsWrapped(s)
	})
	servers, err = c.chooseImports(ctx, servers, &flags)
	if err != nil {
		return err
	}
	if len(servers) == 0 && len(report.Errors) > 0 {
		return c.finishImport(report, nil)
	} else if len(servers) == 0 {
		return c.finishImport(report, errors.New("found no servers to import; name a client or a file, paste a snippet after talaria mcp import -, or see talaria mcp catalog"))
	}
	// Import into a copy of the config in memory first, to show what would change.
	draft, err := setup.Preview(cfg)
	if err != nil {
		return err
	}
	options := setup.ImportOptions{KeepBoth: flags.keepBoth}
	report.Servers, err = flags.importInto(draft, servers, options)
	if err != nil {
		return err
	}
	if !c.json {
		c.printImports(report.Servers)
	}
	if draft.Changed() {
		c.printImportCaveats(cfg, servers)
	} else {
		c.eprintf("Nothing to change.")
	}
	if draft.Changed() && !flags.dryRun {
		if err := c.requireConsent(ctx, flags.yes, "Write this to "+cfg.Path+"?", true); err != nil {
			return c.finishImport(report, err)
		}
		if !flags.noProbe {
			options.OAuth = c.findOAuth(ctx, report.Servers)
		}
		report.Servers, err = c.writeImports(ctx, cfg, servers, options, report.Servers, flags)
		if err != nil {
			return err
		}
		report.Written = true
	}
	return c.finishImport(report, nil)
}

// finishImport prints the JSON report, even after an error, because it also serves as the
// preview. A file that could not be read makes the command fail.
func (c *cli) finishImport(report importReport, err error) error {
	err = cmp.Or(err, c.printJSONIfRequested(report))
	if err == nil && len(report.Errors) > 0 {
		return errReported
	}
	return err
}

// findOAuth contacts each new remote server that is on and has no credentials, and returns the
// set of URLs that require OAuth.
func (c *cli) findOAuth(ctx context.Context, rows []*setup.Imported) map[string]bool {
	required := make([]bool, len(rows))
	errs := make([]error, len(rows))
	var running sync.WaitGroup
	slots := make(chan struct{}, maxConcurrentProbes)
	for i, row := range rows {
		// Anonymous is the connection of a new server without credentials. Off is why a server is disabled.
		if row.Anonymous != nil && row.Off == "" {
			slots <- struct{}{}
			running.Go(func() {
				required[i], errs[i] = setup.RequiresOAuth(ctx, *row.Anonymous)
				<-slots
			})
		}
	}
	running.Wait()
	found := map[string]bool{}
	for i, row := range rows {
		if required[i] {
			found[row.Anonymous.URL] = true
		} else if errs[i] != nil && ctx.Err() == nil {
			c.eprintf("warning: can't tell whether %q needs auth: oauth: %v", row.Name, errs[i])
		}
	}
	return found
}

// writeImports imports the servers into the user's files, and says what to do next. Without --yes,
// it first prompts for the MCP_ variables that the new servers in the preview need and
// that have no value.
func (c *cli) writeImports(ctx context.Context, cfg *config.Config, servers []*clientconfig.Server, options setup.ImportOptions,
	preview []*setup.Imported, flags importFlags,
) (rows []*setup.Imported, err error) {
	inputs := map[string]string{}
	for _, row := range preview {
		for _, v := range row.Variables {
			_, asked := inputs[v.Name]
			needed := row.Action == setup.Add && row.Off == "" && v.From == setup.FromNowhere && strings.HasPrefix(v.Name, "MCP_")
			if !flags.yes && needed && !asked {
				inputs[v.Name], err = c.askSecret(ctx, v.Name+", or Enter to set it later")
				if err != nil {
					return nil, err
				}
			}
		}
	}
	err = setup.Edit(ctx, cfg, func(e *setup.Editor) (err error) {
		rows, err = flags.importInto(e, servers, options)
		for name, value := range inputs {
			if err == nil && value != "" {
				err = e.SetEnv(name, value)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cfg, err = c.loadConfig()
	if err != nil {
		return nil, err
	}
	type serverID struct{ project, name string }
	changed := map[serverID]bool{}
	var client clientconfig.Client // the first that a server came from, for the hint below
	for _, row := range rows {
		if row.Action == setup.Add || row.Action == setup.Restrict {
			changed[serverID{row.Project, row.Name}] = true
			client = cmp.Or(client, row.Sources[0].Client)
		}
		if row.Auth != "" {
			login := []string{row.Name}
			if row.Project != "" {
				login = append(login, "--project", row.Project)
			}
			c.eprintf("%q signs in with OAuth, so it has auth: oauth. Next: talaria mcp login %s", row.Name, setup.CommandLine(login...))
		}
	}
	c.printProblems(cfg, func(s *config.Server) bool { return changed[serverID{s.Project, s.Name}] })
	c.eprintf("Wrote %s to %s. Next:\n  talaria mcp configure\n  talaria connect %s --wrap", pluralize(len(changed), "server"), cfg.Path, cmp.Or(client, "CLIENT"))
	return rows, nil
}
