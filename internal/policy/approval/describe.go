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
// characters escaped, and then its concern if it has one.
func Describe(r *store.Request) string {
	text := fmt.Sprintf("%s\n%s", redact.OneLine(r.Server+":"+r.Tool, 0), redact.PrintableJSON(wire.Indent(r.Arguments)))
	if r.Concern != "" {
		text += "\nWhy it waits: " + redact.OneLine(r.Concern, 0)
	}
	return text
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

// Answer records the decision of ctx's actor on a request. It returns the decision that took effect, and a
// note for that person if "always" covers less than they may expect. Its error is that of [store.Store.Decide].
func Answer(ctx context.Context, s *store.Store, id string, decision store.Decision) (taken store.Decision, note string, err error) {
	if err := s.Decide(ctx, id, decision); err != nil || decision != store.Always {
		return decision, "", err
	}
	granted, others, err := s.EffectOfAlways(ctx, id)
	switch isKnown := err == nil; {
	case !isKnown: // The decision stands, and only the note is lost.
	case !granted:
		return store.Once, `"Always" does not cover a call that waits because of a rule or the flow guard.`, nil
	case others == 1:
		note = "Another call of this tool was already waiting, and still needs its own answer."
	case others > 1:
		note = fmt.Sprintf("%d other calls of this tool were already waiting, and still need their own answers.", others)
	}
	return decision, note, nil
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
