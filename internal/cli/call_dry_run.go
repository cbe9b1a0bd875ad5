package cli

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A dryRunReport is the JSON of call --dry-run.
type dryRunReport struct {
	Server    string          `json:"server,omitempty"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Verdict   hub.Verdict     `json:"verdict"`
	Reasons   []string        `json:"reasons"`
}

// dryRun prints the arguments that the server would get, and whether the call would run. It fails if the
// call would be denied.
func (c *cli) dryRun(ctx context.Context, a *app.App, call *registry.Call) error {
	verdict, reasons, err := a.Hub.DryRun(ctx, call)
	if err != nil {
		return err
	}
	report := dryRunReport{call.Entry.Server, call.Entry.Item.Name, call.ShownArguments(a.Redactor), verdict, append([]string{}, reasons...)}
	if c.json {
		err = c.printJSON(report)
	} else {
		c.printf("%s would get:\n%s", redact.OneLine(call.Entry.Target(), 0), indent(redact.PrintableJSON(wire.Indent(report.Arguments)), "  "))
		c.printf("Verdict: %s", verdict)
		for _, reason := range reasons {
			c.printf("  %s", reason)
		}
	}
	if err == nil && verdict == hub.Deny {
		return errReported
	}
	return err
}
