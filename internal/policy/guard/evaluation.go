package guard

import (
	"cmp"
	"context"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A evaluation judges subjects of one server against its pins as they are now.
type evaluation struct {
	*Guard
	server *config.Server
	// With firstSight, listed is all that the server has, and is pinned if nothing is yet.
	listed   []subject
	complete bool

	loaded bool
	pins   map[string]store.Pin // nil if they can't be known
	err    error
}

func (e *evaluation) evaluateAll(ctx context.Context, subjects []subject) []*Report {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if e.complete && e.server.Pin != config.PinOff {
		e.loadPins(ctx) // a server that lists nothing is seen too
	}
	reports := []*Report{}
	for _, s := range subjects {
		if report := e.evaluate(ctx, s); report != nil {
			reports = append(reports, report)
		}
	}
	return reports
}

func (e *evaluation) loadPins(ctx context.Context) {
	if e.loaded {
		return
	}
	name := e.server.Name
	pins, seen, err := e.store.Pins(ctx, name)
	if err == nil && !seen && e.complete && e.server.Pin != config.PinOff {
		if err = e.store.PinFirstListing(ctx, name, e.initialPins()); err == nil {
			pins, _, err = e.store.Pins(ctx, name) // another process may have come first
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.lastPins[name] = pins
	}
	e.loaded, e.pins, e.err = true, e.lastPins[name], err
}

func (e *evaluation) initialPins() []store.Pin {
	var pins []store.Pin
	for _, s := range e.listed {
		if s.pinnable {
			pins = append(pins, store.Pin{Item: pinKey(s.kind, s.name), Digest: s.digest, Definition: e.redactor.JSON(s.definition)})
		}
	}
	return pins
}

// evaluate returns nil if there is nothing to say.
func (e *evaluation) evaluate(ctx context.Context, s subject) *Report {
	var findings []scan.Finding
	if e.server.Scan != config.ScanOff {
		findings = e.findings(s)
	}
	compared := s.pinnable && e.server.Pin != config.PinOff
	if len(findings) == 0 && !compared {
		return nil
	}
	e.loadPins(ctx)
	key := pinKey(s.kind, s.name)
	pin, hasPin := e.pins[key]
	same := hasPin && pin.Digest == s.digest
	unknown := compared && e.pins == nil
	if len(findings) == 0 && (same || unknown && e.server.Pin != config.PinHold) {
		return nil
	}

	report := &Report{
		Server: e.server.Name, Kind: s.kind, Name: s.name, Digest: s.digest, Findings: e.redactFindings(findings),
		Approved: same && pin.Approved, Definition: e.redactor.JSON(s.definition), item: s.item,
	}
	var before []byte
	if compared && !same && !unknown {
		if report.Change = Added; hasPin {
			var err error
			before, err = e.store.PinnedDefinition(ctx, e.server.Name, key)
			report.Change, e.err = Changed, cmp.Or(e.err, err)
		}
		report.Diff = diff(before, report.Definition)
	}
	switch brought := e.newFindings(report, before); {
	case report.Approved:
	case e.server.Scan == config.ScanBlock && report.HasHigh():
		report.Held = "the scan found " + rulesOf(slices.DeleteFunc(slices.Clone(report.Findings), func(f scan.Finding) bool { return !isHigh(f) }))
	case len(brought) > 0:
		report.Held = "it was " + string(report.Change) + " after the server was first seen, and brings " + rulesOf(brought)
	case e.server.Pin == config.PinHold && report.Change != "":
		report.Held = "it was " + string(report.Change) + " after the server was first seen (pin: hold)"
	case e.server.Pin == config.PinHold && unknown:
		report.Held = "its pin can't be read (pin: hold)"
	}
	return report
}

// newFindings returns the findings of a changed definition that the one before lacked.
func (e *evaluation) newFindings(report *Report, before []byte) []scan.Finding {
	if report.Change == "" || len(report.Findings) == 0 {
		return nil
	}
	var old []scan.Finding
	if before != nil {
		old = e.Scan(before)
	}
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f scan.Finding) bool {
		return slices.ContainsFunc(old, func(o scan.Finding) bool { return o.Rule == f.Rule && o.Place == f.Place && o.Match == f.Match })
	})
}
