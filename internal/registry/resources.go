package registry

import (
	"log/slog"
	"slices"
	"strings"
)

// aliasPrefix goes before a URI that another server has too. The whole is still
// a URI, and a template still expands.
func (src *source) aliasPrefix() string {
	name := src.Config.Name
	scheme := strings.ToLower(sanitize(name))
	if scheme != name || strings.Contains(name, "_") {
		scheme = withHash(scheme, name, DefaultMaxName)
	}
	return "mcp-" + strings.ReplaceAll(scheme, "_", "-") + "+"
}

// assignURIs offers each resource or template under its own URI, unless a server
// earlier in the config has that URI too.
func (b *builder) assignURIs(kind Kind) {
	for _, src := range b.sources {
		for _, e := range src.entries[kind] {
			if e.Hidden != "" {
				continue
			}
			if holder := b.offered[kind][e.Name]; holder != nil || b.sourceOfAlias(e.Name) != nil {
				e.Name = src.aliasPrefix() + e.Name
				b.noticef(slog.LevelDebug, src, 0, "%s %q is offered as %q, because another server has that URI", kind, e.Item.Name, e.Name)
			}
			b.offered[kind][e.Name] = e
		}
	}
}

// sourceOfAlias returns the source whose alias prefix uri bears, or nil.
func (s *Snapshot) sourceOfAlias(uri string) *source {
	if strings.HasPrefix(uri, "mcp-") {
		for _, src := range s.sources {
			if strings.HasPrefix(uri, src.aliasPrefix()) {
				return src
			}
		}
	}
	return nil
}

// Locate returns the entries that could answer for a URI, best first. Servers
// hand out URIs that they never list, so it falls back from listed ones to
// templates, then to the servers that use the scheme, then to all with resources.
func (s *Snapshot) Locate(uri string, scope Scope) []*Entry {
	if e := s.Lookup(Resource, uri, scope); e != nil {
		return []*Entry{e}
	}
	alias := s.sourceOfAlias(uri)
	if alias != nil && !scope.coversContent(alias.toolset) {
		alias = nil // it must fare as the prefix of a server that does not exist would
	}
	var byTemplate, byScheme, others []*Entry
	for _, src := range s.sources {
		if !src.serves(Resource) || !scope.coversContent(src.toolset) || alias != nil && alias != src {
			continue
		}
		e := src.newEntry(Resource, &Item{Name: uri})
		scheme, _, _ := strings.Cut(uri, ":")
		switch {
		case alias != nil:
			e.Item.Name = strings.TrimPrefix(uri, src.aliasPrefix())
			return []*Entry{e}
		case src.has(Template, func(template string) bool { return fitsTemplate(template, uri) }):
			byTemplate = append(byTemplate, e)
		case src.usesScheme(scheme + ":"):
			byScheme = append(byScheme, e)
		default:
			others = append(others, e)
		}
	}
	switch {
	case byTemplate != nil:
		return byTemplate
	case byScheme != nil:
		return byScheme
	}
	return others
}

func (src *source) has(kind Kind, fits func(original string) bool) bool {
	for _, e := range src.entries[kind] {
		if e.Hidden == "" && fits(e.Item.Name) {
			return true
		}
	}
	return false
}

func (src *source) usesScheme(scheme string) bool {
	fits := func(uri string) bool { return strings.HasPrefix(uri, scheme) }
	return src.has(Resource, fits) || src.has(Template, fits)
}

// fitsTemplate reports whether uri has the template's literal parts, in order.
// The server judges the rest.
func fitsTemplate(template, uri string) bool {
	literal, template, open := strings.Cut(template, "{")
	uri, fits := strings.CutPrefix(uri, literal)
	if !open {
		return fits && uri == ""
	}
	for fits {
		_, template, _ = strings.Cut(template, "}")
		if literal, template, open = strings.Cut(template, "{"); !open {
			return strings.HasSuffix(uri, literal)
		}
		_, uri, fits = strings.Cut(uri, literal)
	}
	return false
}

// OfferedURI returns the URI by which scope reaches what server calls uri.
func (s *Snapshot) OfferedURI(server, uri string, scope Scope) string {
	var own *source
	for _, src := range s.sources {
		if src.Config.Name == server && src.serves(Resource) {
			own = src
		}
	}
	if own == nil {
		return uri
	}
	// The URI stays if it leads to its server, and no other with a template for it comes first.
	found := s.Locate(uri, scope)
	place := slices.IndexFunc(found, func(e *Entry) bool { return e.Server == server })
	if place < 0 || place > 0 && s.hasTemplateFor(found[0], uri) {
		return own.aliasPrefix() + uri
	}
	return uri
}

func (s *Snapshot) hasTemplateFor(e *Entry, uri string) bool {
	for _, template := range s.entries[Template] {
		if template.Server == e.Server && template.Hidden == "" && fitsTemplate(template.Item.Name, uri) {
			return true
		}
	}
	return false
}

// SharesResources reports whether more than one server offers resources.
func (s *Snapshot) SharesResources() bool { return s.resourceServers > 1 }
