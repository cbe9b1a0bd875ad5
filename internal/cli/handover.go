package cli

import (
	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
)

// knownListings finds a server's listing in fetched, which is keyed by name, or else in the cache.
func knownListings(cfg *config.Config, fetched map[string]*registry.Listing) setup.ListingFunc {
	return func(server *config.Server) (*registry.Listing, bool) {
		if listing := fetched[server.Name]; listing != nil {
			return listing, true
		}
		return app.CachedListing(cfg, server), true
	}
}

// previewHandovers returns the names that would pass to other tools if the choices were saved.
func previewHandovers(cfg *config.Config, choices []setup.Choice, listings map[string]*registry.Listing) ([]registry.Handover, error) {
	e, err := setup.Preview(cfg)
	if err != nil {
		return nil, err
	}
	for _, choice := range choices {
		// A choice that fails is reported when it is saved, and the others are saved without it.
		_, _ = e.Choose(choice, listings[choice.Server])
	}
	return e.Handovers(knownListings(cfg, listings))
}

// warnOfHandovers prints a warning for each name that now leads to another tool.
func (c *cli) warnOfHandovers(handovers []registry.Handover) {
	for _, h := range handovers {
		c.eprintf("warning: %s", redact.OneLine(h.String(), 0))
	}
	if len(handovers) > 0 {
		c.eprintf("A client that calls such a name reaches the other tool. Disable that tool too, or give each server a tool_name of its own.")
	}
}
