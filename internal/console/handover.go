package console

import (
	"net/http"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// maxHandoversShown limits the names that a question lists. The rest are counted.
const maxHandoversShown = 100

// A handoverError stops a switch that would give names to other tools, until the admin agrees.
type handoverError struct {
	change    string // what the switch does, such as "Turn files off"
	handovers []registry.Handover
}

func (e *handoverError) Error() string { return e.handovers[0].String() }

// id identifies the handovers in a form, so that an answer applies only to those that were asked about.
func (e *handoverError) id() string {
	var parts []string
	for _, h := range e.handovers {
		parts = append(parts, h.Name, h.FromServer, h.FromTool, h.ToServer, h.ToTool)
	}
	return idOf(parts...)
}

// checkHandovers returns a [handoverError] if the editor's changes give names to other tools, unless
// the request agrees to exactly those.
func (c *Console) checkHandovers(req adminRequest, e *setup.Editor, change string) error {
	handovers, err := e.Handovers(c.knownListing)
	if err != nil || len(handovers) == 0 {
		return err
	}
	question := &handoverError{change, handovers}
	if req.PostForm.Get("handovers") == question.id() {
		return nil
	}
	return question
}

// knownListing is a [setup.ListingFunc] for the servers of the console's hub.
func (c *Console) knownListing(server *config.Server) (*registry.Listing, bool) {
	listing := c.Hub.Listing(server.Name)
	if listing == nil {
		listing = c.CachedListing(server)
	}
	return listing, c.Hub.Selects(server)
}

// A handoverPage is the data of the "handover" template.
type handoverPage struct {
	Change    string
	Handovers []registry.Handover
	More      int    // how many are left out
	ID        string // see [handoverError.id]
	Action    string // the relative URL that the switch was sent to
	Back      string // the page that the switch is on
}

// askAboutHandovers responds with a page on which the admin can repeat the request, and agree to its
// handovers.
func (c *Console) askAboutHandovers(req adminRequest, question *handoverError, back string) {
	shown := min(len(question.handovers), maxHandoversShown)
	f := c.newFrame(req, question.change, "")
	f.Page = handoverPage{
		Change: question.change, Handovers: question.handovers[:shown], More: len(question.handovers) - shown,
		ID: question.id(), Action: "." + req.URL.RequestURI(), Back: back,
	}
	c.render(req.ResponseWriter, http.StatusConflict, "handover", f)
}
