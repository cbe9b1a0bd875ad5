package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/textenc"
)

// A credentialsReport is the JSON of each subcommand of mcp credential: what is stored, or was just set or removed.
type credentialsReport struct {
	Credentials []store.Credential `json:"credentials"`
}

// A credentialCommand is one run of a subcommand of mcp credential.
type credentialCommand struct {
	*cli
	cfg       *config.Config
	store     *store.Store
	principal string // "" if no caller was named
}

func (c *cli) mcpCredentialCommand() *cobra.Command {
	subcommand := func(cmd *cobra.Command, defaultCaller string, run func(credentialCommand, context.Context, []string) error) *cobra.Command {
		caller := cmd.Flags().String("caller", defaultCaller, "whose credential: a token's `name`, oidc:ISSUER#SUBJECT, or local")
		cmd.ValidArgsFunction = c.completeServers
		cmd.RunE = runE(func(ctx context.Context, args []string) (err error) {
			if *caller == "" && cmd.Flags().Changed("caller") {
				return usageErrorf("--caller is empty")
			}
			command := credentialCommand{cli: c}
			command.cfg, err = c.loadConfig()
			if err != nil {
				return err
			}
			command.store = app.OpenStore(command.cfg)
			defer command.store.Close()
			if *caller != "" {
				command.principal, err = auth.FindPrincipal(ctx, command.store, *caller)
				if err != nil {
					return exitError{err, exitUnknown}
				}
			}
			return run(command, ctx, args)
		})
		return c.withJSONFlag(cmd)
	}
	return groupCommand("credential", "Keep each caller's own secrets for servers",
		subcommand(&cobra.Command{
			Use: "set SERVER NAME", Short: "Store the secret that ${caller:NAME} stands for, from stdin", Args: exactArgs("SERVER", "NAME"),
			Example: `  talaria mcp credential set github GITHUB_TOKEN --caller ci < token.txt`,
		}, registry.LocalUser().Principal, credentialCommand.set),
		subcommand(&cobra.Command{
			Use: "list [SERVER]", Aliases: []string{"ls"}, Short: "Show who has stored what, without the secrets", Args: atMostOneArg,
		}, "", credentialCommand.list),
		subcommand(&cobra.Command{
			Use: "remove [SERVER [NAME]] --caller CALLER", Aliases: []string{"rm"}, Short: "Delete a caller's secrets and sign-ins", Args: cobra.ArbitraryArgs,
		}, "", credentialCommand.remove),
	)
}

func (c credentialCommand) set(ctx context.Context, args []string) error {
	server, err := c.cfg.ResolveServer(args[0])
	if err != nil {
		return err
	}
	a, name := account.Account{Store: c.store, Principal: c.principal, Server: server}, args[1]
	switch names := server.CallerSecrets(); {
	case server.Off != nil && server.Off.Kind == config.OffInvalid:
		return fmt.Errorf("server %q is off: %s", server.Name, server.Off.Reason)
	case names == nil && server.SignsInEachCaller():
		return fmt.Errorf("server %q has no secret to store; each caller signs in to it on the gateway's page /account", server.Name)
	case names == nil:
		return fmt.Errorf("server %q has no ${caller:NAME} in its headers or env (%s)", server.Name, c.cfg.Place(server.Line))
	case !slices.Contains(names, name):
		return usageErrorf("server %q does not use ${caller:%.64s}; it uses: %s", server.Name, name, strings.Join(names, ", "))
	}
	secret, err := c.readSecret(ctx, name)
	if err != nil {
		return err
	}
	if err := a.SetSecret(ctx, name, secret); err != nil {
		return err
	}
	c.eprintf("Stored %s of %s for server %q.", name, c.principal, server.Name)
	stored, err := c.matching(ctx, args)
	if err != nil {
		return err
	}
	return c.printJSONIfRequested(credentialsReport{stored})
}

// readSecret asks for a secret on a terminal, and otherwise reads all of stdin.
func (c credentialCommand) readSecret(ctx context.Context, name string) (string, error) {
	if c.interactive() {
		return c.askSecret(ctx, name)
	}
	data, err := c.readAll(ctx, 1<<20)
	return string(textenc.Decode(data)), err
}

// matching returns the credentials of the command's caller, if it has one, that have the server and the name
// which args may give. The server may be one that is no longer in the config.
func (c credentialCommand) matching(ctx context.Context, args []string) ([]store.Credential, error) {
	all, err := c.store.Credentials(ctx)
	if err != nil {
		return nil, err
	}
	if len(args) > 0 {
		id := args[0]
		if server, err := c.cfg.ResolveServer(id); err == nil {
			id = server.ID()
		} else if !slices.ContainsFunc(all, func(stored store.Credential) bool { return stored.Server == id }) {
			return nil, err
		}
		all = slices.DeleteFunc(all, func(stored store.Credential) bool {
			return stored.Server != id || len(args) > 1 && stored.Name != args[1]
		})
	}
	for i := range all {
		toUTC(&all[i].Written)
	}
	return slices.DeleteFunc(all, func(stored store.Credential) bool { return c.principal != "" && stored.Principal != c.principal }), nil
}

func (c credentialCommand) list(ctx context.Context, args []string) error {
	found, err := c.matching(ctx, args)
	switch {
	case err != nil:
		return err
	case c.json:
		return c.printJSON(credentialsReport{found})
	case len(found) == 0:
		c.eprintf("No credential is stored.")
		return nil
	}
	rows := [][]string{{"SERVER", "NAME", "STORED", "CALLER"}}
	for _, stored := range found {
		rows = append(rows, []string{stored.Server, stored.Name, stored.Written.Local().Format(time.DateTime), stored.Principal})
	}
	c.printTable(rows)
	return nil
}

func (c credentialCommand) remove(ctx context.Context, args []string) error {
	if c.principal == "" || len(args) > 2 {
		return usageErrorf("write: talaria mcp credential remove [SERVER [NAME]] --caller CALLER")
	}
	found, err := c.matching(ctx, args)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return fmt.Errorf("%s has stored nothing like that; see talaria mcp credential list", c.principal)
	}
	for _, stored := range found {
		if err := account.Remove(ctx, c.store, stored.CredentialKey); err != nil {
			return err
		}
	}
	c.eprintf("Removed %s of %s.", pluralize(len(found), "credential"), c.principal)
	return c.printJSONIfRequested(credentialsReport{found})
}
