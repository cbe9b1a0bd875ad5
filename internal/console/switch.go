package console

import (
	"errors"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// switchTool turns a tool on or off in its server's filter.
func (c *Console) switchTool(req adminRequest) (string, error) {
	t := c.currentInventory().find(req.FormValue("id"))
	if t == nil {
		return "", errNoTool
	}
	listing := c.Hub.Listing(t.Server)
	if !t.Switchable || listing == nil {
		return "", errors.New("no filter decides whether that tool is offered")
	}
	name := t.Item.Name
	if t.Wrapper {
		// A wrapper tool is controlled by the server's switch for prompts or for resources.
		name = registry.SwitchOf(name)
	}
	return c.setSwitch(req, t.Server+":"+name, func(e *setup.Editor, on bool) (setup.Outcome, error) {
		choice := setup.Choice{Server: t.Server, Tools: map[string]bool{name: on}}
		if t.Wrapper {
			choice.Tools, choice.Switches = nil, choice.Tools
		}
		outcome, err := e.Choose(choice, listing)
		outcome.Notes = append(outcome.Notes, setup.HeldNotes(choice, listing)...)
		return outcome, err
	})
}

// switchServer turns a whole server on or off.
func (c *Console) switchServer(req adminRequest) (string, error) {
	server, err := c.serverOf(req)
	if err != nil {
		return "", err
	}
	return c.setSwitch(req, server.Name, func(e *setup.Editor, on bool) (setup.Outcome, error) {
		if on {
			return e.EnableToolset(server.Name)
		}
		return e.DisableToolset(server.Name)
	})
}

// setSwitch turns the named server or tool on or off, as the form says. It edits the config file by
// calling change, reloads the config, and returns the message for the admin. It changes nothing
// if names would pass to other tools and the admin has not agreed to that.
func (c *Console) setSwitch(req adminRequest, name string, change func(e *setup.Editor, on bool) (setup.Outcome, error)) (string, error) {
	to := req.FormValue("to")
	if to != "on" && to != "off" {
		return "", fmt.Errorf("a switch goes on or off, not %.20q", to)
	}
	var outcome setup.Outcome
	err := setup.Edit(req.Context(), c.Hub.Config(), func(e *setup.Editor) (err error) {
		outcome, err = change(e, to == "on")
		if err != nil {
			return err
		}
		return c.checkHandovers(req, e, fmt.Sprintf("Turn %.200s %s", name, to))
	})
	if err != nil {
		return "", fmt.Errorf("nothing changed: %w", err)
	}
	if err := c.Reload(req.Context()); err != nil {
		return "", fmt.Errorf("the file was changed, but is not in force: %w", err)
	}
	done := fmt.Sprintf("Turned %.200s %s.", name, to)
	if c.Hub.Config().Database.Shared() {
		outcome.Notes = append(outcome.Notes, "only this replica's config file was changed, so give the others the same")
	}
	if outcome.Notes != nil {
		done += " Note: " + strings.Join(outcome.Notes, "; ") + "."
	}
	return done, nil
}
