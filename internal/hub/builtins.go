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

// availabilityInterval is how often the availability of built-in tools is checked, so that clients are
// notified of a change without having to list the tools.
const availabilityInterval = time.Second

// builtins is the set of tools that Go functions implement. Their availability checks may come
// from a program that embeds Talaria, and may block. So they never run under a lock, or on the
// goroutine that publishes snapshots.
type builtins struct {
	mu  sync.Mutex // guards all
	all []*builtin // The slice is replaced and never modified, so readers may keep it.
}

// A builtin is one built-in tool. Registry entries are immutable, so the tool has two: offered for
// when it is available, and hidden for when it is not.
type builtin struct {
	offered, hidden *registry.Entry
	available       atomic.Bool // the result of the last check
}

func (b *builtins) list() []*builtin {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all
}

// entries returns each tool's entry, according to its last availability check.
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

// AddBuiltins offers tools that were made by [registry.NewBuiltin]. If the registration does not allow
// one of their names, it adds none of them. Otherwise they are in the snapshot when it returns.
func (h *Hub) AddBuiltins(registration registry.Registration, entries ...*registry.Entry) error {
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
	if err := h.registerBuiltins(registration, added); err != nil {
		return err
	}
	_, err := h.Apply(nil) // Publish a new snapshot with the same config.
	return err
}

// registerBuiltins adds all the tools or none. A tool replaces an existing one of the same name, if
// the registration allows that.
func (h *Hub) registerBuiltins(registration registry.Registration, added []*builtin) error {
	h.builtins.mu.Lock()
	defer h.builtins.mu.Unlock()
	all := slices.Clone(h.builtins.all)
	for _, tool := range added {
		name := tool.offered.Name
		i := slices.IndexFunc(all, func(existing *builtin) bool { return existing.offered.Name == name })
		if err := registration.Check(name, i >= 0); err != nil {
			return err
		}
		if i < 0 {
			all = append(all, tool)
		} else {
			all[i] = tool
			h.logger.Info("a plugin replaces a built-in tool", "tool", name, "plugin", registration.Plugin)
		}
	}
	h.builtins.all = all
	return nil
}

// wrapBuiltin returns a handler that calls a built-in tool, logs its panics, and removes secrets from
// the text of its error results.
func (h *Hub) wrapBuiltin(e *registry.Entry) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := e.Handler(ctx, call)
		if panicErr, ok := errors.AsType[*registry.PanicError](err); ok {
			h.logger.Error("a built-in tool panicked", "tool", e.Name, "error", panicErr.Error(), "stack", string(panicErr.Stack))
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

// isAvailable runs a tool's availability check. A check that panics counts as false.
func (h *Hub) isAvailable(e *registry.Entry) (available bool) {
	defer func() {
		if value := recover(); value != nil {
			h.logger.Debug("a built-in tool's availability check panicked", "tool", e.Name, "error", value)
		}
	}()
	return e.Available == nil || e.Available()
}

// checkAvailability runs the availability checks, and publishes a new snapshot if any result differs
// from the current one. It reports whether it did.
func (h *Hub) checkAvailability() bool {
	for _, tool := range h.builtins.list() {
		tool.available.Store(h.isAvailable(tool.offered))
	}
	// The state has its connect tools after these.
	current := h.state.Load()
	if now := h.builtinsFor(current.sources); len(now) <= len(current.builtins) && slices.Equal(now, current.builtins[:len(now)]) {
		return false
	}
	_, err := h.Apply(nil) // Publish a new snapshot with the same config.
	return err == nil
}

// pollAvailability calls checkAvailability at regular intervals until the hub is closed.
func (h *Hub) pollAvailability() {
	ticker := time.NewTicker(availabilityInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.checkAvailability()
		case <-h.stop:
			return
		}
	}
}
