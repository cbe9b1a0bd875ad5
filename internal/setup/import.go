package setup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// An Action is what an import does about one server.
type Action string

// The actions.
const (
	Add       Action = "add"
	Restrict  Action = "restrict" // the server exists, and gains the source's restrictions
	Unchanged Action = "unchanged"
	Skip      Action = "skip"
)

// Imported is the outcome for one server, which may have several sources.
type Imported struct {
	Name      string             `json:"name"`
	Project   string             `json:"project,omitempty"` // the folder under talaria.projects; empty for a general server
	Action    Action             `json:"action"`
	Reason    string             `json:"reason,omitempty"` // why it was skipped
	Sources   []Source           `json:"sources"`
	Target    string             `json:"target,omitempty"`
	Dir       string             `json:"cwd,omitempty"`
	Env       map[string]string  `json:"env,omitempty"`     // as written to the config
	Headers   map[string]string  `json:"headers,omitempty"` // as written to the config
	Auth      string             `json:"auth,omitempty"`    // "oauth", if it signs in
	Isolate   config.Isolation   `json:"isolate,omitempty"`
	Off       string             `json:"off,omitempty"`
	Include   []string           `json:"include,omitzero"`
	Exclude   []string           `json:"exclude,omitempty"`
	Approve   []string           `json:"approve,omitempty"`
	Trust     string             `json:"trust,omitempty"` // "untrusted", if the tools that are not read-only need approval
	Sandbox   *config.RawSandbox `json:"sandbox,omitempty"`
	Secrets   []string           `json:"secrets,omitempty"` // the variables in .env that now hold its secrets
	Variables []Variable         `json:"variables,omitempty"`
	Notes     []string           `json:"notes,omitempty"`

	// Anonymous is set for a new remote server that has no credentials.
	Anonymous *config.Connection `json:"-"`

	entries []*clientconfig.Server // the clients' entries that the server stands for
}

// RowFor returns the row of the server that stands for a client's entry. Its action is [Skip] if
// there is no such server. The result is nil for an entry that starts Talaria.
func RowFor(rows []*Imported, entry *clientconfig.Server) *Imported {
	for _, row := range rows {
		if slices.Contains(row.entries, entry) || slices.Contains(row.entries, entry.Own()) {
			return row
		}
	}
	return nil
}

// A Source is an entry of another client.
type Source struct {
	Name string `json:"name"`
	clientconfig.Place
}

// ImportOptions say how to import.
type ImportOptions struct {
	KeepBoth bool            // add a server even if the config has one with the same name or target but other settings
	OAuth    map[string]bool // URLs that ask for OAuth
}

func definitionOf(s *clientconfig.Server) Definition {
	d := Definition{OAuth: s.OAuth, Timeout: s.Timeout, ConnectTimeout: s.ConnectTimeout, SecretEnv: s.SecretEnv}
	d.Connection = config.Connection{Command: s.Command, Args: s.Args, Env: s.Env, Dir: s.Dir, URL: s.URL, Headers: s.Headers}
	if s.SSE && s.URL != "" {
		d.Transport = config.SSE
	}
	return d
}

// Import adds other clients' servers as general ones, and returns what it did with each. Identical
// servers become one entry, which has the restrictions of all of them, in whichever project.
func (e *Editor) Import(servers []*clientconfig.Server, options ImportOptions) ([]*Imported, error) {
	batch := e.newImportBatch(servers, options)
	if err := batch.addAll(); err != nil {
		return nil, err
	}
	for _, row := range batch.byName {
		for _, s := range row.entries {
			if s.Place.Project != "" {
				row.note("it belongs to " + s.Place.Project + ", and Talaria offers it in every project")
			}
		}
	}
	return batch.finish()
}

// An importBatch imports servers into one mcp_servers: the general one, or that of a project.
type importBatch struct {
	*Editor
	servers []*clientconfig.Server
	options ImportOptions
	rows    []*Imported
	byName  map[string]*Imported // the rows that are not skipped
}

func (e *Editor) newImportBatch(servers []*clientconfig.Server, options ImportOptions) *importBatch {
	return &importBatch{Editor: e, servers: servers, options: options, rows: []*Imported{}, byName: map[string]*Imported{}}
}

func (b *importBatch) addAll() error {
	for _, s := range b.servers {
		if s.IsTalaria() {
			continue
		}
		row, err := b.place(s)
		if err == nil {
			row.entries = append(row.entries, s)
			err = b.record(row, s)
		}
		if err != nil {
			return fmt.Errorf("importing %q: %w", s.Name, err)
		}
	}
	return nil
}

// place finds or adds the server that stands for s, and returns its row.
func (b *importBatch) place(s *clientconfig.Server) (*Imported, error) {
	cfg, err := b.Config()
	if err != nil {
		return nil, err
	}
	skipped := func(reason string) *Imported { return &Imported{Name: s.Name, Action: Skip, Reason: reason} }
	d := definitionOf(s)
	// A server with the same name or target may be this one with a newer key. Adding a copy would
	// bypass its filters.
	conflict := slices.IndexFunc(cfg.Servers, func(other *config.Server) bool {
		isNew := b.byName[other.Name] != nil && b.byName[other.Name].Action == Add
		return !isNew && other.Project == b.project.Folder && (other.Name == s.Name || cfg.SameTarget(b.asWritten(d.Connection), other))
	})
	switch equivalent := b.findEquivalent(cfg, d.Connection, s.Name); {
	case s.Unusable != "":
		return skipped(s.Unusable), nil
	case strings.TrimSpace(s.Name) == "":
		return skipped("it has no name"), nil
	case equivalent != nil:
		return b.rowNamed(equivalent.Name), nil
	case conflict >= 0 && !b.options.KeepBoth:
		return skipped(fmt.Sprintf("the config has %q, with other settings; pass --keep-both to have both", cfg.Servers[conflict].Name)), nil
	}
	row, err := b.addNew(cfg, s, d)
	if err == nil && b.project.Folder != "" {
		err = b.copyGeneralRestrictions(row, d.Connection)
	}
	return row, err
}

// rowNamed returns the row of a server that the config has.
func (b *importBatch) rowNamed(name string) *Imported {
	return cmp.Or(b.byName[name], &Imported{Name: name, Action: Unchanged})
}

// record adds s to the sources of row, and its restrictions to the row's entry.
func (b *importBatch) record(row *Imported, s *clientconfig.Server) error {
	if len(row.Sources) == 0 {
		b.rows = append(b.rows, row)
	}
	if !slices.ContainsFunc(row.Sources, func(from Source) bool {
		return from.Name == s.Name && from.Path == s.Place.Path && slices.Equal(from.Keys, s.Place.Keys)
	}) {
		row.Sources = append(row.Sources, Source{s.Name, s.Place})
	}
	row.Project = b.project.Folder
	if row.Action == Skip {
		return nil
	}
	b.byName[row.Name] = row
	return b.copyRestrictions(row, s)
}

// finish fills in the rows from the entries as they now are, and returns them.
func (b *importBatch) finish() ([]*Imported, error) {
	cfg, err := b.Config()
	if err != nil {
		return nil, err
	}
	for name, row := range b.byName {
		server, err := b.resolvedServer(name)
		if err != nil {
			return nil, err
		}
		r := b.restrictionsOf(server)
		row.Variables = b.Variables(cfg, name)
		if row.Action == Add {
			row.Target = b.rawTarget(name) // The target of an existing entry is not shown, because it may contain a secret.
		}
		row.Include, row.Approve, row.Sandbox = r.include, r.approve, r.sandbox
		if r.untrusted {
			row.Trust = "untrusted"
		}
		if r.include == nil {
			row.Exclude = r.exclude
		}
	}
	return b.rows, nil
}

// isFree reports whether a new server can take a name. own is the name that its client gives it.
func (b *importBatch) isFree(cfg *config.Config, name, own string) bool {
	_, taken := b.Server(name)
	if b.project.Folder != "" {
		// As in its client, a project's server replaces a general one of its own name.
		taken = b.defines(name) || b.byName[name] != nil || name != own && cfg.Server(name) != nil
	}
	return !taken && b.checkOwnServer(name) == nil
}

// addNew adds a server that cfg does not have. If its name is taken, the client's name is appended.
func (b *importBatch) addNew(cfg *config.Config, s *clientconfig.Server, d Definition) (*Imported, error) {
	row := &Imported{Name: s.Name, Action: Add, Dir: s.Dir}
	base := s.Name + "-" + cmp.Or(string(s.Place.Client), "imported")
	for n := 1; !b.isFree(cfg, row.Name, s.Name); n++ {
		row.Name = base
		if n > 1 {
			row.Name = fmt.Sprintf("%s-%d", base, n)
		}
	}
	if row.Name != s.Name {
		row.Notes = append(row.Notes, fmt.Sprintf("renamed, because %q is a different server", s.Name))
	}
	if d.IsAnonymous() {
		row.Anonymous = new(d.Connection)
		if b.options.OAuth[d.URL] {
			d.OAuth = map[string]string{}
		}
	}
	if d.OAuth != nil {
		row.Auth = "oauth"
	}
	d, keys, err := b.moveRandomKeys(cfg, row.Name, d)
	if err != nil {
		return nil, err
	}
	secrets, err := b.Define(row.Name, d)
	if err != nil {
		return nil, err
	}
	row.Secrets = slices.Compact(slices.Sorted(slices.Values(append(secrets, keys...))))
	row.Env, row.Headers = b.stringMap(row.Name, "env"), b.stringMap(row.Name, "headers")
	return row, b.copyIsolation(row, s)
}

// copyIsolation gives a new entry the isolate of the catalog's manifest for the same server.
func (e *Editor) copyIsolation(row *Imported, s *clientconfig.Server) error {
	m := catalog.Recognize(s.Command, s.Args, s.URL)
	if m == nil || m.Isolate == config.IsolateDefault || s.DependsOnFolder() {
		return nil
	}
	if slices.Contains(m.Transport.Args, "--isolated") {
		// Only one browser can have a profile open, so one for each client needs a profile for each.
		args := strings.Join(s.Args, " ")
		if namesProfile.MatchString(args) {
			return nil
		}
		if !strings.Contains(args, "--isolated") {
			row.note("each client gets its own browser; add --isolated to its args if several use it at once")
		}
	}
	row.Isolate = m.Isolate
	return e.SetKey(row.Name, "isolate", string(m.Isolate))
}

var namesProfile = regexp.MustCompile(`(?i)--user-?data-?dir`)

// note adds a note, unless the row already has it.
func (row *Imported) note(text string) {
	if !slices.Contains(row.Notes, text) {
		row.Notes = append(row.Notes, text)
	}
}

// stringMap returns the mapping under one key of a server's entry, with its values as written.
func (e *Editor) stringMap(server, key string) map[string]string {
	pairs := map[string]string{}
	value, _ := e.doc.Get(e.serversPath(server, key)...)
	items, _ := value.(yamledit.Map)
	for _, item := range items {
		pairs[item.Key] = yamledit.Text(item.Value)
	}
	return pairs
}

// copyRestrictions adds the restrictions of the source s to the row's entry, and its notes to the
// row.
func (e *Editor) copyRestrictions(row *Imported, s *clientconfig.Server) error {
	server, err := e.resolvedServer(row.Name)
	if err != nil {
		return err
	}
	before := e.restrictionsOf(server)
	after := before.narrowedBy(s)
	for _, note := range s.Notes {
		row.note(note)
	}
	for _, glob := range slices.Concat(before.include, s.Include) {
		if strings.Contains(glob, "*") && !slices.Contains(after.include, glob) {
			row.note(fmt.Sprintf("%s is left out of include, since it could admit a tool that is not allowed", glob))
		}
	}
	if s.Off != "" && row.Off == "" {
		row.Off = s.Off + " (" + cmp.Or(s.Place.Client.Title(), s.Place.Path) + ")"
	}
	if row.Action == Unchanged && !after.equal(before) {
		row.Action = Restrict
	}
	return e.restrict(row.Name, before, after)
}
