// Package guard decides which of a server's definitions a model may read. It scans each definition
// for hostile text, and compares it with its pin: the definition that was stored when the server
// was first seen, or when a person last approved it. Depending on the server's scan and pin
// settings, a definition that fails either check is held back or only warned about.
//
// The hub calls [Guard.Admit] before it starts a server, and [Guard.Review] on each listing. The
// command line and the console show [Guard.Reports] to a person, and pass those that the person
// accepts to [Guard.Approve].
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
	// storeTimeout limits how long one evaluation waits for the store.
	storeTimeout = 20 * time.Second
	// maxCachedScans limits the cache of scan results, which saves scanning unchanged definitions
	// again when a listing is refreshed.
	maxCachedScans = 50_000
)

// A Guard checks the servers of one home. It is safe for concurrent use. The pins are in the store,
// so they are shared with every process that uses it.
type Guard struct {
	store    *store.Store
	scanner  *scan.Scanner
	redactor *redact.Redactor

	mu        sync.Mutex                // guards the fields below
	scanCache map[string][]scan.Finding // by the definition's digest
	// lastPins holds the pins that were last read, by server ID and then by [pinKey]. They are
	// used while the store can't be read.
	lastPins map[string]map[string]store.Pin
}

// New returns a guard that keeps its pins in s.
func New(s *store.Store, redactor *redact.Redactor) *Guard {
	return &Guard{
		store: s, scanner: scan.New(), redactor: redactor,
		scanCache: map[string][]scan.Finding{}, lastPins: map[string]map[string]store.Pin{},
	}
}

// Scanner returns the guard's scanner, so that its rules are compiled only once in a process.
func (g *Guard) Scanner() *scan.Scanner { return g.scanner }

// Prepare compiles the scan's rules, which the first review would otherwise wait for.
func (g *Guard) Prepare() { g.scanner.Definition(json.RawMessage(`{"name":"any"}`)) }

// Watch returns a channel that receives when any process may have changed a pin, until stop is
// called.
func (g *Guard) Watch() (changed <-chan struct{}, stop func()) { return g.store.Watch(store.TopicPins) }

// Reports returns a report on each definition that has findings or differs from its pin. It checks
// the server's command, and its listing unless that is nil. If the store fails, it returns the
// error together with the reports that it could still make.
func (g *Guard) Reports(ctx context.Context, server *config.Server, listing *registry.Listing) ([]*Report, error) {
	subjects := subjectsOf(listing, g.redactor)
	if command, ok := commandOf(server); ok {
		subjects = append(subjects, command)
	}
	e := &evaluation{Guard: g, server: server, ownTools: toolNames(listing), listed: subjects, complete: listing != nil}
	reports := e.evaluateAll(ctx, subjects)
	return reports, e.err
}

// Admit checks a server's command before it is run. It returns an error if the command is held, and
// otherwise a warning about its findings, if it has any.
func (g *Guard) Admit(ctx context.Context, server *config.Server) (warning string, err error) {
	// The store's error can be ignored: an approval that was never read releases nothing.
	reports, _ := g.Reports(ctx, server, nil)
	for _, report := range reports {
		if report.Held != "" {
			return "", errors.New("its command is held: " + report.withAdvice(report.Held))
		}
		warning = report.warning()
	}
	return warning, nil
}

// Review returns the verdicts on a server's listing, which the registry enforces. The first listing
// of a server becomes its pins.
func (g *Guard) Review(ctx context.Context, server *config.Server, listing *registry.Listing) registry.Review {
	review := registry.Review{Guard: server.Guard, Verdicts: map[*registry.Item]registry.Verdict{}}
	if server.Scan == config.ScanOff && server.Pin == config.PinOff {
		return review
	}
	subjects := subjectsOf(listing, g.redactor)
	e := &evaluation{Guard: g, server: server, ownTools: toolNames(listing), listed: subjects, complete: true}
	for _, report := range e.evaluateAll(ctx, subjects) {
		verdict := registry.Verdict{Warning: report.warning()}
		if report.Held != "" {
			verdict = registry.Verdict{Held: report.withAdvice(report.Held)}
		}
		switch {
		case verdict == registry.Verdict{}:
			// The definition was approved.
		case report.Kind == KindInstructions:
			review.Instructions = verdict
		default:
			review.Verdicts[report.item] = verdict
		}
	}
	if e.err != nil {
		review.Problem = "its definitions can't be compared with their pins: " + e.err.Error()
	}
	review.Screen = func(ctx context.Context, kind registry.Kind, items []*registry.Item) []*registry.Item {
		held := map[*registry.Item]bool{}
		partial := &evaluation{Guard: g, server: server, ownTools: toolNames(listing)}
		for _, report := range partial.evaluateAll(ctx, itemSubjects(kind, items)) {
			held[report.item] = report.Held != ""
		}
		return slices.DeleteFunc(items, func(item *registry.Item) bool { return held[item] })
	}
	return review
}

// Approve pins the definitions in the reports, and marks them as approved. An approval covers only
// that exact definition, so a later change is checked again.
func (g *Guard) Approve(ctx context.Context, reports []*Report) error {
	byServer := map[string][]store.Pin{}
	for _, report := range reports {
		pin := store.Pin{
			Item: pinKey(report.Kind, report.Name), Kind: report.Kind, Name: report.Name,
			Digest: report.Digest, Definition: report.Definition, Approved: true,
		}
		byServer[report.ServerID()] = append(byServer[report.ServerID()], pin)
	}
	for server, pins := range byServer {
		if err := g.store.ReplacePins(ctx, server, pins); err != nil {
			return fmt.Errorf("approving for server %q: %w", server, err)
		}
	}
	return nil
}

// Scan returns the findings in one definition, with secrets redacted. It does not use the store, so
// the definition need not belong to a configured server. ownTools holds the names of its server's
// tools.
func (g *Guard) Scan(definition json.RawMessage, ownTools map[string]bool) []scan.Finding {
	return g.redactFindings(g.scanner.DefinitionAmong(definition, ownTools))
}

// findings scans a subject of a server that has the named tools. The findings are not redacted.
func (g *Guard) findings(s subject, ownTools map[string]bool) []scan.Finding {
	if s.kind == KindCommand {
		return g.scanner.Command(s.command)
	}
	findings := g.cachedFindings(s)
	if scan.HasHigh(findings) {
		// This result depends on the rest of the listing, so it is not cached.
		return g.scanner.DefinitionAmong(s.definition, ownTools)
	}
	return findings
}

// cachedFindings scans a definition by itself, or returns the cached result.
func (g *Guard) cachedFindings(s subject) []scan.Finding {
	g.mu.Lock()
	findings, known := g.scanCache[s.digest]
	g.mu.Unlock()
	if known && !s.redacted {
		return findings
	}
	findings = g.scanner.Definition(s.definition)
	if s.redacted {
		return findings // The digest is that of a different text, so it can't be their key.
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.scanCache) >= maxCachedScans {
		clear(g.scanCache)
	}
	g.scanCache[s.digest] = findings
	return findings
}

// redactFindings returns a copy of findings without secrets in the quoted text.
func (g *Guard) redactFindings(findings []scan.Finding) []scan.Finding {
	clean := make([]scan.Finding, len(findings))
	for i, f := range findings {
		f.Excerpt, f.Match = g.redactor.String(f.Excerpt), g.redactor.String(f.Match)
		clean[i] = f
	}
	return clean
}
