package config

import "slices"

// overlay returns the mapping base with the entries of the mapping over applied to it, by Hermes's
// rules: two mappings are merged key by key, and any other value replaces the old one. Lists are
// replaced whole. A key without a value changes nothing, where Hermes would let it erase a user's
// restriction. A sandbox is replaced whole, so that the user can't add grants to the administrator's.
// Neither argument is changed.
//
// The entries of base keep their order, and new ones follow them.
func overlay(base, over field) field {
	base.kind, base.children = mapping, slices.Clone(base.children)
	seen := map[string]bool{}
	for _, entry := range over.children {
		hasKey := func(f field) bool { return f.key == entry.key }
		isBlock := func(f field) bool { return hasKey(f) && f.kind == mapping }
		first := slices.IndexFunc(base.children, hasKey)
		hasBlock := slices.ContainsFunc(base.children, isBlock)
		switch {
		case first >= 0 && entry.kind == null:
		case hasBlock && entry.kind == mapping && !seen[entry.key] && !isSandboxBlock(entry):
			overlayBlocks(base.children, entry)
		case first < 0 || seen[entry.key]:
			// A key that over has twice is kept twice, so that the duplicate is reported.
			base.children = append(base.children, entry)
		default:
			rest := slices.DeleteFunc(slices.Clone(base.children[first+1:]), hasKey)
			base.children = slices.Concat(base.children[:first], []field{entry}, rest)
		}
		seen[entry.key] = true
	}
	return base
}

// overlayBlocks applies the mapping over to the mappings among entries that have its key. There are
// several if the key is duplicated. Each entry of over then goes to the last one that has that
// entry, or else to the last of all.
func overlayBlocks(entries []field, over field) {
	remaining := over.children
	last := -1
	for i, block := range slices.Backward(entries) {
		if block.key != over.key || block.kind != mapping {
			continue
		}
		last = max(last, i)
		var matching, others []field
		for _, child := range remaining {
			if block.has(child.key) {
				matching = append(matching, child)
			} else {
				others = append(others, child)
			}
		}
		entries[i], remaining = overlay(block, field{children: matching}), others
	}
	entries[last].children = append(entries[last].children, remaining...)
}

// withLines returns a copy of f in which every line, at any depth, is converted by change.
func (f field) withLines(change func(line int) int) field {
	f.line, f.children = change(f.line), slices.Clone(f.children)
	for i, child := range f.children {
		f.children[i] = child.withLines(change)
	}
	return f
}
