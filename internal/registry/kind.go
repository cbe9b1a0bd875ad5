package registry

import "github.com/talaria-mcp/talaria/internal/wire"

// A Kind is one of the four types of item that a server can list.
type Kind int

// The kinds of item.
const (
	Tool Kind = iota
	Prompt
	Resource
	Template
	numKinds
)

// Kinds returns every kind.
func Kinds() []Kind { return []Kind{Tool, Prompt, Resource, Template} }

func (k Kind) String() string {
	return [numKinds]string{"tool", "prompt", "resource", "resource template"}[k]
}

// Method returns the method of the request that lists the kind.
func (k Kind) Method() string {
	return [numKinds]string{wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates}[k]
}

// Field returns the member of that request's result which holds the list.
func (k Kind) Field() string {
	return [numKinds]string{"tools", "prompts", "resources", "resourceTemplates"}[k]
}

// Capability returns the capability that a server declares if it has items of the kind.
func (k Kind) Capability() string {
	return [numKinds]string{"tools", "prompts", "resources", "resources"}[k]
}

// Notification returns the method of the notification that the list has changed.
func (k Kind) Notification() string {
	return [numKinds]string{wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged, wire.ResourcesChanged}[k]
}

// key returns the member that identifies a definition of the kind.
func (k Kind) key() string { return [numKinds]string{"name", "name", "uri", "uriTemplate"}[k] }
