package app

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// CachedListing returns what a server listed when it last ran with these settings,
// or nil. The server may be off by now.
func CachedListing(cfg *config.Config, server *config.Server) *registry.Listing {
	return upstream.Cached(cacheDir(cfg.Home), server)
}

// ReviewListings sets the Review of each source's listing to the guard's current verdicts. A
// server that has no pins yet gets them, just as when it lists.
func ReviewListings(ctx context.Context, cfg *config.Config, sources ...registry.Source) {
	s := OpenStore(cfg)
	defer s.Close()
	g := guard.New(s, redact.New(cfg.Secrets))
	for _, src := range sources {
		if src.Listing != nil {
			src.Listing.Review = g.Review(ctx, src.Config, src.Listing)
		}
	}
}

// CachedSources returns the servers that are on, each with its cached listing.
func CachedSources(cfg *config.Config) []registry.Source {
	var sources []registry.Source
	for _, server := range cfg.Servers {
		if server.Off == nil {
			sources = append(sources, registry.Source{Config: server, Listing: CachedListing(cfg, server)})
		}
	}
	return sources
}

// CachedSnapshot builds the registry from the servers' cached listings, without starting any
// server. Its entries can't be called.
func CachedSnapshot(cfg *config.Config) *registry.Snapshot {
	return registry.Build(CachedSources(cfg), nil, registry.DefaultMaxName)
}

// ReviewedCachedSnapshot returns the registry as the servers last listed it, with the tools that the
// guard holds hidden. It starts no server.
func ReviewedCachedSnapshot(ctx context.Context, cfg *config.Config) *registry.Snapshot {
	sources := CachedSources(cfg)
	ReviewListings(ctx, cfg, sources...)
	return registry.Build(sources, nil, registry.DefaultMaxName)
}
