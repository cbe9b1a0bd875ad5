package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/redact"
)

func (c *cli) activityShowCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "show ID",
		Short: "Show one call, with what its server wrote on stderr at the time",
		Args:  exactArgs("ID"),
		RunE:  runE(func(_ context.Context, args []string) error { return c.showCall(args[0]) }),
	})
}

func (c *cli) showCall(id string) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	_, _ = c.loadConfig() // It only provides the secrets to redact. A broken config must not hide the log.
	call, err := activity.Find(home, strings.ToLower(strings.TrimSpace(id)))
	if errors.Is(err, activity.ErrNotFound) {
		return unknownErrorf("no call %q is on record in %s; talaria activity shows the ids", id, home.Dir)
	} else if err != nil {
		return err
	}
	// A secret may have been added to the config after the call.
	call.Reason = c.redactor.String(call.Reason)
	for i := range call.Log {
		call.Log[i].Text = c.redactor.String(call.Log[i].Text)
	}
	if c.json {
		return c.printJSON(call)
	}
	c.printf("Call %s", call.ID)
	c.printField("outcome", string(call.Outcome))
	c.printField("reason", call.Reason)
	c.printField("target", call.Target()+" ("+call.Method+")")
	c.printField("offered", call.OfferedName)
	c.printField("caller", call.CallerText())
	c.printField("client", call.Client)
	c.printField("script", call.ScriptID)
	c.printField("project", call.Project)
	c.printField("approved", call.Approval())
	c.printField("result", call.GuardActions())
	c.printField("began", call.Began().Local().Format(time.DateTime+".000"))
	c.printField("took", fmt.Sprintf("%.1f ms", call.Milliseconds))
	c.printField("size", fmt.Sprintf("%d B in, %d B out", call.ArgumentBytes, call.ResultBytes))
	c.printField("arguments", redact.PrintableJSON(call.Arguments))
	if len(call.Log) == 0 && call.Server != "" {
		c.printf("\nNothing was logged about %s around this call.", call.Server)
	} else if len(call.Log) > 0 {
		c.printf("\nThe log of %s around this call:", call.Server)
	}
	for _, line := range call.Log {
		if err := c.printLog(line); err != nil {
			return err
		}
	}
	return nil
}
