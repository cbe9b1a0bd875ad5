package setup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// A projectImport is what the clients' files say about one project.
type projectImport struct {
	servers    []*clientconfig.Server
	narrowings []narrowing
}

// A narrowing is what a project's rules add to a server that is defined outside the project.
type narrowing struct {
	server, restrictions *clientconfig.Server
}

// ImportByProject is like [Editor.Import], but writes a project's servers under talaria.projects. A
// project's rule about one of the user's servers becomes an entry that narrows it in that project
// only. [RowFor] finds the server that stands for each of the clients' entries.
func (e *Editor) ImportByProject(servers []*clientconfig.Server, options ImportOptions) ([]*Imported, error) {
	before, err := e.general().Config()
	if err != nil {
		return nil, err
	}
	general, projects := groupByProject(before, servers)
	batch := e.general().newImportBatch(general, options)
	if err := batch.addAll(); err != nil {
		return nil, err
	}
	rows, err := batch.finish()
	if err != nil {
		return nil, err
	}
	// A folder sorts before those inside it, which may start as a copy of its block.
	for _, folder := range slices.Sorted(maps.Keys(projects)) {
		added, err := e.InProject(folder).importProject(projects[folder], before, rows, options)
		if err != nil {
			return nil, fmt.Errorf("the project %s: %w", folder, err)
		}
		rows = append(rows, added...)
	}
	return rows, nil
}

// groupByProject returns the user's servers, and what belongs to each project's folder. A server
// that would need a project which the config can't name is returned as an unusable one of the user's.
func groupByProject(cfg *config.Config, servers []*clientconfig.Server) (general []*clientconfig.Server, projects map[string]*projectImport) {
	projects = map[string]*projectImport{}
	at := func(folder string) *projectImport {
		folder = cfg.ProjectAt(folder).Folder
		projects[folder] = cmp.Or(projects[folder], &projectImport{})
		return projects[folder]
	}
	isWritable := func(folder string) bool {
		return filepath.IsAbs(folder) && !strings.Contains(folder, "*") && !strings.Contains(folder, "${")
	}
	for _, s := range servers {
		own := s.Own()
		for _, folder := range append(slices.Sorted(maps.Keys(s.Narrowings())), s.Place.Project) {
			// A folder of another system, as in a copied file, holds no project on this one.
			if !isWritable(folder) && (filepath.IsAbs(folder) || folder != "" && folder == s.Place.Project) {
				own.Unusable = cmp.Or(own.Unusable, fmt.Sprintf("talaria.projects can't name its project %q", folder))
			}
		}
		if isWritable(s.Place.Project) {
			p := at(s.Place.Project)
			p.servers = append(p.servers, own)
		} else {
			general = append(general, own)
		}
		for folder, restrictions := range s.Narrowings() {
			if isWritable(folder) {
				p := at(folder)
				p.narrowings = append(p.narrowings, narrowing{s, restrictions})
			}
		}
	}
	return general, projects
}

// importProject imports p into the editor's project. before is the config before the import, and
// earlier are the rows of the general servers and of the folders above this one.
func (e *Editor) importProject(p *projectImport, before *config.Config, earlier []*Imported, options ImportOptions) ([]*Imported, error) {
	// A client prefers the user's private entry to the project's shared one, so that keeps its name.
	slices.SortStableFunc(p.servers, func(a, b *clientconfig.Server) int {
		return cmp.Compare(a.Place.ConfigScope, b.Place.ConfigScope) // "local" sorts before "project".
	})
	withoutBlock := *e.doc
	parent, err := e.copyEnclosingProject(before, p.servers)
	if err != nil {
		return nil, err
	}
	copied := e.doc.String()
	batch := e.newImportBatch(p.servers, options)
	if err := batch.addAll(); err != nil {
		return nil, err
	}
	cfg, err := e.Config()
	if err != nil {
		return nil, err
	}
	for _, n := range p.narrowings {
		outer := RowFor(earlier, n.server)
		if outer == nil || outer.Action == Skip || cfg.Server(outer.Name) == nil {
			continue
		}
		if err := batch.record(batch.rowNamed(outer.Name), n.restrictions); err != nil {
			return nil, fmt.Errorf("restricting %q: %w", outer.Name, err)
		}
	}
	rows, err := batch.finish()
	if err != nil {
		return nil, err
	}
	if e.doc.String() == copied {
		*e.doc = withoutBlock // The project adds nothing to the one that holds it.
		return rows, nil
	}
	home := before.Expand("${userHome}")
	for _, row := range batch.byName {
		if parent != "" {
			row.note("this project starts as a copy of " + parent + ", which holds it")
		}
		if filepath.IsAbs(home) && before.ProjectAt(home).Folder == e.project.Folder {
			row.note("its project is your home folder, so this holds in each folder below it that is not a project itself")
		}
	}
	return rows, nil
}

// copyEnclosingProject starts a new project's block as a copy of the block that it will hide, since
// only the deepest project applies. It returns the folder that it copied from, if any. A block that
// this import has added is copied only within one repository, where the clients apply it too. The
// entries that servers replace are left out.
func (e *Editor) copyEnclosingProject(before *config.Config, servers []*clientconfig.Server) (string, error) {
	if e.project.Line != 0 {
		return "", nil
	}
	now, err := e.general().Config()
	if err != nil {
		return "", err
	}
	root := repositoryRoot(e.project.Folder)
	for dir := e.project.Folder; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if now.ProjectAt(dir).Line != 0 && (dir == root || before.ProjectAt(dir).Line != 0) {
			return dir, e.copyProject(e.InProject(dir), servers)
		}
	}
	return "", nil
}

// repositoryRoot returns the root of the repository that holds folder, or "".
func repositoryRoot(folder string) string {
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// copyProject writes the block of parent's project as that of the editor's.
func (e *Editor) copyProject(parent *Editor, servers []*clientconfig.Server) error {
	cfg, err := parent.Config()
	if err != nil {
		return err
	}
	var entries yamledit.Map
	for _, item := range parent.Servers() {
		entry, isMap := item.Value.(yamledit.Map)
		if server := cfg.Server(item.Key); isMap && server != nil && parent.defines(item.Key) {
			if slices.ContainsFunc(servers, func(s *clientconfig.Server) bool {
				return s.Name == item.Key && s.Unusable == "" && !cfg.SameTarget(parent.asWritten(definitionOf(s).Connection), server)
			}) {
				continue
			}
			if server.Connection.Command != "" {
				item.Value = entry.With("cwd", server.Connection.Dir)
			}
		}
		entries = append(entries, item)
	}
	value, _ := e.doc.Get(parent.projectPath()...)
	block, _ := value.(yamledit.Map)
	block = block.Without(serversKey)
	if len(entries) > 0 {
		block = block.With(serversKey, entries)
	}
	if len(block) == 0 {
		return nil
	}
	return e.doc.Set(e.projectPath(), block)
}

// asWritten returns raw as the config reads it from the editor's mcp_servers. A project's server
// runs in the project unless it has a cwd.
func (e *Editor) asWritten(raw config.Connection) config.Connection {
	if raw.Command != "" && raw.Dir == "" {
		raw.Dir = e.project.Folder
	}
	return raw
}

// findEquivalent returns the server of cfg that is the same as raw, or nil. In a project it may be a
// general one, unless another of the project's servers is about to replace that.
func (b *importBatch) findEquivalent(cfg *config.Config, raw config.Connection, name string) *config.Server {
	if b.project.Folder == "" {
		return cfg.FindEquivalent(raw, name)
	}
	if own := cfg.FindEquivalent(b.asWritten(raw), name); own != nil && own.Project != "" {
		return own
	}
	general := cfg.FindEquivalent(raw, name)
	if general == nil || general.Name == name {
		return general
	}
	// Under another name, the general server of this name would stay visible, which the client hides.
	if cfg.Server(name) != nil || slices.ContainsFunc(b.servers, func(s *clientconfig.Server) bool { return s.Name == general.Name }) {
		return nil
	}
	return general
}

// copyGeneralRestrictions gives a project's new server the restrictions of each general server with
// the same command line or URL, which it could otherwise be used to get round.
func (e *Editor) copyGeneralRestrictions(row *Imported, raw config.Connection) error {
	general := e.general()
	cfg, err := general.Config()
	if err != nil {
		return err
	}
	for _, server := range cfg.Servers {
		anywhere := raw
		anywhere.Dir = server.Connection.Dir
		if !cfg.SameTarget(anywhere, server) {
			continue
		}
		r := general.restrictionsOf(server)
		from := &clientconfig.Server{Place: clientconfig.Place{Path: cfg.Path}, Include: r.include, Approve: r.approve, Untrusted: r.untrusted, Sandbox: r.sandbox}
		if r.include == nil {
			from.Exclude = r.exclude
		}
		if r.off {
			from.Off = fmt.Sprintf("the general server %q is disabled", server.Name)
		}
		if from.IsRestricted() {
			row.note(fmt.Sprintf("it gets the restrictions of the general server %q, which has the same command line or URL", server.Name))
			if err := e.copyRestrictions(row, from); err != nil {
				return err
			}
		}
	}
	return nil
}
