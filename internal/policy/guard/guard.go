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
	// storeTimeout is how long a server's tools wait for the store.
	storeTimeout = 20 * time.Second
	// maxCachedScans bounds the scans that are kept, so that a refresh repeats none.
	maxCachedScans = 50_000
)

// A Guard judges the servers of one home.
type Guard struct {
	store    *store.Store
	scanner  *scan.Scanner
	redactor *redact.Redactor

	mu        sync.Mutex                // guards what follows
	scanCache map[string][]scan.Finding // by digest
	lastPins  map[string]map[string]store.Pin
}

// New returns a guard that keeps its pins in s.
func New(s *store.Store, redactor *redact.Redactor) *Guard {
	return &Guard{
		store: s, scanner: scan.New(), redactor: redactor,
		scanCache: map[string][]scan.Finding{}, lastPins: map[string]map[string]store.Pin{},
	}
}

// Prepare compiles the scan's rules, which the first review would otherwise wait for.
func (g *Guard) Prepare() { g.scanner.Definition(json.RawMessage(`{"name":"any"}`)) }

// Watch signals when any process may have approved something, until stop is called.
func (g *Guard) Watch() (changed <-chan struct{}, stop func()) { return g.store.Watch(store.TopicPins) }

// Reports returns what there is to say about a server's command, and about its
// listing if there is one. With an error the reports still stand, without the pins.
func (g *Guard) Reports(ctx context.Context, server *config.Server, listing *registry.Listing) ([]*Report, error) {
	subjects := subjectsOf(listing, g.redactor)
	if command, ok := commandOf(server); ok {
		subjects = append(subjects, command)
	}
	e := &evaluation{Guard: g, server: server, listed: subjects, complete: listing != nil}
	reports := e.evaluateAll(ctx, subjects)
	return reports, e.err
}

// Admit fails if a server's command is held back.
func (g *Guard) Admit(ctx context.Context, server *config.Server) (warning string, err error) {
	reports, _ := g.Reports(ctx, server, nil) // without the store, nothing counts as approved
	for _, report := range reports {
		if report.Held != "" {
			return "", errors.New("its command is held: " + report.withAdvice(report.Held))
		}
		warning = report.warning()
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
	e := &evaluation{Guard: g, server: server, listed: subjects, complete: true}
	for _, report := range e.evaluateAll(ctx, subjects) {
		verdict := registry.Verdict{Warning: report.warning()}
		if report.Held != "" {
			verdict = registry.Verdict{Held: report.withAdvice(report.Held)}
		}
		switch {
		case verdict == registry.Verdict{}:
		case report.Kind == KindInstructions:
			review.Instructions = verdict
		default:
			review.Verdicts[report.item] = verdict
		}
	}
	if e.err != nil {
		review.Trouble = "its definitions can't be compared with their pins: " + e.err.Error()
	}
	review.Screen = func(ctx context.Context, kind registry.Kind, items []*registry.Item) []*registry.Item {
		held := map[*registry.Item]bool{}
		for _, report := range (&evaluation{Guard: g, server: server}).evaluateAll(ctx, itemSubjects(kind, items)) {
			held[report.item] = report.Held != ""
		}
		return slices.DeleteFunc(items, func(item *registry.Item) bool { return held[item] })
	}
	return review
}

// Approve accepts exactly the definitions that the reports are about.
func (g *Guard) Approve(ctx context.Context, reports []*Report) error {
	byServer := map[string][]store.Pin{}
	for _, report := range reports {
		byServer[report.Server] = append(byServer[report.Server], store.Pin{Item: pinKey(report.Kind, report.Name), Digest: report.Digest, Definition: report.Definition, Approved: true})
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
	return g.redactFindings(g.scanner.Definition(definition))
}

func (g *Guard) findings(s subject) []scan.Finding {
	if s.kind == KindCommand {
		return g.scanner.Command(s.command)
	}
	g.mu.Lock()
	findings, known := g.scanCache[s.digest]
	g.mu.Unlock()
	if known && !s.redacted {
		return findings
	}
	if findings = g.scanner.Definition(s.definition); s.redacted {
		return findings // they are not those of the definition that has this digest
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.scanCache) >= maxCachedScans {
		clear(g.scanCache)
	}
	g.scanCache[s.digest] = findings
	return findings
}

func (g *Guard) redactFindings(findings []scan.Finding) []scan.Finding {
	clean := make([]scan.Finding, len(findings))
	for i, f := range findings {
		f.Excerpt, f.Match = g.redactor.String(f.Excerpt), g.redactor.String(f.Match)
		clean[i] = f
	}
	return clean
}
