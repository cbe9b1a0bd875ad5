package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

const toolsPerPage = 50

// A toolsPage is the data of the "tools" template.
type toolsPage struct {
	Query, Server, Show              string   // the filters that were chosen
	Servers                          []string // the choices for Server
	Rows                             []toolRow
	Pager                            pager
	Capped                           bool // whether the search has left out its worst matches
	Toolsets                         []*toolset
	Offered, Hidden                  int
	Tokens, ListTokens, SearchTokens int   // see [inventory]
	ToolSearch                       bool  // whether the gateway offers tools through tool search
	ReadOnly                         error // why the config can't be edited, or nil
}

type toolRow struct {
	*tool
	Locked bool   // the config can't be written
	Outage string // why its server can't be called now, or ""
}

// outages says, for each server that can't be called now, why not.
func (c *Console) outages() map[string]string {
	outages := map[string]string{}
	for _, s := range c.Hub.Status() {
		switch s.State {
		case upstream.Down:
			outages[s.Name] = "server down"
		case upstream.NeedsSignIn:
			outages[s.Name] = "server needs sign-in"
		case upstream.Starting:
			// A server that is being retried has not recovered yet.
			if s.LastError != "" {
				outages[s.Name] = "server reconnecting"
			}
		}
	}
	return outages
}

// serverChoices returns the names for the filter by server. They are sorted, so that they don't move
// when costs change, and include the chosen one even if it has no tools now.
func serverChoices(toolsets []*toolset, chosen string) (names []string) {
	for _, set := range toolsets {
		names = append(names, set.Name)
	}
	if chosen != "" && !slices.Contains(names, chosen) {
		names = append(names, chosen)
	}
	slices.Sort(names)
	return names
}

func (c *Console) serveTools(req adminRequest) {
	inv := c.currentInventory()
	page := toolsPage{
		Query: strings.TrimSpace(req.FormValue("q")), Server: req.FormValue("server"), Show: req.FormValue("show"),
		Toolsets: inv.toolsets, Offered: inv.offered, Hidden: len(inv.tools) - inv.offered,
		Tokens: inv.tokens, ListTokens: inv.listTokens, SearchTokens: inv.searchTokens, ToolSearch: c.View.Mode == registry.SearchTools,
		ReadOnly: setup.CheckEditable(c.Hub.Config()),
	}
	page.Servers = serverChoices(inv.toolsets, page.Server)
	hits, capped := inv.search(page.Query, func(t *tool) bool {
		return (page.Server == "" || page.Server == t.Owner()) && t.isOfKind(page.Show)
	})
	page.Capped = capped
	hits, page.Pager = paginate(req, hits, toolsPerPage)
	outages := c.outages()
	for _, t := range hits {
		page.Rows = append(page.Rows, toolRow{tool: t, Locked: page.ReadOnly != nil, Outage: outages[t.Server]})
	}
	f := c.newFrame(req, "Tools", "tools")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "tools", f)
}

var errNoTool = errors.New("that tool is no longer listed")
