package approval

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Describe returns a request's tool and exact arguments for a person to read, with invisible
// characters escaped.
func Describe(r *store.Request) string {
	return fmt.Sprintf("%s\n%s", redact.OneLine(r.Server+":"+r.Tool, 0), redact.PrintableJSON(wire.Indent(r.Arguments)))
}

// Origin says in one line who made a request, with which client, and in which project.
func Origin(r *store.Request) string {
	var about []string
	if r.Client != "" {
		about = append(about, fmt.Sprintf("client %q", r.Client))
	}
	if r.Project != "" {
		about = append(about, "project "+r.Project)
	}
	origin := redact.OneLine(r.Principal, 100)
	if about != nil {
		origin += " (" + redact.OneLine(strings.Join(about, ", "), 300) + ")"
	}
	return origin
}

// OthersWaiting returns a sentence about the calls that a new grant leaves waiting, or "" if there are none.
// id is that of the request which was answered with "always".
func OthersWaiting(ctx context.Context, s *store.Store, id string) string {
	// The sentence is only a reminder, so it is left out if the store fails.
	switch n, _ := s.CountWaitingLike(ctx, id); n {
	case 0:
		return ""
	case 1:
		return "Another call of this tool was already waiting, and still needs its own answer."
	default:
		return fmt.Sprintf("%d other calls of this tool were already waiting, and still need their own answers.", n)
	}
}

// SplitGrants separates the grants that can cover a call from those for a definition that its server no
// longer has. A grant counts as live if none of the snapshots has its server's listing.
func SplitGrants(grants []store.Grant, snapshots ...*registry.Snapshot) (live, outdated []store.Grant) {
	live, outdated = []store.Grant{}, []store.Grant{}
	for _, g := range grants {
		isListed := func(s *registry.Snapshot) bool { return s.HasListed(g.Server) }
		hasDefinition := func(s *registry.Snapshot) bool { return s.HasDefinition(g.Server, g.Digest) }
		if slices.ContainsFunc(snapshots, isListed) && !slices.ContainsFunc(snapshots, hasDefinition) {
			outdated = append(outdated, g)
		} else {
			live = append(live, g)
		}
	}
	return live, outdated
}
