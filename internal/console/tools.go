package console

import (
	"errors"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/setup"
)

const toolsPerPage = 50

// A toolsPage is the data of the "tools" template.
type toolsPage struct {
	Query, Server, Show     string // the filters that were chosen
	Rows                    []toolRow
	Pager                   pager
	Toolsets                []*toolset
	Offered, Hidden, Tokens int
	ReadOnly                error // why the config can't be edited, or nil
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
		serverMatches := page.Server == "" || page.Server == t.Owner()
		showMatches := page.Show == "" || (page.Show == "hidden") == (t.Hidden != "")
		return serverMatches && showMatches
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
