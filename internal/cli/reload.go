package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/hub"
)

// A reloadReport is the JSON of talaria reload.
type reloadReport struct {
	OK        bool             `json:"ok"`
	Instances []reloadedReport `json:"instances"`
}

// A reloadedReport is one instance's result in a [reloadReport].
type reloadedReport struct {
	PID   int    `json:"pid"`
	Error string `json:"error,omitempty"` // why it kept its config
	*control.Reloaded
}

func (c *cli) reloadCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "reload",
		Short: "Have each running Talaria on this home apply its config now",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.reload(ctx) }),
	})
}

// reload makes every running instance reload. It fails if there is none, or if one reports a
// problem.
func (c *cli) reload(ctx context.Context) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	replies, err := control.Reload.CallAll(ctx, home, struct{}{}, control.ReloadTimeout)
	if err != nil {
		return err
	}
	report := reloadReport{OK: len(replies) > 0, Instances: []reloadedReport{}}
	if len(replies) == 0 {
		c.eprintf("talaria: no Talaria is serving on %s, so there is nothing to reload; the next one reads the config when it starts", home.Dir)
	}
	for _, reply := range replies {
		report.OK = report.OK && reply.Err == nil && len(reply.Out.Problems) == 0
		report.Instances = append(report.Instances, reloadedReport{reply.PID, errorText(reply.Err), reply.Out})
		if reply.Err != nil {
			c.eprintf("Talaria %d did not reload: %v", reply.PID, reply.Err)
		} else if !c.json {
			c.printf("Talaria %d reloaded: %s", reply.PID, describeChanges(reply.Out.Changes))
			c.printCaveats(reply.Out.Caveats)
		}
	}
	if c.json {
		err = c.printJSON(report)
	}
	if err == nil && !report.OK {
		return errReported
	}
	return err
}

func describeChanges(changes hub.Changes) string {
	var parts []string
	add := func(verb string, servers []string) {
		if len(servers) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", verb, strings.Join(servers, ", ")))
		}
	}
	add("started", changes.Started)
	add("restarted", changes.Restarted)
	add("stopped", changes.Stopped)
	if parts == nil {
		return "no server had to start or stop"
	}
	return strings.Join(parts, "; ")
}
