package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// flattenRoot turns the root into one object, because no provider accepts anyOf
// there. The object has the properties of every branch and requires what all
// branches require. Its description lists what each branch requires.
func flattenRoot(root *node) *node {
	var groups propertyGroups
	var choices []string
	timesRequired := map[string]int{}
	for _, branch := range root.anyOf {
		groups.add(branch.properties)
		choices = append(choices, "("+strings.Join(branch.required, ", ")+")")
		for _, name := range branch.required {
			timesRequired[name]++
		}
	}
	ofBranches := groups.combine(func(schemas []*node) *node { return union(&node{}, schemas) })

	flat := ofType("object")
	flat.setProperties(distinctBy(slices.Concat(root.properties, ofBranches), func(p property) string { return p.name }))
	flat.copyKeyword("description", root)
	flat.copyKeyword("additionalProperties", root)
	choices = slices.Compact(choices)
	if len(choices) > 1 && !slices.Contains(choices, "()") {
		flat.describe("Give one of these sets of arguments: " + strings.Join(choices, " or ") + ".")
	}
	required := slices.Clone(root.required)
	if len(root.anyOf) > 0 {
		for _, name := range root.anyOf[0].required {
			if timesRequired[name] == len(root.anyOf) {
				required = append(required, name)
			}
		}
	}
	flat.setRequired(required)
	return flat
}

// renameArguments renames the root's properties whose names the dialect refuses.
// It also returns a map from each new name to the original one.
func (d Dialect) renameArguments(root *node) (*node, map[string]string) {
	taken := propertyNames(root)
	originalNames, newNames := map[string]string{}, map[string]string{}
	// nextSuffix keeps the search for a free name from trying any number twice.
	nextSuffix := map[string]int{}
	properties := slices.Clone(root.properties)
	for i, p := range properties {
		name := d.argumentName(p.name)
		if name == p.name {
			continue
		}
		prefix := fmt.Sprintf("%.56s_", name)
		for suffix := max(i, nextSuffix[prefix]); taken[name]; suffix++ {
			name = prefix + strconv.Itoa(suffix)
			nextSuffix[prefix] = suffix + 1
		}
		taken[name] = true
		originalNames[name], newNames[p.name] = p.name, name
		properties[i].name = name
	}
	required := slices.Clone(root.required)
	for i, name := range required {
		if newName, ok := newNames[name]; ok {
			required[i] = newName
		}
	}
	renamed := root.clone()
	renamed.setProperties(properties)
	renamed.setRequired(required)
	return renamed, originalNames
}

func propertyNames(n *node) map[string]bool {
	names := make(map[string]bool, len(n.properties))
	for _, p := range n.properties {
		names[p.name] = true
	}
	return names
}
