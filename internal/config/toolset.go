package config

import (
	"fmt"
	"slices"
	"strings"
)

// MessagingToolset is the built-in toolset of the chat tools.
const MessagingToolset = "messaging"

// A Toolset is what a toolset name means in one config.
type Toolset struct {
	// Name is the full name, such as "mcp-github" or "messaging", or else [AllToolsets].
	Name string
	// Server is nil for a built-in toolset and for [AllToolsets].
	Server *Server
}

// ResolveToolset returns what a toolset name that a person wrote means, and
// whether it means anything. The first of these that fits wins:
//
//  1. a full name, such as "mcp-github" or "messaging";
//  2. a server's name, such as "github";
//  3. "all" or "*", which stand for every server.
//
// A name that was resolved earlier, as in a stored token's scope, must not be
// resolved again: after a change to the servers it could mean another one.
func (c *Config) ResolveToolset(name string) (Toolset, bool) {
	if name == MessagingToolset {
		return Toolset{Name: name}, true
	}
	for _, server := range c.Servers {
		if server.Toolset() == name {
			return Toolset{Name: name, Server: server}, true
		}
	}
	if server := c.Server(name); server != nil {
		return Toolset{Name: server.Toolset(), Server: server}, true
	}
	if name == AllToolsets || name == "*" {
		return Toolset{Name: AllToolsets}, true
	}
	return Toolset{}, false
}

// ShortToolsetName returns the shortest name that [Config.ResolveToolset] resolves to the server's toolset.
func (c *Config) ShortToolsetName(server *Server) string {
	if toolset, _ := c.ResolveToolset(server.Name); toolset.Name == server.Toolset() {
		return server.Name
	}
	return server.Toolset()
}

// ToolsetAmbiguity returns a note on how a toolset name is read if it has a
// second possible meaning, and "" otherwise.
func (c *Config) ToolsetAmbiguity(name string) string {
	toolset, _ := c.ResolveToolset(name)
	server := c.Server(name)
	switch {
	case server == nil:
		return ""
	case toolset.Server == nil:
		return fmt.Sprintf("%q is the built-in toolset; for the server %[1]q, write %s", name, server.Toolset())
	case toolset.Server != server:
		return fmt.Sprintf("%q is the toolset of the server %q; for the server %[1]q, write %[3]s", name, toolset.Server.Name, server.Toolset())
	case name == AllToolsets:
		return fmt.Sprintf(`%q is only the server of that name; for every server, write "*"`, name)
	}
	return ""
}

// An UnknownServerError reports a name that means no server of the config.
type UnknownServerError struct {
	Name   string
	config *Config
}

func (e *UnknownServerError) Error() string {
	var names []string
	for _, server := range e.config.Servers {
		names = append(names, server.Name)
	}
	message := fmt.Sprintf("there is no server %q in %s", e.Name, e.config.Path)
	for _, project := range e.config.Projects {
		if strings.HasSuffix(e.Name, "@"+project.Folder) && project.Folder != e.config.Project {
			return message + fmt.Sprintf("; for a server of that project, add --project %q", project.Folder)
		}
	}
	if meant := Suggest(e.Name, names); meant != "" {
		message += fmt.Sprintf("; did you mean %q?", meant)
	} else if slices.ContainsFunc(e.config.Projects, func(p Project) bool { return p.Folder != e.config.Project }) {
		message += "; if it belongs to another project, add --project"
	}
	return message
}

// UnknownServer returns the [UnknownServerError] for a name.
func (c *Config) UnknownServer(name string) error { return &UnknownServerError{name, c} }

// ResolveServer returns the server that a person means where a server is
// expected: the one of that name, or else the one with that toolset or [Server.ID].
// Its error is an [UnknownServerError].
func (c *Config) ResolveServer(name string) (*Server, error) {
	if server := c.Server(name); server != nil {
		return server, nil
	}
	if toolset, _ := c.ResolveToolset(name); toolset.Server != nil {
		return toolset.Server, nil
	}
	for _, server := range c.Servers {
		if server.ID() == name {
			return server, nil
		}
	}
	return nil, c.UnknownServer(name)
}

// A ToolRef is one reading of SERVER:TOOL.
type ToolRef struct {
	Toolset Toolset // never [AllToolsets]
	Tool    string  // the text after the colon, which may be empty
}

// ParseToolRef reads SERVER:TOOL, where SERVER is a built-in toolset or a name
// that [Config.ResolveServer] accepts. Both parts may contain colons, so it
// returns every reading, the one with the longest SERVER first. If there is no
// reading, the error is an [UnknownServerError] about the text before the first colon.
func (c *Config) ParseToolRef(text string) ([]ToolRef, error) {
	var refs []ToolRef
	name := text
	for colon := strings.LastIndex(name, ":"); colon >= 0; colon = strings.LastIndex(name, ":") {
		name = text[:colon]
		tool := text[colon+1:]
		if name == MessagingToolset {
			refs = append(refs, ToolRef{Toolset{Name: name}, tool})
		}
		if server, err := c.ResolveServer(name); err == nil {
			refs = append(refs, ToolRef{Toolset{Name: server.Toolset(), Server: server}, tool})
		}
	}
	if refs == nil {
		return nil, c.UnknownServer(name)
	}
	return refs, nil
}
