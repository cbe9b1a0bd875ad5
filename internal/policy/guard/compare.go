package guard

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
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
	oldSubjects, subjects := subjectsOf(old, g.redactor), subjectsOf(next, g.redactor)
	unmatched := map[Removal]subject{}
	for _, s := range oldSubjects {
		unmatched[Removal{s.kind, s.name}] = s
	}
	e := &evaluation{Guard: g, server: server, ownTools: toolNames(next)}
	reports := map[Removal]*Report{}
	for _, report := range e.evaluateAll(ctx, subjects) {
		reports[Removal{report.Kind, report.Name}] = report
	}

	c := Comparison{Definitions: []*Report{}, Removed: []Removal{}}
	for _, s := range subjects {
		key := Removal{s.kind, s.name}
		before, existed := unmatched[key]
		delete(unmatched, key)
		report := reports[key]
		if old != nil && s.pinnable && before.digest != s.digest && (report == nil || report.Change == "") {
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
		if _, isRemoved := unmatched[Removal{s.kind, s.name}]; isRemoved && s.pinnable {
			c.Removed = append(c.Removed, Removal{s.kind, g.redactor.String(s.name)})
		}
	}
	return c, e.err
}

// Acceptable returns the definitions that a yes to the update approves: the added and changed ones without
// findings. One with a finding needs an approval of its own.
func (c Comparison) Acceptable() (reports []*Report) {
	for _, report := range c.Definitions {
		if report.Change != "" && len(report.Findings) == 0 {
			reports = append(reports, report)
		}
	}
	return reports
}
