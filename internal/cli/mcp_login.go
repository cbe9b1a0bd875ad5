package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// A loginReport is one server in the JSON of mcp login and mcp reauth.
type loginReport struct {
	Server string `json:"server"`
	oauth.Status
	Error string `json:"error,omitempty"` // why this sign-in failed; an earlier one may still be valid
}

type loginFlags struct {
	flow      string
	noBrowser bool
}

func (f *loginFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.flow, "flow", "", "how to sign in: `browser|device` (default the server's oauth.flow)")
	cmd.Flags().BoolVar(&f.noBrowser, "no-browser", false, "only print the address to open")
	_ = cmd.RegisterFlagCompletionFunc("flow", cobra.FixedCompletions([]string{"browser", "device"}, cobra.ShellCompDirectiveNoFileComp))
}

func (c *cli) mcpLoginCommand() *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use:               "login SERVER",
		Short:             "Sign in to a server with OAuth",
		Example:           "  talaria mcp login tracker\n  talaria mcp login tracker --flow device",
		Args:              exactArgs("SERVER"),
		ValidArgsFunction: c.completeServers,
		RunE:              runE(func(ctx context.Context, args []string) error { return c.login(ctx, args, flags) }),
	}
	flags.addTo(cmd)
	return c.withJSONFlag(cmd)
}

func (c *cli) mcpReauthCommand() *cobra.Command {
	var flags loginFlags
	var all bool
	cmd := &cobra.Command{
		Use:               "reauth SERVER | --all",
		Short:             "Sign in again, to one server or to each in turn",
		ValidArgsFunction: c.completeServers,
		Args: func(cmd *cobra.Command, args []string) error {
			if all {
				return exactArgs()(cmd, args)
			}
			return exactArgs("SERVER or --all")(cmd, args)
		},
		RunE: runE(func(ctx context.Context, args []string) error { return c.login(ctx, args, flags) }),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every server that is on and has auth: oauth")
	flags.addTo(cmd)
	return c.withJSONFlag(cmd)
}

// login signs in to the server that args name, or to each OAuth server in turn if args is
// empty.
func (c *cli) login(ctx context.Context, args []string, flags loginFlags) error {
	if !slices.Contains([]config.Flow{"", config.FlowBrowser, config.FlowDevice}, config.Flow(flags.flow)) {
		return usageErrorf("--flow must be browser or device")
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	servers, err := serversToSignIn(cfg, args)
	if err != nil {
		return err
	}
	c.printProblems(cfg, func(s *config.Server) bool { return len(args) == 0 || s == servers[0] })
	if len(servers) == 0 {
		c.eprintf("No server that is on has auth: oauth.")
	}
	reports := []loginReport{}
	var outcome error
	for _, server := range servers {
		status, err := c.signIn(ctx, cfg, server, flags)
		toUTC(&status.Expires)
		report := loginReport{Server: server.Name, Status: status}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			report.Error = c.redactor.String(err.Error())
			outcome = errReported
			c.eprintf("talaria: can't sign in to %q: %v", server.Name, err)
			if status.SignedIn {
				c.eprintf("The earlier sign-in is kept.")
			}
		case !c.json:
			c.printf("Signed in to %q.", server.Name)
		}
		reports = append(reports, report)
	}
	if c.json && len(args) == 0 {
		err = c.printJSON(map[string][]loginReport{"servers": reports})
	} else if c.json {
		err = c.printJSON(reports[0])
	}
	if err != nil {
		return err
	}
	return outcome
}

// serversToSignIn returns the server that args name, or all that are on and use OAuth if args
// is empty.
func serversToSignIn(cfg *config.Config, args []string) ([]*config.Server, error) {
	if len(args) == 0 {
		return slices.DeleteFunc(slices.Clone(cfg.Servers), func(s *config.Server) bool { return s.Off != nil || !s.Connection.OAuth.On }), nil
	}
	server, err := cfg.ResolveServer(args[0])
	switch {
	case err != nil:
		return nil, err
	case server.Off != nil:
		return nil, fmt.Errorf("server %q is off: %s", server.Name, server.Off.Reason)
	case !server.Connection.OAuth.On:
		return nil, fmt.Errorf("server %q does not sign in with OAuth; that takes a url and auth: oauth (%s)", server.Name, cfg.Place(server.Line))
	}
	return []*config.Server{server}, nil
}

// signIn runs one server's OAuth flow on the terminal. It returns the status afterwards, even
// if the flow failed.
func (c *cli) signIn(ctx context.Context, cfg *config.Config, server *config.Server, flags loginFlags) (oauth.Status, error) {
	var browser oauth.Browser
	if !flags.noBrowser {
		browser = oauth.FindBrowser(c.environ, cfg.Getenv)
	}
	flow := server.Connection.OAuth.Flow
	if flags.flow != "" && flow != config.FlowClientCredentials {
		flow = config.Flow(flags.flow)
	}
	if server.SignsInEachCaller() {
		c.eprintf("note: %q has isolate: caller, so this sign-in is only for this machine's own clients; callers over HTTP sign in on their account page", server.Name)
	}
	err := setup.Login(ctx, cfg, server, flow, c.redactor, browser, &oauth.Terminal{Printf: c.eprintf, ShowURL: c.printURL, Ask: c.ask})
	return setup.SignInStatus(ctx, cfg, server, c.redactor), err
}

// printURL prints the URL of a sign-in page. It does not redact, because the URL may
// contain a client id from .env and must still work.
func (c *cli) printURL(address string) {
	fmt.Fprintf(c.stderr, "\n  %s\n\n", redact.OneLine(address, 0))
}

// signInStatus returns a server's OAuth status, or nil if it does not have auth: oauth.
func (c *cli) signInStatus(ctx context.Context, cfg *config.Config, server *config.Server) *oauth.Status {
	if !server.Connection.OAuth.On {
		return nil
	}
	status := setup.SignInStatus(ctx, cfg, server, c.redactor)
	toUTC(&status.Expires)
	return &status
}

// mayOpenBrowser reports whether a command may open a browser without being asked to: a person is at
// the terminal, or BROWSER is set.
func (c *cli) mayOpenBrowser(cfg *config.Config) bool {
	return isTerminal(c.stderr) || cfg.Getenv("BROWSER") != ""
}
