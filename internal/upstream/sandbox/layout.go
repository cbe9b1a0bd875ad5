package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// An exclusion is a file or folder that the process must not read.
type exclusion struct {
	location
	// coverable says whether the back end can hide it inside a readable folder. A mount over a file ends
	// when the file is replaced, which is how Talaria saves its own, so those files are not coverable.
	coverable bool
}

// A layout works out the rules for a policy, in the same way for every back end.
type layout struct {
	byPath     map[string]helper.Rule
	exclusions []exclusion
	// untrusted lists the folders whose content the process or its authors control. A link in one of them
	// must not lead to further access at the next start.
	untrusted  []string
	missing    []string // the folders to write that don't exist yet
	home       string   // the private home, or ""
	userHome   string   // the real home, or ""
	commandDir string   // the folder in which the command would run without a sandbox
}

// newLayout returns the layout for the system and a policy. It fails if a grant can't be enforced.
func newLayout(p Policy, canHide bool) (*layout, error) {
	l := &layout{byPath: map[string]helper.Rule{}}
	if p.UserHome != "" {
		l.userHome = locate(p.UserHome).path
	}
	for _, path := range p.Hidden {
		at := locate(path)
		l.exclusions = append(l.exclusions, exclusion{at, canHide && at.isDir()})
	}
	for _, path := range slices.Concat(p.Masked, rootOnlyFiles()) {
		if at := locate(path); at.info != nil {
			l.exclusions = append(l.exclusions, exclusion{location{path: at.path, info: at.info}, canHide})
		}
	}
	if err := checkNarrowing(p.Grants); err != nil {
		return nil, err
	}
	l.untrusted = writableFolders(p.Grants)
	for _, path := range p.Grants.Read {
		if err := l.addGrant(path, helper.Read, canHide); err != nil {
			return nil, fmt.Errorf("sandbox.read has %s, %w", path, err)
		}
	}
	for _, path := range p.Grants.Write {
		if err := l.addGrant(path, helper.Write, canHide); err != nil {
			return nil, fmt.Errorf("sandbox.write has %s, %w", path, err)
		}
	}
	if p.Home != "" {
		l.home = l.addOwn(p.Home)
	}
	for _, path := range slices.Concat(strings.Fields(systemPaths), p.Runtime) {
		l.addNeeded(locate(path))
	}
	for _, path := range p.Runtime {
		l.untrusted = append(l.untrusted, locate(path).path)
	}
	return l, nil
}

// checkNarrowing returns an error if one of a project's grants leads, through a link, out of the general
// server's folders.
func checkNarrowing(grants config.Sandbox) error {
	outer := slices.Concat(grants.OuterRead, grants.OuterWrite)
	if outer == nil {
		return nil
	}
	for _, path := range slices.Concat(grants.Read, grants.Write) {
		allowed := outer
		if slices.Contains(grants.Write, path) {
			allowed = grants.OuterWrite
		}
		target := locate(path).path
		if !slices.ContainsFunc(allowed, func(folder string) bool { return within(target, locate(folder).path) }) {
			return fmt.Errorf("the project's sandbox has %s, which leads through a link to %s, and the general server's sandbox does not allow that", path, target)
		}
	}
	return nil
}

// rootOnlyFiles returns the system's secrets that a process of root could read, since it owns them.
func rootOnlyFiles() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	hostKeys, _ := filepath.Glob("/etc/ssh/ssh_host_*_key")
	return append(hostKeys, "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private")
}

func (l *layout) add(r helper.Rule) {
	if r.Kind > l.byPath[r.Path].Kind {
		l.byPath[r.Path] = r
	}
}

func (l *layout) addLinks(links []link) {
	for _, each := range links {
		l.add(helper.Rule{Path: each.path, Kind: helper.Link, Target: each.target})
	}
}

// addOwn adds a folder that Talaria has made for the process to write, and returns its real path.
func (l *layout) addOwn(folder string) string {
	path := locate(folder).path
	l.add(helper.Rule{Path: path, Kind: helper.Write})
	l.untrusted = append(l.untrusted, path)
	return path
}

// addGrant adds a path that the user has granted. Its error continues a sentence that names the path.
func (l *layout) addGrant(path string, kind helper.RuleKind, canHide bool) error {
	at := locate(path)
	if at.path == "/" || within(at.path, "/proc") {
		return errors.New("which would expose other processes; name the folders that it needs")
	}
	for _, each := range at.links {
		for _, folder := range l.untrusted {
			if within(each.path, folder) && !within(at.path, folder) {
				return fmt.Errorf("which leaves a writable folder through the link %s, and the server could have made that; name the real folder", each.path)
			}
		}
	}
	for _, e := range l.exclusions {
		if err := l.checkExclusion(e, at.path, kind, canHide); err != nil {
			return err
		}
	}
	if at.info == nil && kind == helper.Read {
		return nil
	} else if at.info == nil {
		l.missing = append(l.missing, at.path)
	}
	l.addLinks(at.links)
	l.add(helper.Rule{Path: at.path, Kind: kind})
	return nil
}

// checkExclusion returns an error if granting a folder would let the process read or replace e.
func (l *layout) checkExclusion(e exclusion, folder string, kind helper.RuleKind, canHide bool) error {
	// isExposed is false for a path that is inside another excluded folder, which is checked itself.
	isExposed := func(path string) bool {
		return within(path, folder) && !slices.ContainsFunc(l.exclusions, func(other exclusion) bool {
			return other.path != path && within(path, other.path)
		})
	}
	switch {
	case within(folder, e.path):
		return fmt.Errorf("but no server may have %s or anything in it; use another folder", e.path)
	case kind == helper.Write && slices.ContainsFunc(e.links, func(each link) bool { return isExposed(each.path) }):
		return fmt.Errorf("which holds a link to %s that the server could replace; name narrower folders", e.path)
	case !isExposed(e.path), e.coverable, e.info == nil && kind == helper.Read:
		return nil
	case !canHide && e.isDir():
		return fmt.Errorf("which holds %s, and only user namespaces can hide that: name narrower folders; %s", e.path, allowNamespaces)
	}
	return fmt.Errorf("which holds %s, and that can't be hidden there; name narrower folders", e.path)
}

// addNeeded adds a part of the system or of the program, if it exists. If it holds something that can't
// be hidden, its other entries are added one by one.
func (l *layout) addNeeded(at location) {
	isExcluded := func(e exclusion) bool { return e.path == at.path }
	if at.info == nil || at.path == l.userHome || at.passesLinkIn(l.untrusted) || slices.ContainsFunc(l.exclusions, isExcluded) {
		return
	}
	l.addLinks(at.links)
	isExposed := func(e exclusion) bool { return e.info != nil && !e.coverable && within(e.path, at.path) }
	if !slices.ContainsFunc(l.exclusions, isExposed) && !within(l.userHome, at.path) {
		l.add(helper.Rule{Path: at.path, Kind: helper.Read})
		return
	}
	entries, _ := os.ReadDir(at.path) // What can't be listed stays out of reach.
	for _, entry := range entries {
		child := location{path: filepath.Join(at.path, entry.Name())}
		if target, err := os.Readlink(child.path); err == nil {
			l.addLinks([]link{{child.path, target}})
		} else {
			child.info, _ = entry.Info()
			l.addNeeded(child)
		}
	}
}

// rules returns the rules that have an effect, each after those for the folders above it.
func (l *layout) rules() []helper.Rule {
	all := maps.Clone(l.byPath)
	for _, e := range l.exclusions {
		if e.info != nil {
			all[e.path] = helper.Rule{Path: e.path, Kind: helper.Hide}
		}
	}
	kept := map[string]helper.Rule{}
	for _, path := range slices.Sorted(maps.Keys(all)) {
		r, above := all[path], ruleFor(kept, filepath.Dir(path))
		isInGrant := above.Kind == helper.Read || above.Kind == helper.Write
		if r.Kind == helper.Hide && !isInGrant || isInGrant && r.Kind <= above.Kind {
			continue
		}
		kept[path] = r
		// The folders between a writable one and a hidden one get rules too. That makes them mount points,
		// which the process can't rename in order to put its own files at the hidden path.
		for dir := filepath.Dir(path); r.Kind == helper.Hide && above.Kind == helper.Write && dir != above.Path; dir = filepath.Dir(dir) {
			kept[dir] = helper.Rule{Path: dir, Kind: helper.Write}
		}
	}
	return slices.SortedFunc(maps.Values(kept), func(a, b helper.Rule) int { return strings.Compare(a.Path, b.Path) })
}

// ruleFor returns the deepest rule at or above a path, or the zero rule.
func ruleFor(rules map[string]helper.Rule, path string) helper.Rule {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if r, ok := rules[path]; ok {
			return r
		}
	}
	return helper.Rule{}
}

// isReadable reports whether the process may read a path that passes through no link.
func (l *layout) isReadable(path string) bool {
	r := ruleFor(l.byPath, path)
	isHidden := func(e exclusion) bool { return within(path, e.path) && within(e.path, r.Path) }
	return r.Kind >= helper.Read && !slices.ContainsFunc(l.exclusions, isHidden)
}
