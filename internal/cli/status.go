package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/control"
)

// A statusReport is the result of talaria status, and its JSON.
type statusReport struct {
	Home       string           `json:"home"`
	Instances  []instanceReport `json:"instances"`
	Duplicates []duplicate      `json:"duplicates"`
}

// An instanceReport describes one running Talaria.
type instanceReport struct {
	PID   int    `json:"pid"`
	Error string `json:"error,omitempty"` // why the instance gave no status
	*control.Status
}

// A duplicate is one server that several instances run.
type duplicate struct {
	Server string `json:"server"`
	PIDs   []int  `json:"pids"` // of the instances
}

// errorText returns an error's message, or "" for nil.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (c *cli) statusCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "status",
		Short: "Show each running Talaria on this home, and the state of its servers",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.status(ctx) }),
	})
}

func (c *cli) status(ctx context.Context) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	replies, err := control.GetStatus.CallAll(ctx, home, struct{}{}, control.QueryTimeout)
	if err != nil {
		return err
	}
	report := statusReport{Home: home.Dir, Instances: []instanceReport{}}
	for _, reply := range replies {
		if reply.Out != nil {
			toUTC(&reply.Out.Started, &reply.Out.Loaded)
			for i := range reply.Out.Servers {
				s := &reply.Out.Servers[i]
				toUTC(&s.Since, &s.RetryAt, &s.LastErrorAt, &s.Breaker.OpenUntil)
				for j := range s.Connections {
					connection := &s.Connections[j]
					toUTC(&connection.Since, &connection.RetryAt, &connection.LastErrorAt, &connection.Breaker.OpenUntil)
				}
			}
		}
		report.Instances = append(report.Instances, instanceReport{reply.PID, errorText(reply.Err), reply.Out})
	}
	report.Duplicates = takeDuplicates(report.Instances)
	if c.json {
		return c.printJSON(report)
	}
	if len(replies) == 0 {
		c.eprintf("No Talaria is serving on %s. Your MCP client starts one, and so does: talaria serve", home.Dir)
	}
	for i, instance := range report.Instances {
		if i > 0 {
			c.printf("")
		}
		c.printInstance(instance)
	}
	c.printDuplicates(report)
	return nil
}

// takeDuplicates returns the servers that several instances run with the same settings. It
// also clears the fingerprints that it compares, because a digest of settings with a weak
// password should not end up in a bug report.
func takeDuplicates(instances []instanceReport) []duplicate {
	all := []duplicate{}
	indexes := map[string]int{} // into all, by fingerprint
	for _, instance := range instances {
		if instance.Status == nil {
			continue
		}
		counted := map[string]bool{"": true} // A server that is off has no fingerprint.
		for i, s := range instance.Servers {
			instance.Servers[i].Fingerprint = ""
			isUnstarted := instance.Shared && len(s.Connections) == 0
			if counted[s.Fingerprint] || instance.Draining || isUnstarted {
				continue
			}
			if _, known := indexes[s.Fingerprint]; !known {
				indexes[s.Fingerprint] = len(all)
				all = append(all, duplicate{Server: s.Name})
			}
			d := &all[indexes[s.Fingerprint]]
			d.PIDs = append(d.PIDs, instance.PID)
			counted[s.Fingerprint] = true
		}
	}
	return slices.DeleteFunc(all, func(d duplicate) bool { return len(d.PIDs) < 2 })
}
