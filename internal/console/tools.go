package console

import (
	"errors"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

const toolsPerPage = 50

type toolsView struct {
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

func (c *Console) toolsPage(v visit) {
	all := c.takeInventory()
	view := toolsView{
		Query: strings.TrimSpace(v.FormValue("q")), Server: v.FormValue("server"), Show: v.FormValue("show"),
		Toolsets: all.toolsets, Offered: all.offered, Hidden: len(all.tools) - all.offered, Tokens: all.tokens,
		ReadOnly: setup.CheckEditable(c.Hub.Config()),
	}
	hits := all.search(view.Query, func(t *tool) bool {
		return (view.Server == "" || view.Server == t.Owner()) && (view.Show == "" || (view.Show == "hidden") == (t.Hidden != ""))
	})
	hits, view.Pager = paginate(v, hits, toolsPerPage)
	for _, t := range hits {
		view.Rows = append(view.Rows, toolRow{t, view.ReadOnly != nil})
	}
	f := c.newFrame(v, "Tools", "tools")
	f.Live, f.Page = true, view
	c.render(v.ResponseWriter, http.StatusOK, "tools", f)
}

var errNoTool = errors.New("that tool is no longer listed")

func (c *Console) switchTool(v visit) (string, error) {
	t := c.takeInventory().find(v.FormValue("id"))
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
	return c.flip(v, t.Server+":"+name, func(e *setup.Editor, on bool) (setup.Outcome, error) {
		choice := setup.Choice{Server: t.Server, Tools: map[string]bool{name: on}}
		if t.Wrapper {
			choice.Tools, choice.Switches = nil, choice.Tools
		}
		outcome, err := e.Choose(choice, listing)
		outcome.Notes = append(outcome.Notes, setup.HeldNotes(choice, listing)...)
		return outcome, err
	})
}
