package registry

import "github.com/talaria-mcp/talaria/internal/wire"

// A Kind is one of the lists that a server has.
type Kind int

// The numKinds.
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

// Method is the request that lists the kind.
func (k Kind) Method() string {
	return [numKinds]string{wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates}[k]
}

// Field is the member of that request's result which holds the list.
func (k Kind) Field() string {
	return [numKinds]string{"tools", "prompts", "resources", "resourceTemplates"}[k]
}

// Capability is what a server declares if it has the kind.
func (k Kind) Capability() string {
	return [numKinds]string{"tools", "prompts", "resources", "resources"}[k]
}

// Notification announces a change to the list.
func (k Kind) Notification() string {
	return [numKinds]string{wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged, wire.ResourcesChanged}[k]
}

// key is the member of a definition that identifies it.
func (k Kind) key() string { return [numKinds]string{"name", "name", "uri", "uriTemplate"}[k] }
