package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/gateway/authserver"
	"github.com/talaria-mcp/talaria/internal/store"
)

func (c *cli) tokenClientsCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use: "clients [NAME]", Short: "Show the OAuth clients that are signed in with a token, or with any", Args: atMostOneArg,
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.withStore(func(s *store.Store) error { return c.listClients(ctx, s, firstOrEmpty(args)) })
		}),
	})
}

func (c *cli) tokenSignOutCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use: "sign-out ID", Short: "Sign one OAuth client out, and keep its token", Args: exactArgs("ID"),
		RunE: runE(func(ctx context.Context, args []string) error {
			return c.withStore(func(s *store.Store) error { return c.signOutClient(ctx, s, args[0]) })
		}),
	})
}

// listClients prints the clients of the token with that name, or of all tokens if name is empty.
func (c *cli) listClients(ctx context.Context, s *store.Store, name string) error {
	clients, err := authserver.ListClients(ctx, s)
	if err != nil {
		return err
	}
	clients = slices.DeleteFunc(clients, func(client authserver.SignedInClient) bool {
		return name != "" && !strings.HasPrefix(client.Principal, "token:"+name+":")
	})
	if c.json {
		return c.printJSON(struct {
			Clients []authserver.SignedInClient `json:"clients"`
		}{clients})
	}
	if len(clients) == 0 && name != "" {
		c.eprintf("No client is signed in with a token named %q. talaria token list shows the tokens.", name)
		return nil
	} else if len(clients) == 0 {
		c.eprintf("No client is signed in.")
		return nil
	}
	const minute = "2006-01-02 15:04"
	rows := [][]string{{"ID", "CALLER", "SIGNED IN", "REFRESHED", "REDIRECT HOST", "CLIENT"}}
	for _, client := range clients {
		rows = append(rows, []string{client.ID, client.Principal, client.SignedIn.Local().Format(minute), client.Refreshed.Local().Format(minute), client.RedirectHost, client.Name})
	}
	c.printTable(rows)
	return nil
}

func (c *cli) signOutClient(ctx context.Context, s *store.Store, id string) error {
	err := s.EndAuthorization(ctx, id, "a command signed it out")
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("no client with the id %q is signed in; see talaria token clients", id)
	} else if err != nil {
		return err
	}
	c.eprintf("Signed out. Its calls and streams end within two seconds.")
	return c.printJSONIfRequested(revokeReport{id})
}
