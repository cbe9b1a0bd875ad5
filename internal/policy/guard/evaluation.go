package guard

import (
	"cmp"
	"context"
	"slices"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/store"
)

// An evaluation checks some subjects of one server against its current pins, which it reads at most
// once. It is used once, by one goroutine.
type evaluation struct {
	*Guard
	server   *config.Server
	ownTools map[string]bool // the names of the tools that the server lists
	// If complete is set, listed is everything that the server lists, and it becomes the
	// server's pins if the server has not been seen before.
	listed   []subject
	complete bool

	loaded bool                 // whether loadPins has run
	pins   map[string]store.Pin // by pinKey; nil if they have never been read successfully
	err    error                // the store's first error
}

// evaluateAll returns a report on each subject that has findings or differs from its pin.
func (e *evaluation) evaluateAll(ctx context.Context, subjects []subject) []*Report {
	ctx, cancel := awake.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if e.complete && e.server.Pin != config.PinOff {
		// Record the server as seen even if it lists nothing, so that its first tool
		// counts as added.
		e.loadPins(ctx)
	}
	reports := []*Report{}
	for _, s := range subjects {
		if report := e.evaluate(ctx, s); report != nil {
			reports = append(reports, report)
		}
	}
	return reports
}

// loadPins sets e.pins, after pinning the listing of a server that is seen for the first time. If
// the store fails, it sets e.err and uses the pins that the guard read last.
func (e *evaluation) loadPins(ctx context.Context) {
	if e.loaded {
		return
	}
	id := e.server.ID()
	pins, seen, err := e.store.Pins(ctx, id)
	if err == nil && !seen && e.complete && e.server.Pin != config.PinOff {
		if err = e.store.PinFirstListing(ctx, id, e.initialPins()); err == nil {
			pins, _, err = e.store.Pins(ctx, id) // Another process may have stored its pins first.
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.lastPins[id] = pins
	}
	e.loaded = true
	e.pins = e.lastPins[id]
	e.err = err
}

// initialPins returns the pins for a server that is seen for the first time.
func (e *evaluation) initialPins() []store.Pin {
	var pins []store.Pin
	for _, s := range e.listed {
		if s.pinnable {
			pins = append(pins, store.Pin{Item: pinKey(s.kind, s.name), Digest: s.digest, Definition: e.redactor.JSON(s.definition)})
		}
	}
	return pins
}

// evaluate returns the report on a subject, or nil if there is nothing to report.
func (e *evaluation) evaluate(ctx context.Context, s subject) *Report {
	var findings []scan.Finding
	if e.server.Scan != config.ScanOff {
		findings = e.findings(s, e.ownTools)
	}
	compared := s.pinnable && e.server.Pin != config.PinOff
	if len(findings) == 0 && !compared {
		return nil
	}
	e.loadPins(ctx)
	key := pinKey(s.kind, s.name)
	pin, hasPin := e.pins[key]
	same := hasPin && pin.Digest == s.digest
	pinUnreadable := compared && e.pins == nil
	if len(findings) == 0 && (same || pinUnreadable && e.server.Pin != config.PinHold) {
		return nil
	}

	report := e.newReport(s, findings)
	report.Approved = same && pin.Approved
	var before []byte
	if compared && !same && !pinUnreadable {
		report.Change = Added
		if hasPin {
			report.Change = Changed
			var err error
			before, err = e.store.PinnedDefinition(ctx, e.server.ID(), key)
			e.err = cmp.Or(e.err, err)
		}
		report.Diff = diff(before, report.Definition)
	}
	newFindings := e.newFindings(report, before)
	switch {
	case report.Approved:
		// An approved definition is never held.
	case e.server.Scan == config.ScanBlock && report.HasHigh():
		report.Held = "the scan found " + rulesOf(slices.DeleteFunc(slices.Clone(report.Findings), func(f scan.Finding) bool { return !isHigh(f) }))
	case len(newFindings) > 0:
		// A change that introduces a finding is held whatever the finding's severity, and
		// even under scan: warn.
		report.Held = "it was " + string(report.Change) + " after the server was first seen, and brings " + rulesOf(newFindings)
	case e.server.Pin == config.PinHold && report.Change != "":
		report.Held = "it was " + string(report.Change) + " after the server was first seen (pin: hold)"
	case e.server.Pin == config.PinHold && pinUnreadable:
		report.Held = "its pin can't be read (pin: hold)"
	}
	return report
}

// newReport returns a report on a subject that says nothing yet about its pin.
func (e *evaluation) newReport(s subject, findings []scan.Finding) *Report {
	return &Report{
		Server: e.server.Name, Project: e.server.Project, Kind: s.kind, Name: s.name, Digest: s.digest, Findings: e.redactFindings(findings),
		Definition: e.redactor.JSON(s.definition), item: s.item,
	}
}

// newFindings returns the findings of an added or changed definition that the pinned definition,
// before, does not have. before is nil if there is none.
func (e *evaluation) newFindings(report *Report, before []byte) []scan.Finding {
	if report.Change == "" || len(report.Findings) == 0 {
		return nil
	}
	var old []scan.Finding
	if before != nil {
		old = e.Scan(before, e.ownTools)
	}
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f scan.Finding) bool {
		return slices.ContainsFunc(old, func(o scan.Finding) bool { return o.Rule == f.Rule && o.Place == f.Place && o.Match == f.Match })
	})
}
