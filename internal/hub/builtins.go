package hub

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// availabilityInterval is how often built-ins are asked whether they are
// available, so that clients hear of a change without having to list.
const availabilityInterval = time.Second

// builtins are the tools that Go functions answer. Their availability checks are
// others' code, so they run outside the owner and outside any lock.
type builtins struct {
	mu  sync.Mutex // guards all
	all []*builtin // replaced, never changed
}

// A builtin has an entry for each answer of its availability check.
type builtin struct {
	offered, hidden *registry.Entry
	available       atomic.Bool
}

func (b *builtins) list() []*builtin {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all
}

func (b *builtins) entries() []*registry.Entry {
	var entries []*registry.Entry
	for _, tool := range b.list() {
		if tool.available.Load() {
			entries = append(entries, tool.offered)
		} else {
			entries = append(entries, tool.hidden)
		}
	}
	return entries
}

// AddBuiltins offers tools that [registry.NewBuiltin] made: all of them, or none
// if the override policy refuses one. They are in the snapshot when it returns.
func (h *Hub) AddBuiltins(claim registry.Registration, entries ...*registry.Entry) error {
	var added []*builtin
	for _, e := range entries {
		offered := *e
		offered.Handler = h.wrapBuiltin(e)
		hidden := offered
		hidden.Hidden = "it is not available just now"
		tool := &builtin{offered: &offered, hidden: &hidden}
		tool.available.Store(h.isAvailable(e))
		added = append(added, tool)
	}
	if err := h.registerBuiltins(claim, added); err != nil {
		return err
	}
	_, err := h.Apply(nil)
	return err
}

func (h *Hub) registerBuiltins(claim registry.Registration, added []*builtin) error {
	h.builtins.mu.Lock()
	defer h.builtins.mu.Unlock()
	all := slices.Clone(h.builtins.all)
	for _, tool := range added {
		name := tool.offered.Name
		i := slices.IndexFunc(all, func(holder *builtin) bool { return holder.offered.Name == name })
		if err := claim.Check(name, i >= 0); err != nil {
			return err
		}
		if i < 0 {
			all = append(all, tool)
		} else {
			all[i] = tool
			h.logger.Info("a plugin replaces a built-in tool", "tool", name, "plugin", claim.Plugin)
		}
	}
	h.builtins.all = all
	return nil
}

// wrapBuiltin logs a built-in's panics, and keeps secrets out of its errors.
func (h *Hub) wrapBuiltin(e *registry.Entry) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := e.Handler(ctx, call)
		if crash, ok := errors.AsType[*registry.PanicError](err); ok {
			h.logger.Error("a built-in tool panicked", "tool", e.Name, "error", crash.Error(), "stack", string(crash.Stack))
		}
		if err != nil || !wire.Fields(result).IsTrue("isError") {
			return result, err
		}
		return editEach(result, "content", func(block wire.Object) wire.Object {
			if block.Text("type") != "text" {
				return nil
			}
			return block.WithText("text", h.options.Upstream.Redactor.String(block.Text("text")))
		}), nil
	}
}

func (h *Hub) isAvailable(e *registry.Entry) (available bool) {
	defer func() {
		if value := recover(); value != nil {
			h.logger.Debug("a built-in tool's availability check panicked", "tool", e.Name, "error", value)
		}
	}()
	return e.Available == nil || e.Available()
}

// checkAvailability brings the snapshot up to date with the built-ins' checks,
// and reports whether that changed it.
func (h *Hub) checkAvailability() bool {
	for _, tool := range h.builtins.list() {
		tool.available.Store(h.isAvailable(tool.offered))
	}
	if slices.Equal(h.builtins.entries(), h.state.Load().builtins) {
		return false
	}
	_, err := h.Apply(nil)
	return err == nil
}

func (h *Hub) pollAvailability() {
	ticks := time.NewTicker(availabilityInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			h.checkAvailability()
		case <-h.stop:
			return
		}
	}
}
