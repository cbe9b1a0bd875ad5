package setup

import (
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// This file adds restrictions to an entry without ever lifting one that it has.

// Narrow adds an allow list and a deny list, either of which may be nil, to a server's filter.
func (e *Editor) Narrow(name string, include, exclude []string) error {
	server, err := e.resolvedServer(name)
	if err != nil {
		return err
	}
	now := e.restrictionsOf(server)
	return e.restrict(name, now, now.narrowedBy(&clientconfig.Server{Include: include, Exclude: exclude}))
}

// restrict writes the restrictions that differ between before and after.
func (e *Editor) restrict(name string, before, after restrictions) (err error) {
	if after.off != before.off {
		err = e.SetKey(name, "enabled", false)
	}
	if err == nil && !sameList(after.include, before.include) {
		err = e.setFilter(name, "include", after.include)
	}
	if err == nil && !sameList(after.exclude, before.exclude) {
		err = e.setFilter(name, "exclude", after.exclude)
	}
	if err == nil && !sameList(after.approve, before.approve) {
		err = e.SetKey(name, "approve", after.approve)
	}
	if err == nil && after.untrusted != before.untrusted {
		err = e.SetKey(name, "trust", "untrusted")
	}
	if err == nil && after.sandbox.String() != before.sandbox.String() {
		err = e.SetSandbox(name, after.sandbox)
	}
	return err
}

// restrictions holds the settings of an entry that limit its use.
type restrictions struct {
	off, untrusted            bool
	include, exclude, approve []string           // a nil include allows every tool
	sandbox                   *config.RawSandbox // nil for none
}

// restrictionsOf returns the restrictions that a server's entry has in the draft.
func (e *Editor) restrictionsOf(server *config.Server) restrictions {
	entry, _ := e.Server(server.Name)
	enabled, _ := entry.Get("enabled")
	r := restrictions{off: slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(yamledit.Text(enabled)))}
	r.untrusted, r.sandbox = server.Untrusted, e.Sandbox(server.Name)
	if server.Tools.HasInclude {
		r.include = []string{}
	}
	for _, p := range server.Tools.Include {
		r.include = append(r.include, p.Text)
	}
	for _, p := range server.Tools.Exclude {
		r.exclude = append(r.exclude, p.Text)
	}
	approve, _ := entry.Get("approve")
	for _, item := range yamledit.Items(approve) {
		names, isList := namesInText(yamledit.Text(item))
		if !isList {
			names = []string{yamledit.Text(item)}
		}
		r.approve = append(r.approve, names...)
	}
	return r
}

// narrowedBy returns r with the restrictions of s added. The config ignores exclude when include is
// set, so in that case the denied tools are removed from include.
func (r restrictions) narrowedBy(s *clientconfig.Server) restrictions {
	denied := s.Exclude
	if r.include == nil {
		denied = slices.Concat(denied, r.exclude)
	}
	r.include = clientconfig.Intersect(r.include, s.Include)
	if r.include != nil {
		r.include = clientconfig.Subtract(r.include, denied)
	} else {
		r.exclude = union(r.exclude, s.Exclude)
	}
	r.off = r.off || s.Off != ""
	r.approve = union(r.approve, s.Approve)
	r.untrusted = r.untrusted || s.Untrusted && !slices.Contains(r.approve, "*")
	r.sandbox = narrowSandbox(r.sandbox, s.Sandbox)
	return r
}

// union returns globs, followed by each entry of more that they don't already cover.
func union(globs, more []string) []string {
	globs = slices.Clone(globs)
	for _, glob := range more {
		if !clientconfig.Covers(globs, glob) {
			globs = append(globs, glob)
		}
	}
	return globs
}

// sameList is like slices.Equal, but distinguishes nil from an empty list.
func sameList(a, b []string) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }

func (r restrictions) equal(o restrictions) bool {
	return r.off == o.off && r.untrusted == o.untrusted && sameList(r.include, o.include) && sameList(r.exclude, o.exclude) && sameList(r.approve, o.approve) &&
		r.sandbox.String() == o.sandbox.String()
}
