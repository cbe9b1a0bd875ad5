package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/policy/flow"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A flowsReport is the JSON of flow list.
type flowsReport struct {
	Flows []*flow.State `json:"flows"`
}

// A clearReport is the JSON of flow clear.
type clearReport struct {
	Cleared []string `json:"cleared"`
}

func (c *cli) flowCommand() *cobra.Command {
	var all bool
	clearCommand := c.withJSONFlag(&cobra.Command{
		Use: "clear ID | --all", Short: "Forget what a client has received, as when it has begun a new conversation", Args: atMostOneArg,
		RunE: runE(func(ctx context.Context, args []string) error {
			if all == (len(args) == 1) {
				return usageErrorf("give either an id from talaria flow list, or --all")
			}
			return c.withStore(func(s *store.Store) error { return c.clearFlows(ctx, s, args) })
		}),
	})
	clearCommand.Flags().BoolVar(&all, "all", false, "clear the state of every client")
	return groupCommand("flow", "See and clear what the flow guard remembers",
		c.withJSONFlag(&cobra.Command{
			Use: "list", Aliases: []string{"ls"}, Short: "Show which clients have received private or untrusted results", Args: exactArgs(),
			RunE: runE(func(ctx context.Context, _ []string) error {
				return c.withStore(func(s *store.Store) error { return c.listFlows(ctx, s) })
			}),
		}),
		clearCommand,
	)
}

func (c *cli) listFlows(ctx context.Context, s *store.Store) error {
	states, err := flow.List(ctx, s)
	switch {
	case err != nil:
		return err
	case c.json:
		return c.printJSON(flowsReport{states})
	case len(states) == 0:
		c.eprintf("No client has received a private or untrusted result lately.")
	}
	for _, state := range states {
		effect := "its calls run as usual"
		if state.Restricted {
			effect = "its outbound calls wait for a person"
		}
		c.printf("%s  %s: %s; expires in %v", state.ID, redact.OneLine(state.Owner, 0), effect, time.Until(state.Expires).Round(time.Second))
		for _, r := range state.Received {
			c.printf("  %-9s  %s  %s (call %s)", r.Label, r.Time.Local().Format(time.DateTime), r.Source, r.CallID)
		}
	}
	return nil
}

// clearFlows clears the flows with the given ids, or all if there is no id.
func (c *cli) clearFlows(ctx context.Context, s *store.Store, ids []string) error {
	if len(ids) == 0 {
		states, err := flow.List(ctx, s)
		if err != nil {
			return err
		}
		for _, state := range states {
			ids = append(ids, state.ID)
		}
	}
	for _, id := range ids {
		if err := s.ClearFlow(ctx, id); errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("the flow guard has no state %q: it may have expired; see talaria flow list", id)
		} else if err != nil {
			return err
		}
	}
	c.eprintf("Cleared the state of %s. A call that already waits still needs its answer.", pluralize(len(ids), "client"))
	return c.printJSONIfRequested(clearReport{append([]string{}, ids...)})
}
