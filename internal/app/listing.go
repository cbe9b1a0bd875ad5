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

// ReviewListings gives each source's listing the guard's verdicts as they are now. As
// when a server lists, one that has no pins yet gets them.
func ReviewListings(ctx context.Context, cfg *config.Config, sources ...registry.Source) {
	pins := OpenStore(cfg)
	defer pins.Close()
	judge := guard.New(pins, redact.New(cfg.Secrets))
	for _, src := range sources {
		if src.Listing != nil {
			src.Listing.Review = judge.Review(ctx, src.Config, src.Listing)
		}
	}
}

// ReviewedCachedSnapshot is [CachedSnapshot] with the tools that the guard holds hidden, which takes a scan.
func ReviewedCachedSnapshot(ctx context.Context, cfg *config.Config) *registry.Snapshot {
	var sources []registry.Source
	for _, server := range cfg.Servers {
		if server.Off == nil {
			sources = append(sources, registry.Source{Config: server, Listing: CachedListing(cfg, server)})
		}
	}
	ReviewListings(ctx, cfg, sources...)
	return registry.Build(sources, nil, registry.DefaultMaxName)
}
