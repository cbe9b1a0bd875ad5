package clientconfig

import (
	"slices"
)

// This file applies the clients' rules, and keeps apart what each project adds.

// Own returns the server as it is in its own scope: a user's server without any project's rules, or
// a project's server with the rules that hold in that project.
func (s *Server) Own() *Server {
	if s.own == nil {
		return s
	}
	return s.own
}

// Narrowings returns, by project folder, the restrictions that the project's rules add to
// [Server.Own]. Only the name, the place and the restrictions of each value are set.
func (s *Server) Narrowings() map[string]*Server { return s.narrowings }

// applyRules applies each rule to each server, except where they belong to different projects. It
// also works out [Server.Own] and [Server.Narrowings].
func (cfg *Config) applyRules() {
	// depth is 1 for the root of the repository, 2 for a working directory below it, and 0 for other
	// projects.
	depth := map[string]int{}
	here := cfg.machine.projects()
	slices.Reverse(here)
	addProject := func(dir string) {
		if _, known := depth[dir]; !known && dir != "" {
			depth[dir] = 1 + slices.IndexFunc(here, func(project string) bool { return sameFile(project, dir) })
		}
	}
	for _, r := range cfg.rules {
		addProject(r.project)
	}
	holdsIn := func(project, folder string) bool {
		return project == "" || project == folder || depth[project] > 0 && depth[project] <= depth[folder]
	}
	for _, s := range cfg.Servers {
		home := s.Place.Project
		addProject(home)
		apply := func(to *Server, wanted func(project string) bool) *Server {
			for _, r := range cfg.rules {
				if wanted(r.project) {
					r.apply(to)
				}
			}
			to.refuseSourceReferences()
			return to
		}
		in := func(folder string) *Server {
			return apply(s.clone(), func(project string) bool { return holdsIn(project, folder) })
		}
		own, narrowings := in(home), map[string]*Server{}
		for folder := range depth {
			if !holdsIn(home, folder) {
				continue
			}
			if added := in(folder).restrictionsBeyond(own); added != nil {
				narrowings[folder] = added
			}
		}
		apply(s, func(project string) bool { return holdsIn(project, home) || holdsIn(home, project) })
		own.Unusable, own.Amended = s.Unusable, s.Amended
		s.own, s.narrowings = own, narrowings
	}
}

// clone returns a copy of s to which rules can be applied without changing s.
func (s *Server) clone() *Server {
	c := *s
	c.Include, c.Exclude, c.Approve, c.Notes = slices.Clone(s.Include), slices.Clone(s.Exclude), slices.Clone(s.Approve), slices.Clone(s.Notes)
	return &c
}

// addRestrictions adds the restrictions of other to s.
func (s *Server) addRestrictions(other *Server) {
	s.turnOff(other.Off)
	s.Include = Intersect(s.Include, other.Include)
	s.Exclude, s.Approve = append(s.Exclude, other.Exclude...), append(s.Approve, other.Approve...)
	s.Untrusted = s.Untrusted || other.Untrusted
	if other.Sandbox != nil {
		s.turnOff("another entry of its name has a sandbox")
	}
}

// restrictionsBeyond returns the restrictions that s has and base lacks, or nil if there are none.
func (s *Server) restrictionsBeyond(base *Server) *Server {
	without := func(globs, known []string) []string {
		return slices.DeleteFunc(slices.Clone(globs), func(glob string) bool { return Covers(known, glob) })
	}
	added := &Server{
		Name: s.Name, Place: s.Place, Untrusted: s.Untrusted && !base.Untrusted,
		Exclude: without(s.Exclude, base.Exclude), Approve: without(s.Approve, base.Approve),
	}
	if base.Off == "" {
		added.Off = s.Off
	}
	if s.Include != nil && (base.Include == nil || len(without(base.Include, s.Include)) > 0) {
		added.Include = s.Include
	}
	if !added.IsRestricted() {
		return nil
	}
	return added
}

// IsRestricted reports whether the client limits the server's use in any way.
func (s *Server) IsRestricted() bool {
	return s.Off != "" || s.Include != nil || len(s.Exclude) > 0 || len(s.Approve) > 0 || s.Untrusted || s.Sandbox != nil
}
