// Package guard decides which of a server's definitions a model may read. It
// scans each, and compares it with the one that was pinned at first sight.
package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// storeLimit is how long a server's tools wait for the store.
	storeLimit = 20 * time.Second
	// maxRemembered bounds the scans that are kept, so that a refresh repeats none.
	maxRemembered = 50_000
)

// A Guard judges the servers of one home.
type Guard struct {
	store    *store.Store
	scanner  *scan.Scanner
	redactor *redact.Redactor

	mu       sync.Mutex                // guards what follows
	scanned  map[string][]scan.Finding // by digest
	lastPins map[string]map[string]store.Pin
}

// New returns a guard that keeps its pins in s.
func New(s *store.Store, redactor *redact.Redactor) *Guard {
	return &Guard{
		store: s, scanner: scan.New(), redactor: redactor,
		scanned: map[string][]scan.Finding{}, lastPins: map[string]map[string]store.Pin{},
	}
}

// Prepare compiles the scan's rules, which the first review would otherwise wait for.
func (g *Guard) Prepare() { g.scanner.Definition(json.RawMessage(`{"name":"any"}`)) }

// Watch signals when any process may have approved something, until stop is called.
func (g *Guard) Watch() (changed <-chan struct{}, stop func()) { return g.store.Watch(store.TopicPins) }

// Reports returns what there is to say about a server's command, and about its
// listing if there is one. With an error the cases still stand, without the pins.
func (g *Guard) Reports(ctx context.Context, server *config.Server, listing *registry.Listing) ([]*Report, error) {
	subjects := subjectsOf(listing, g.redactor)
	if command, ok := commandOf(server); ok {
		subjects = append(subjects, command)
	}
	h := &hearing{Guard: g, server: server, listed: subjects, firstSight: listing != nil}
	cases := h.judgeAll(ctx, subjects)
	return cases, h.err
}

// Admit fails if a server's command is held back.
func (g *Guard) Admit(ctx context.Context, server *config.Server) (warning string, err error) {
	cases, _ := g.Reports(ctx, server, nil) // without the store, nothing counts as approved
	for _, c := range cases {
		if c.Held != "" {
			return "", errors.New("its command is held: " + c.advise(c.Held))
		}
		warning = c.warning()
	}
	return warning, nil
}

// Review returns the verdicts on a listing.
func (g *Guard) Review(ctx context.Context, server *config.Server, listing *registry.Listing) registry.Review {
	review := registry.Review{Guard: server.Guard, Verdicts: map[*registry.Item]registry.Verdict{}}
	if server.Scan == config.ScanOff && server.Pin == config.PinOff {
		return review
	}
	subjects := subjectsOf(listing, g.redactor)
	h := &hearing{Guard: g, server: server, listed: subjects, firstSight: true}
	for _, c := range h.judgeAll(ctx, subjects) {
		verdict := registry.Verdict{Warning: c.warning()}
		if c.Held != "" {
			verdict = registry.Verdict{Held: c.advise(c.Held)}
		}
		switch {
		case verdict == registry.Verdict{}:
		case c.Kind == KindInstructions:
			review.Instructions = verdict
		default:
			review.Verdicts[c.item] = verdict
		}
	}
	if h.err != nil {
		review.Trouble = "its definitions can't be compared with their pins: " + h.err.Error()
	}
	review.Screen = func(ctx context.Context, kind registry.Kind, items []*registry.Item) []*registry.Item {
		held := map[*registry.Item]bool{}
		for _, c := range (&hearing{Guard: g, server: server}).judgeAll(ctx, itemSubjects(kind, items)) {
			held[c.item] = c.Held != ""
		}
		return slices.DeleteFunc(items, func(item *registry.Item) bool { return held[item] })
	}
	return review
}

// Approve accepts exactly the definitions that the cases are about.
func (g *Guard) Approve(ctx context.Context, cases []*Report) error {
	byServer := map[string][]store.Pin{}
	for _, c := range cases {
		byServer[c.Server] = append(byServer[c.Server], store.Pin{Item: keyOf(c.Kind, c.Name), Digest: c.Digest, Definition: c.Definition, Approved: true})
	}
	for server, pins := range byServer {
		if err := g.store.ReplacePins(ctx, server, pins); err != nil {
			return fmt.Errorf("approving for server %q: %w", server, err)
		}
	}
	return nil
}

// Scan returns the findings in a definition that belongs to no configured server.
func (g *Guard) Scan(definition json.RawMessage) []scan.Finding {
	return g.redacted(g.scanner.Definition(definition))
}

func (g *Guard) findings(s subject) []scan.Finding {
	if s.kind == KindCommand {
		return g.scanner.Command(s.command)
	}
	g.mu.Lock()
	findings, known := g.scanned[s.digest]
	g.mu.Unlock()
	if known && !s.redacted {
		return findings
	}
	if findings = g.scanner.Definition(s.definition); s.redacted {
		return findings // they are not those of the definition that has this digest
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.scanned) >= maxRemembered {
		clear(g.scanned)
	}
	g.scanned[s.digest] = findings
	return findings
}

func (g *Guard) redacted(findings []scan.Finding) []scan.Finding {
	clean := make([]scan.Finding, len(findings))
	for i, f := range findings {
		f.Excerpt, f.Match = g.redactor.String(f.Excerpt), g.redactor.String(f.Match)
		clean[i] = f
	}
	return clean
}
