package yamledit

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Set puts a value at a path of keys, and adds any missing mappings on the way. A mapping that
// replaces a mapping is written key by key, so the text of unchanged keys is kept.
func (d *Doc) Set(path []string, v Value) error {
	v, err := normalize(v)
	if err != nil {
		return err
	}
	draft := *d
	if err := draft.set(path, v); err != nil {
		return err
	}
	*d = draft
	return nil
}

func (d *Doc) set(path []string, v Value) error {
	if old, ok := d.Get(path...); ok && equal(old, v) {
		return nil
	}
	r, err := d.resolvePath(path)
	if err != nil {
		return err
	}
	if m, ok := v.(Map); ok && len(m) > 0 && r.complete() && r.last().isOwnMapping() {
		return d.setKeys(path, m)
	}
	return d.replace(r, v)
}

// setKeys makes the mapping at path equal to m, one key at a time. If it fails, d may be partly
// changed.
func (d *Doc) setKeys(path []string, m Map) error {
	old, _ := d.Get(path...)
	for _, e := range m {
		if err := d.set(append(slices.Clip(path), e.Key), e.Value); err != nil {
			return err
		}
	}
	for _, e := range old.(Map) {
		if m.index(e.Key) < 0 {
			if err := d.Delete(append(slices.Clip(path), e.Key)); err != nil {
				return err
			}
		}
	}
	return nil
}

// replace writes v as a whole at the end of r.
func (d *Doc) replace(r resolvedPath, v Value) error {
	if r.complete() && r.last().inherited {
		r.locations = r.locations[:len(r.locations)-1] // Add a key beside <<, which overrides the merged one.
	}
	want := withValue(d.value, r.path, v)
	// missing is v, wrapped in a mapping for each key of the path that does not exist yet.
	missing := withValue(nil, r.path[len(r.locations):], v)
	at := r.last()
	container := d.lastValue(r)
	switch {
	case !r.complete() && !isNull(container) && len(container.Content) > 0:
		return d.commit(r, d.planAdd(container, missing), want)
	case at == nil:
		return d.commit(r, d.planFirst(missing.(Map)), want)
	}
	if err := d.checkAnchorsUnused(at.value); err != nil {
		return err
	}
	return d.commit(r, d.planReplace(at, missing), want)
}

// Unshare replaces an alias, or a value that comes from a merge key, by a copy.
func (d *Doc) Unshare(path []string) error {
	r, err := d.resolvePath(path)
	if err != nil || !r.complete() {
		return err
	}
	v, _ := d.Get(path...)
	return d.replace(r, v)
}

// Delete removes a key, if it is there.
func (d *Doc) Delete(path []string) error {
	r, err := d.resolvePath(path)
	if err != nil || !r.complete() {
		return err
	}
	at := r.last()
	above := resolvedPath{path[:len(path)-1], r.locations[:len(path)-1]}
	if source := mergedFrom(d.lastValue(above), path[len(path)-1]); source != nil {
		return fmt.Errorf("%s comes from the anchor &%s (line %d) through <<, so it can't be removed here; remove it there",
			dotted(path), source.Anchor, source.Line)
	}
	if err := d.checkAnchorsUnused(at.key, at.value); err != nil {
		return err
	}
	parent, _ := d.Get(above.path...)
	want := withValue(d.value, above.path, parent.(Map).Without(path[len(path)-1]))
	isRemoved := func(i int) bool { return at.parent.Content[2*i] == at.key }
	return d.commit(resolvedPath{path, above.locations}, d.planRemove(above.definition(d), at.parent, isRemoved), want)
}

// Append adds strings to the list at path. A missing or null value counts as
// an empty list, and a scalar as a list of one.
func (d *Doc) Append(path []string, items ...string) error {
	r, err := d.resolvePath(path)
	if err != nil || len(items) == 0 {
		return err
	}
	old, _ := d.Get(path...)
	if _, ok := old.(Map); ok {
		return fmt.Errorf("%s (line %d) is not a list", dotted(path), r.last().key.Line)
	}
	added, _ := normalize(items)
	list := slices.Concat(Items(old), Items(added))
	if holder := d.lastValue(r); r.complete() && len(holder.Content) > 0 {
		return d.commit(r, d.planAdd(holder, added), withValue(d.value, path, list))
	}
	return d.replace(r, list)
}

// Remove deletes the items for which matches returns true from the list at path. The list stays
// even if it is then empty. A scalar counts as a list of one.
func (d *Doc) Remove(path []string, matches func(item Value) bool) error {
	r, err := d.resolvePath(path)
	if err != nil {
		return err
	}
	old, _ := d.Get(path...)
	items := Items(old)
	kept := slices.DeleteFunc(slices.Clone(items), matches)
	if len(kept) == len(items) {
		return nil
	}
	list := d.lastValue(r)
	if list.Kind != yaml.SequenceNode {
		return d.replace(r, kept)
	}
	isRemoved := func(i int) bool { return matches(items[i]) }
	var removed []*yaml.Node
	for i, item := range list.Content {
		if isRemoved(i) {
			removed = append(removed, item)
		}
	}
	if err := d.checkAnchorsUnused(removed...); err != nil {
		return err
	}
	return d.commit(r, d.planRemove(r.definition(d), list, isRemoved), withValue(d.value, path, kept))
}

// commit applies the first plan whose result parses to want. If there is none, it returns a
// [*SharedError] when an anchor is the cause, and otherwise a general error.
func (d *Doc) commit(r resolvedPath, plans []plan, want Value) error {
	var shared *SharedError
	for _, p := range plans {
		if !utf8.ValidString(d.text) && p.inserts("\uFFFD") {
			return fmt.Errorf("%s has text that is not valid UTF-8, which this edit would lose; save the file as UTF-8", dotted(r.path))
		}
		next, err := Parse(p.apply(d.text))
		if err != nil {
			continue
		}
		others := differences(want, next.value, nil)
		if len(others) == 0 {
			*d = *next
			return nil
		}
		if shared == nil {
			shared = r.sharedError(others)
		}
	}
	if shared != nil {
		return shared
	}
	return fmt.Errorf("%s is written in a way that can't be edited safely; change it by hand", dotted(r.path))
}

func dotted(path []string) string { return strings.Join(path, ".") }
