package guard

import (
	"cmp"
	"context"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A hearing judges subjects of one server against its pins as they are now.
type hearing struct {
	*Guard
	server *config.Server
	// With firstSight, listed is all that the server has, and is pinned if nothing is yet.
	listed     []subject
	firstSight bool

	loaded bool
	pins   map[string]store.Pin // nil if they can't be known
	err    error
}

func (h *hearing) judgeAll(ctx context.Context, subjects []subject) []*Report {
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	if h.firstSight && h.server.Pin != config.PinOff {
		h.loadPins(ctx) // a server that lists nothing is seen too
	}
	cases := []*Report{}
	for _, s := range subjects {
		if c := h.judge(ctx, s); c != nil {
			cases = append(cases, c)
		}
	}
	return cases
}

func (h *hearing) loadPins(ctx context.Context) {
	if h.loaded {
		return
	}
	name := h.server.Name
	pins, seen, err := h.store.Pins(ctx, name)
	if err == nil && !seen && h.firstSight && h.server.Pin != config.PinOff {
		if err = h.store.PinFirstListing(ctx, name, h.firstPins()); err == nil {
			pins, _, err = h.store.Pins(ctx, name) // another process may have come first
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.lastPins[name] = pins
	}
	h.loaded, h.pins, h.err = true, h.lastPins[name], err
}

func (h *hearing) firstPins() []store.Pin {
	var pins []store.Pin
	for _, s := range h.listed {
		if s.pinned {
			pins = append(pins, store.Pin{Item: keyOf(s.kind, s.name), Digest: s.digest, Definition: h.redactor.JSON(s.definition)})
		}
	}
	return pins
}

// judge returns nil if there is nothing to say.
func (h *hearing) judge(ctx context.Context, s subject) *Report {
	var findings []scan.Finding
	if h.server.Scan != config.ScanOff {
		findings = h.findings(s)
	}
	compared := s.pinned && h.server.Pin != config.PinOff
	if len(findings) == 0 && !compared {
		return nil
	}
	h.loadPins(ctx)
	key := keyOf(s.kind, s.name)
	pin, hasPin := h.pins[key]
	same := hasPin && pin.Digest == s.digest
	unknown := compared && h.pins == nil
	if len(findings) == 0 && (same || unknown && h.server.Pin != config.PinHold) {
		return nil
	}

	c := &Report{
		Server: h.server.Name, Kind: s.kind, Name: s.name, Digest: s.digest, Findings: h.redacted(findings),
		Approved: same && pin.Approved, Definition: h.redactor.JSON(s.definition), item: s.item,
	}
	var before []byte
	if compared && !same && !unknown {
		if c.Change = Added; hasPin {
			var err error
			before, err = h.store.PinnedDefinition(ctx, h.server.Name, key)
			c.Change, h.err = Changed, cmp.Or(h.err, err)
		}
		c.Diff = diff(before, c.Definition)
	}
	switch brought := h.brought(c, before); {
	case c.Approved:
	case h.server.Scan == config.ScanBlock && c.HasHigh():
		c.Held = "the scan found " + rulesOf(slices.DeleteFunc(slices.Clone(c.Findings), func(f scan.Finding) bool { return !isHigh(f) }))
	case len(brought) > 0:
		c.Held = "it was " + string(c.Change) + " after the server was first seen, and brings " + rulesOf(brought)
	case h.server.Pin == config.PinHold && c.Change != "":
		c.Held = "it was " + string(c.Change) + " after the server was first seen (pin: hold)"
	case h.server.Pin == config.PinHold && unknown:
		c.Held = "its pin can't be read (pin: hold)"
	}
	return c
}

// brought returns the findings of a changed definition that the one before lacked.
func (h *hearing) brought(c *Report, before []byte) []scan.Finding {
	if c.Change == "" || len(c.Findings) == 0 {
		return nil
	}
	var old []scan.Finding
	if before != nil {
		old = h.Scan(before)
	}
	return slices.DeleteFunc(slices.Clone(c.Findings), func(f scan.Finding) bool {
		return slices.ContainsFunc(old, func(o scan.Finding) bool { return o.Rule == f.Rule && o.Place == f.Place && o.Match == f.Match })
	})
}
