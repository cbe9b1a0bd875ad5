package console

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// A serversPage is the data of the "servers" template.
type serversPage struct {
	Status
	Cards                       []serverCard
	HasConnections              bool
	Ready, Tools, Tokens, Calls int   // totals over all servers
	ReadOnly                    error // why the config can't be edited, or nil
}

// A serverCard is one server on that page.
type serverCard struct {
	hub.ServerStatus
	ID      string
	Running bool // false if the server is off in the config
	OAuth   bool
	Tokens  int
	Tail    string // the latest lines of its stderr, unless ErrorStderr shows them
	// ErrorStderr is its stderr at the time of the last error.
	ErrorStderr string
	Plot        plot
	Login       *loginStatus
}

// Label is the state in words.
func (s serverCard) Label() string { return strings.Replace(string(s.State), "needs-", "needs ", 1) }

// Tone returns the CSS class that colours the state.
func (s serverCard) Tone() string {
	switch s.State {
	case upstream.Ready:
		return "good"
	case upstream.Down, upstream.State(config.OffInvalid):
		return "bad"
	case upstream.Starting, upstream.NeedsSignIn:
		return "warn"
	}
	return "quiet"
}

func (c *Console) serveServers(req adminRequest) {
	cfg, inv := c.Hub.Config(), c.currentInventory()
	page := serversPage{Status: c.Status(req.Context()), Tools: inv.offered, Tokens: inv.tokens, ReadOnly: setup.CheckEditable(cfg)}
	for _, s := range page.Servers {
		page.HasConnections = page.HasConnections || len(s.Connections) > 0
		settings := cfg.Server(s.Name)
		// Another client's project may have the server, or a reload may just have added it.
		if settings == nil || settings.Project != s.Project {
			continue
		}
		card := serverCard{
			ServerStatus: s, ID: idOf(s.Name), Running: settings.Off == nil, OAuth: settings.Connection.OAuth.On,
			Tokens: inv.cost(s.Name), Tail: strings.Join(c.Hub.Tail(s.Name), "\n"), Plot: newPlot(c.Trend.Of(s.Name)), Login: c.logins.status(s.Name),
		}
		// A server that is down has no newer output than that of its retries, which would come and go.
		card.ErrorStderr = strings.Join(s.Stderr, "\n")
		if card.ErrorStderr != "" && (s.State == upstream.Down || card.Tail == card.ErrorStderr) {
			card.Tail = ""
		}
		if s.State == upstream.Ready || s.State == upstream.Idle {
			page.Ready++
		}
		page.Cards = append(page.Cards, card)
		page.Calls += card.Plot.Calls
	}
	f := c.newFrame(req, "Servers", "servers")
	f.Live, f.Page = true, page
	c.render(req.ResponseWriter, http.StatusOK, "servers", f)
}

// serverOf returns the server that the request's form names.
func (c *Console) serverOf(req adminRequest) (*config.Server, error) {
	name := req.FormValue("server")
	if server := c.Hub.Config().Server(name); server != nil {
		return server, nil
	}
	return nil, fmt.Errorf("there is no server %.200q", name)
}

func (c *Console) restartServer(req adminRequest) (string, error) {
	name := req.FormValue("server")
	if !c.Hub.Restart(name) {
		return "", fmt.Errorf("this gateway does not run a server %.200q", name)
	}
	return fmt.Sprintf("Restarting %s.", name), nil
}
