package console

import (
	"errors"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

const toolsPerPage = 50

type toolsPage struct {
	Query, Server, Show     string
	Rows                    []toolRow
	Pager                   pager
	Toolsets                []*toolset
	Offered, Hidden, Tokens int
	ReadOnly                error
}

type toolRow struct {
	*tool
	Locked bool // the config can't be written
}

func (c *Console) serveTools(req adminRequest) {
	inv := c.currentInventory()
	page := toolsPage{
		Query: strings.TrimSpace(req.FormValue("q")), Server: req.FormValue("server"), Show: req.FormValue("show"),
		Toolsets: inv.toolsets, Offered: inv.offered, Hidden: len(inv.tools) - inv.offered, Tokens: inv.tokens,
		ReadOnly: setup.CheckEditable(c.Hub.Config()),
	}
	hits := inv.search(page.Query, func(t *tool) bool {
		return (page.Server == "" || page.Server == t.Owner()) && (page.Show == "" || (page.Show == "hidden") == (t.Hidden != ""))
	})
	hits, page.Pager = paginate(req, hits, toolsPerPage)
	for _, t := range hits {
		page.Rows = append(page.Rows, toolRow{t, page.ReadOnly != nil})
	}
	f := c.newFrame(req, "Tools", "tools")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "tools", f)
}

var errNoTool = errors.New("that tool is no longer listed")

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
