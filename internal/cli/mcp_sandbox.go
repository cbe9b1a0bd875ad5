package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

type sandboxFlags struct {
	read, write, network []string
	off, noProbe         bool
}

// A sandboxReport is the JSON of mcp sandbox.
type sandboxReport struct {
	trialReport
	Grants *config.RawSandbox `json:"grants,omitempty"` // nil after --off
}

func (c *cli) mcpSandboxCommand() *cobra.Command {
	var flags sandboxFlags
	cmd := &cobra.Command{
		Use:   "sandbox SERVER",
		Short: "Confine a local server, or grant it more, and try that it still starts",
		Example: `  talaria mcp sandbox thinking
  talaria mcp sandbox files --read ~/notes --write ~/notes/out
  talaria mcp sandbox search --network api.example.com`,
		Args:              exactArgs("SERVER"),
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.sandboxServer(ctx, args[0], flags) }),
	}
	f := cmd.Flags()
	f.StringArrayVar(&flags.read, "read", nil, "let it read this `folder`; may be repeated")
	f.StringArrayVar(&flags.write, "write", nil, "let it read and write this `folder`; may be repeated")
	f.StringSliceVar(&flags.network, "network", nil, "let it reach these `hosts`, or all, or none")
	f.BoolVar(&flags.off, "off", false, "remove its sandbox")
	f.BoolVar(&flags.noProbe, "no-probe", false, "save without starting the server")
	return c.withJSONFlag(cmd)
}

// check checks the flags, and makes their relative paths absolute.
func (f sandboxFlags) check() (err error) {
	if f.off && len(f.read)+len(f.write)+len(f.network) > 0 {
		return usageErrorf("--off can't go with --read, --write or --network")
	}
	for _, host := range f.network {
		if _, ok := config.ParseHostPattern(host); !ok || len(f.network) > 1 && (host == "all" || host == "none") {
			return usageErrorf(`--network takes all, none, or hosts such as example.com, "*.example.com" and example.com:8443, without a scheme or a path`)
		}
	}
	for _, paths := range [][]string{f.read, f.write} {
		for i, path := range paths {
			if path == "" {
				return usageErrorf("--read and --write take a folder")
			}
			if !strings.HasPrefix(path, "~") && !strings.HasPrefix(path, "${") {
				paths[i], err = filepath.Abs(path)
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// applyTo returns a sandbox, which may be nil, with the flags' grants added.
func (f sandboxFlags) applyTo(cfg *config.Config, old *config.RawSandbox) *config.RawSandbox {
	if f.off {
		return nil
	}
	grants := *cmp.Or(old, &config.RawSandbox{})
	add := func(list, more []string) []string {
		for _, item := range more {
			if !slices.ContainsFunc(list, func(other string) bool { return cfg.ExpandPath(other) == cfg.ExpandPath(item) }) {
				list = append(list, item)
			}
		}
		return list
	}
	grants.Read, grants.Write = add(grants.Read, f.read), add(grants.Write, f.write)
	switch {
	case len(f.network) == 0:
	case f.network[0] == "none":
		grants.Network = nil
	case f.network[0] == "all", grants.AllowsAllHosts():
		grants.Network = add(nil, f.network)
	default:
		grants.Network = add(grants.Network, f.network)
	}
	return &grants
}

// sandboxServer writes a server's sandbox, and then tries the server. A sandbox that can't be enforced is
// not written. One in which the server fails stays, so that the server does not go on running unconfined.
func (c *cli) sandboxServer(ctx context.Context, name string, flags sandboxFlags) error {
	if err := flags.check(); err != nil {
		return err
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	server, err := cfg.ResolveServer(name)
	if err != nil {
		return err
	}
	if server.Connection.URL != "" && !flags.off {
		return fmt.Errorf("%q is a remote server, and only a local one can be confined", server.Name)
	}
	var grants *config.RawSandbox
	edit := app.ServerEdit{Name: server.Name, Project: server.Project, Apply: func(e *setup.Editor) error {
		grants = flags.applyTo(cfg, e.Sandbox(server.Name))
		return e.SetSandbox(server.Name, grants)
	}}
	if !flags.off {
		if _, err := c.checkDraftSandbox(ctx, cfg, edit); err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
	}
	if err := edit.Save(ctx, cfg, func(*setup.Editor) error { return nil }); err != nil {
		return err
	}
	if flags.off {
		c.printf("The entry of %q in %s has no sandbox now.", server.Name, cfg.Path)
	} else {
		c.printf("Saved the sandbox of %q in %s: %s.", server.Name, cfg.Path, grants)
	}
	if len(cfg.Projects) > 0 {
		c.eprintf("note: that is %s", setup.DescribeEntry(server.Project))
	}
	report, err := c.trySandbox(ctx, server.Name, !flags.noProbe)
	if flags.off && report.serverReport != nil && report.Sandbox != nil {
		c.eprintf("note: this project's entry, or the administrator's, still gives it a sandbox")
	}
	return errors.Join(c.printJSONIfRequested(sandboxReport{report, grants}), err)
}

// trySandbox says how a server of the saved config is confined and, if probe is set, starts it.
func (c *cli) trySandbox(ctx context.Context, name string, probe bool) (trialReport, error) {
	cfg, err := c.loadConfig()
	if err != nil {
		return trialReport{Written: true}, err
	}
	server, err := cfg.ResolveServer(name)
	if err != nil {
		return trialReport{Written: true}, err
	}
	described, problems := c.describeWithSandbox(ctx, cfg, server)
	t := &trial{saved: &described}
	if described.Sandbox != nil {
		c.printf("It is %s.", described.Sandbox)
	}
	for _, p := range problems {
		c.eprintf("%s: %s", p.Severity, p)
	}
	if server.Connection.Sandbox.On && cfg.UsedByHermes() {
		c.eprintf("note: Hermes uses this config, and starts the server without a sandbox")
	}
	if server.Off != nil {
		c.eprintf("note: it was not tried, because it is off: %s", server.Off.Reason)
	} else if probe {
		listings, failures, err := c.fetchListings(ctx, cfg, []*config.Server{server})
		t.listing, t.failure = listings[name], errors.Join(append(failures, err)...)
	}
	if t.listing != nil {
		c.printf("It starts, and lists %s.", pluralize(len(t.listing.Items[registry.Tool]), "tool"))
	}
	return c.describeTrial(t), t.failure
}

// checkDraftSandbox says how a server would be confined after an edit, or why it could not be.
func (c *cli) checkDraftSandbox(ctx context.Context, cfg *config.Config, edit app.ServerEdit) (sandbox.Report, error) {
	draft, err := edit.Draft(cfg)
	if err != nil {
		return sandbox.Report{}, err
	}
	for _, p := range draft.Problems {
		if p.Server == edit.Name && p.Severity == config.Error && strings.Contains(p.Message, "sandbox") {
			return sandbox.Report{}, p
		}
	}
	server, err := draft.ResolveServer(edit.Name)
	if err != nil {
		return sandbox.Report{}, err
	}
	return upstream.NewSandboxOptions(draft, &c.sandbox).Check(ctx, server.Connection.Sandbox)
}

// describeWithSandbox is like [cli.describeServer], but also says how the server is confined on this
// system. It returns the problems that only this system shows.
func (c *cli) describeWithSandbox(ctx context.Context, cfg *config.Config, server *config.Server) (report serverReport, problems []config.Problem) {
	report, grants := c.describeServer(server), server.Connection.Sandbox
	if server.Off != nil || !grants.On {
		return report, nil
	}
	file, line := cfg.Locate(server.Line)
	problem := config.Problem{File: file, Line: line, Server: server.Name, Project: server.Project}
	confinement, err := upstream.NewSandboxOptions(cfg, &c.sandbox).Check(ctx, grants)
	if err != nil {
		report.Status, report.Reason = string(config.OffInvalid), c.redactor.String("its sandbox can't be enforced: "+err.Error())
		problem.Severity, problem.Message = config.Error, fmt.Sprintf("server %q stays off: %s", server.Name, report.Reason)
		return report, []config.Problem{problem}
	}
	report.Sandbox = &confinement
	for _, path := range grants.Read {
		if !fileExists(path) {
			problem.Severity, problem.Message = config.Warning, fmt.Sprintf("server %q: sandbox.read has %s, which does not exist", server.Name, path)
			problems = append(problems, problem)
		}
	}
	return report, problems
}
