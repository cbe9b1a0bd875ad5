package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/lookup"
)

type installFlags struct {
	env                  []string
	yes, noProbe, dryRun bool
	labels, labelsGiven  bool
	noSandbox            bool
	name, kind           string
}

// An installReport is the JSON of mcp install.
type installReport struct {
	trialReport
	Plan installPlan       `json:"plan"`
	OSV  *lookup.Screening `json:"osv,omitempty"`
}

func (c *cli) mcpInstallCommand() *cobra.Command {
	var flags installFlags
	cmd := &cobra.Command{
		Use:     "install NAME",
		Short:   "Set up a server from the catalog or the MCP registry",
		Example: "  talaria mcp install filesystem --env FOLDER=$HOME/notes\n  talaria mcp install io.github.example/weather@1.2.0",
		Args:    exactArgs("NAME"),
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if cfg, err := c.loadConfig(); err == nil {
				manifests, _ := loadCatalog(cfg)
				for _, m := range manifests {
					names = append(names, m.Name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	}
	cmd.RunE = runE(func(ctx context.Context, args []string) error {
		flags.labelsGiven = cmd.Flags().Changed("labels")
		return c.install(ctx, args[0], flags)
	})
	cmd.Flags().BoolVar(&flags.labels, "labels", false, "give the server the labels that its manifest suggests for the flow guard")
	cmd.Flags().StringArrayVar(&flags.env, "env", nil, "set a variable that the server needs, as `NAME=VALUE`; may be repeated")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "ask nothing")
	cmd.Flags().BoolVar(&flags.noProbe, "no-probe", false, "save without starting or contacting the server")
	cmd.Flags().BoolVar(&flags.noSandbox, "no-sandbox", false, "leave out the manifest's sandbox")
	cmd.Flags().StringVar(&flags.name, "name", "", "give a server of the registry this `name` in the config")
	cmd.Flags().StringVar(&flags.kind, "kind", "", "take this form of a server of the registry: `npm|pypi|oci|remote`")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show what would run")
	return c.withJSONFlag(cmd)
}

// install sets up a server from the catalog or the registry. It shows the plan, asks OSV, asks for consent
// and for the manifest's variables, builds the server if necessary, tries it, and saves it even if it did
// not connect.
func (c *cli) install(ctx context.Context, name string, flags installFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	m, err := c.findManifest(ctx, cfg, name, flags)
	if err != nil {
		return err
	}
	values := map[string]string{}
	for _, pair := range flags.env {
		variable, value, ok := strings.Cut(pair, "=")
		if !ok || !m.Declares(variable) {
			return usageErrorf("--env takes NAME=VALUE for a variable that %s asks for; --dry-run lists them", m.Name)
		}
		values[variable] = value
	}
	if flags.noSandbox {
		m.Sandbox = nil
	}
	plan := planInstall(cfg, m)
	c.printPlan(plan)
	if flags.dryRun {
		return c.printJSONIfRequested(installReport{Plan: plan})
	}
	screening, err := c.screenManifest(ctx, cfg, m)
	if err != nil {
		return err
	}
	if err := c.requireConsent(ctx, flags.yes, "Install it?", m.Registry == nil); err != nil {
		return err
	}
	if err := c.offerSandbox(ctx, m, flags.yes); err != nil {
		return err
	}
	plan.Sandbox = m.Sandbox
	mayPrompt := !flags.yes
	if err := c.completeVariables(ctx, cfg, m, values, mayPrompt); err != nil {
		return err
	}
	labels, err := c.offerLabels(ctx, cfg, m, flags)
	if err != nil {
		return err
	}
	if m.Install != nil {
		if err := setup.Build(ctx, m.Install, setup.InstallDir(cfg.Home, m.Name), c.environ, c.stderr); err != nil {
			return fmt.Errorf("%s was not installed: %w", m.Name, err)
		}
	}

	apply := func(e *setup.Editor) error {
		if err := e.Install(m, values); err != nil || labels == nil {
			return err
		}
		return e.SetKey(m.Name, "labels", labels)
	}
	if !flags.noProbe {
		detectSignIn(ctx, m, values)
	}
	edit, err := c.withManifestSandbox(ctx, cfg, app.ServerEdit{Name: m.Name, Apply: apply}, m, values)
	if err != nil {
		return err
	}
	t := &trial{cfg: cfg, edit: edit}
	if err := c.tryServer(ctx, t, !flags.noProbe); err != nil {
		return err
	}
	if t.failure != nil {
		c.eprintf("warning: %v\nIt is installed all the same. Try it again with: talaria mcp test %s", t.failure, m.Name)
	}
	if err := c.reviewTools(ctx, t, mayPrompt); err != nil {
		return err
	}
	if err := c.saveServer(ctx, t, true); err != nil {
		return err
	}
	if m.Auth.Provider != "" {
		c.eprintf("Its sign-in is Hermes's: run hermes auth %s", redact.OneLine(m.Auth.Provider, 0))
	}
	if m.PostInstall != "" {
		c.printf("%s", strings.TrimSpace(m.PostInstall))
	}
	return c.printJSONIfRequested(installReport{c.describeTrial(t), plan, screening})
}

// offerLabels returns the manifest's labels if the user wants them, and otherwise nil. An entry that has
// labels keeps its own.
func (c *cli) offerLabels(ctx context.Context, cfg *config.Config, m *catalog.Manifest, flags installFlags) ([]string, error) {
	if existing := cfg.GeneralServer(m.Name); len(m.Labels) == 0 || existing != nil && existing.Labels != 0 {
		return nil, nil
	}
	wanted := flags.labels
	switch names := strings.Join(m.Labels, " and "); {
	case flags.labelsGiven:
	case flags.yes:
		c.eprintf("note: --labels would mark it as %s for the flow guard", names)
	default:
		c.eprintf("Once a client has received both private and untrusted results, the flow guard makes its outbound calls wait for you.")
		var err error
		wanted, err = c.confirm(ctx, fmt.Sprintf("Label %s as %s?", m.Name, names), true)
		if err != nil {
			return nil, cmp.Or(ctx.Err(), errUnchanged)
		}
	}
	if !wanted {
		return nil, nil
	}
	return m.Labels, nil
}

func (c *cli) manifestNamed(cfg *config.Config, name string) (*catalog.Manifest, error) {
	manifests := c.loadCatalogAndWarn(cfg)
	var names []string
	for _, m := range manifests {
		if m.Name == name {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return nil, unknownErrorf("there is no %q in talaria mcp catalog%s", name, didYouMean(config.Suggest(name, names)))
}
