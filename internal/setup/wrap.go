package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// maxAdoptedTimeout limits the timeout that a server gets from a client's default, because some
// clients wait for more than a day.
const maxAdoptedTimeout = time.Hour

// WrapOptions say how [Editor.Adopt] prepares the config.
type WrapOptions struct {
	ImportOptions
	// Environ is the environment that the client is assumed to have, less the variables that every
	// server gets. Each item is NAME=VALUE.
	Environ []string
	// PassEnv names variables that every local server gets from the client's environment.
	PassEnv []string
}

// An Adoption is the server of the config that stands in for one of a client's entries.
type Adoption struct {
	Config   *config.Config // as it is for the entry's project
	Server   *config.Server // nil if there is none
	Obstacle string         // why there is none

	Changes   []string // the settings that were added so that the server works as it did in the client
	Variables []string // the variables that the server's settings read
	Unset     []string // the variables that only the client has, without which the server can't be tried
}

// Adopt gives each of a client's entries a server in the config. It imports, by project, those that
// the config lacks. It returns one adoption for each entry, and the rows of the import.
func (e *Editor) Adopt(entries []*clientconfig.Server, options WrapOptions) ([]Adoption, []*Imported, error) {
	var lacking []*clientconfig.Server
	sources := make([]*clientconfig.Server, len(entries))
	for i, s := range entries {
		cfg, err := e.ConfigFor(s.Place.Project)
		if err != nil {
			return nil, nil, err
		}
		if e.FindCounterpart(cfg, s) == nil {
			sources[i] = s.ForWrapping()
			lacking = append(lacking, sources[i])
		}
	}
	rows, err := e.ImportByProject(lacking, options.ImportOptions)
	if err != nil {
		return nil, nil, err
	}
	adoptions := make([]Adoption, len(entries))
	for i, s := range entries {
		var row *Imported
		if sources[i] != nil {
			row = RowFor(rows, sources[i])
		}
		adoptions[i], err = e.adopt(s, row, options)
		if err != nil {
			return nil, nil, fmt.Errorf("%q: %w", s.Name, err)
		}
	}
	return adoptions, rows, nil
}

// ConfigFor returns the settings that the drafts give a client that works in folder, or in no
// project if that is "".
func (e *Editor) ConfigFor(folder string) (*config.Config, error) {
	if folder == "" {
		return e.general().Config()
	}
	base := *e.base
	base.Folder = folder
	return base.Draft(e.doc.String(), e.dotenv)
}

// FindWrapped returns the server that an entry is already a wrapper for. The adoption has no server
// if the config lacks it.
func (e *Editor) FindWrapped(s *clientconfig.Server) (a Adoption, err error) {
	a.Config, err = e.ConfigFor(s.Place.Project)
	if err != nil {
		return a, err
	}
	a.Server = a.Config.Server(s.WrappedServer())
	if a.Server == nil {
		return a, nil
	}
	for _, v := range e.InProject(a.Server.Project).Variables(a.Config, a.Server.Name) {
		a.Variables = append(a.Variables, v.Name)
		if v.From == FromNowhere {
			a.Unset = append(a.Unset, v.Name)
		}
	}
	return a, nil
}

// FindCounterpart returns the server of cfg that runs what a client's entry runs, or nil. The server
// may get more variables from the client's environment than the entry names.
func (e *Editor) FindCounterpart(cfg *config.Config, s *clientconfig.Server) *config.Server {
	var found *config.Server
	for _, server := range cfg.Servers {
		owner := e.InProject(server.Project)
		raw := owner.asWritten(definitionOf(s).Connection)
		if !cfg.SameTarget(raw, server) {
			continue
		}
		raw.Env = owner.stringMap(server.Name, "env")
		maps.DeleteFunc(raw.Env, func(name, value string) bool { return value != passThrough(name) })
		maps.Copy(raw.Env, s.Env)
		if cfg.FindEquivalent(raw, server.Name) == server && (found == nil || server.Name == s.Name) {
			found = server
		}
	}
	return found
}

// adopt finds the server for one entry after the import, and adds the settings that it needs. row
// is nil if the entry was not imported.
func (e *Editor) adopt(s *clientconfig.Server, row *Imported, options WrapOptions) (a Adoption, err error) {
	a.Config, err = e.ConfigFor(s.Place.Project)
	if err != nil {
		return a, err
	}
	server := e.FindCounterpart(a.Config, s)
	if server == nil {
		a.Obstacle = "Talaria's config has it with other settings; pass --keep-both to have both"
		if row != nil && row.Action == Skip {
			a.Obstacle = row.Reason
		}
		return a, nil
	}
	owner := e.InProject(server.Project)
	a.Changes, err = owner.keepBehavior(server, s, options)
	if err != nil {
		return a, err
	}
	passed := s.PassedVariables()
	env := owner.stringMap(server.Name, "env")
	for _, v := range owner.Variables(a.Config, server.Name) {
		a.Variables = append(a.Variables, v.Name)
		_, fromClient := passed[v.Name]
		inShell := slices.ContainsFunc(options.Environ, func(pair string) bool { return strings.HasPrefix(pair, v.Name+"=") })
		switch {
		case fromClient && v.From == FromNowhere:
			a.Unset = append(a.Unset, v.Name)
		case !fromClient && inShell && v.From == FromEnvironment && env[v.Name] != passThrough(v.Name):
			// The client's entry has the value itself, so the client's environment may lack it.
			if err := e.SetEnv(v.Name, a.Config.Getenv(v.Name)); err != nil {
				return a, err
			}
			a.Changes = append(a.Changes, v.Name+" is copied from this shell to .env")
		}
	}
	a.Config, err = e.ConfigFor(s.Place.Project)
	if err != nil {
		return a, err
	}
	server = a.Config.Server(server.Name)
	if a.Config.SafeMode || server.Off != nil && server.Off.Kind != config.OffDisabled && a.Unset == nil {
		a.Obstacle = "Talaria can't run it: " + server.Off.Reason
	} else {
		a.Server = server
	}
	return a, nil
}

// keepBehavior adds the settings without which a server would get less through Talaria than it got
// from the client directly, and describes each. A key that the entry already has is never changed,
// except for the catalog's isolate: project.
func (e *Editor) keepBehavior(server *config.Server, s *clientconfig.Server, options WrapOptions) (changes []string, err error) {
	entry, isOwn := e.Server(server.Name)
	if !isOwn {
		return nil, nil // An administrator defines it.
	}
	traits := s.Place.Client.Traits()
	if _, isSet := entry.Get("roots"); !isSet && traits.OffersRoots {
		if err := e.SetKey(server.Name, "roots", true); err != nil {
			return nil, err
		}
		changes = append(changes, "roots: true, since it got the client's roots")
		// Such a server works in its client's roots, so it would be restarted whenever another client used it.
		if m := catalog.Recognize(s.Command, s.Args, s.URL); m != nil && m.Isolate == config.IsolateProject && server.Isolate == m.Isolate {
			if err := e.SetKey(server.Name, "isolate", string(config.IsolateClient)); err != nil {
				return nil, err
			}
			changes = append(changes, "isolate: client, since clients differ in their roots")
		}
	}
	timeout := s.Timeout
	if timeout == 0 {
		timeout = min(traits.CallTimeout, maxAdoptedTimeout).Seconds()
	}
	if _, isSet := entry.Get("timeout"); !isSet && timeout > server.Timeout.Seconds() {
		if err := e.SetKey(server.Name, "timeout", timeout); err != nil {
			return nil, err
		}
		changes = append(changes, fmt.Sprintf("timeout: %v, since the client waits that long for a call", timeout))
	}
	if s.Command == "" {
		return changes, nil
	}
	names := options.PassEnv
	if traits.PassesEnvironment {
		names = slices.Concat(names, likelyVariables(s, options.Environ))
	}
	for _, name := range names {
		if _, isSet := e.stringMap(server.Name, "env")[name]; isSet {
			continue
		}
		if err := e.set(server.Name, []string{"env", name}, passThrough(name)); err != nil {
			return nil, err
		}
		changes = append(changes, "env has "+name+", from the client's environment")
	}
	return changes, nil
}
