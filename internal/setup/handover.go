package setup

import (
	"cmp"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A ListingFunc returns a server's last known listing, or nil if there is none. served is false for a
// server that is left out of what clients are offered, whatever its config says.
type ListingFunc func(*config.Server) (listing *registry.Listing, served bool)

// Handovers returns the offered names that the edits so far give to other tools. It compares the
// servers of the editor's project, or else those of the project that its config was loaded for.
func (e *Editor) Handovers(listingOf ListingFunc) ([]registry.Handover, error) {
	project := cmp.Or(e.project.Folder, e.base.Project)
	before, err := e.base.DraftIn(project, e.original.String(), e.dotenvFile.text)
	if err != nil {
		return nil, err
	}
	after, err := e.base.DraftIn(project, e.doc.String(), e.dotenv)
	if err != nil {
		return nil, err
	}
	return registry.Handovers(snapshotOf(before, listingOf), snapshotOf(after, listingOf)), nil
}

// snapshotOf returns the names that a gateway would offer under cfg.
func snapshotOf(cfg *config.Config, listingOf ListingFunc) *registry.Snapshot {
	var sources []registry.Source
	for _, server := range cfg.Servers {
		switch listing, served := listingOf(server); {
		case !served:
		case server.Off == nil:
			sources = append(sources, registry.Source{Config: server, Listing: listing})
		case server.Off.Kind == config.OffInvalid: // Its names stay reserved until the entry is fixed.
			sources = append(sources, registry.Source{Config: server})
		}
	}
	return registry.Build(sources, nil, 0)
}
