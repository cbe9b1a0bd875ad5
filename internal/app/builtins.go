package app

import (
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A builtinToolset is a toolset that Talaria implements itself. It is offered only when the
// user names it.
type builtinToolset struct {
	name string
	// open returns the tools. It runs after the hub has started, and adds any cleanup to
	// App.onClose.
	open func(*App) ([]*registry.Entry, error)
}

func builtinToolsets() []builtinToolset {
	return []builtinToolset{{messaging.Toolset, (*App).messagingTools}}
}

// BuiltinToolsets returns the names of the built-in toolsets.
func BuiltinToolsets() []string {
	var names []string
	for _, toolset := range builtinToolsets() {
		names = append(names, toolset.name)
	}
	return names
}

// openBuiltins offers the built-in toolsets that [Options.Toolsets] names.
func (a *App) openBuiltins() {
	for _, toolset := range builtinToolsets() {
		if !slices.ContainsFunc(a.options.Toolsets, func(name string) bool { return strings.TrimSpace(name) == toolset.name }) {
			continue
		}
		entries, err := toolset.open(a)
		if err == nil {
			err = a.Hub.AddBuiltins(registry.Registration{}, entries...)
		}
		if err != nil {
			a.Logger.Error("a toolset is not offered", "toolset", toolset.name, "error", err)
		}
	}
}
