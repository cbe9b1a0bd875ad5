package guard

import (
	"context"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A Comparison is what a new version of a server would change.
type Comparison struct {
	// Definitions are the new version's definitions that are added or changed, or that have findings.
	Definitions []*Report `json:"definitions"`
	Removed     []Removal `json:"removed"`
}

// A Removal names a definition that only the old version has.
type Removal struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Compare compares the listing of a server's new version with the old one, which may be nil, and stores
// nothing. A definition that differs from its pin is compared with that instead, so that a change which
// the old version made unapproved is shown too.
func (g *Guard) Compare(ctx context.Context, server *config.Server, old, next *registry.Listing) (Comparison, error) {
	type itemName struct{ kind, name string }
	oldSubjects, subjects := subjectsOf(old, g.redactor), subjectsOf(next, g.redactor)
	unmatched := map[itemName]subject{}
	for _, s := range oldSubjects {
		unmatched[itemName{s.kind, s.name}] = s
	}
	e := &evaluation{Guard: g, server: server, ownTools: toolNames(next)}
	reports := map[itemName]*Report{}
	for _, report := range e.evaluateAll(ctx, subjects) {
		reports[itemName{report.Kind, report.Name}] = report
	}

	// Without an old listing, the pins have shown the changes. Without those too, everything counts as added.
	isCompared := old != nil || server.Pin == config.PinOff
	c := Comparison{Definitions: []*Report{}, Removed: []Removal{}}
	for _, s := range subjects {
		key := itemName{s.kind, s.name}
		before, existed := unmatched[key]
		delete(unmatched, key)
		report := reports[key]
		if isCompared && s.pinnable && before.digest != s.digest && (report == nil || report.Change == "") {
			if report == nil {
				report = e.newReport(s, nil)
			}
			report.Change, report.Diff = Added, diff(nil, report.Definition)
			if existed {
				report.Change, report.Diff = Changed, diff(g.redactor.JSON(before.definition), report.Definition)
			}
		}
		if report != nil {
			c.Definitions = append(c.Definitions, report)
		}
	}
	for _, s := range oldSubjects {
		if _, isRemoved := unmatched[itemName{s.kind, s.name}]; isRemoved && s.pinnable {
			c.Removed = append(c.Removed, Removal{s.kind, g.redactor.String(s.name)})
		}
	}
	return c, e.err
}

// Accept pins the added and changed definitions of a comparison, and updates their reports. It approves no
// finding: a definition that has one and is held stays held.
func (g *Guard) Accept(ctx context.Context, server *config.Server, c Comparison) error {
	var accepted []*Report
	var pins []store.Pin
	for _, r := range c.Definitions {
		if r.Change != "" && !r.Approved && (len(r.Findings) == 0 || r.Held == "") {
			accepted = append(accepted, r)
			pins = append(pins, store.Pin{Item: pinKey(r.Kind, r.Name), Digest: r.Digest, Definition: r.Definition})
		}
	}
	if pins == nil || server.Pin == config.PinOff {
		return nil
	}
	if err := g.store.ReplacePins(ctx, server.ID(), pins); err != nil {
		return fmt.Errorf("pinning for server %q: %w", server.Name, err)
	}
	for _, r := range accepted {
		r.Held = ""
	}
	return nil
}
