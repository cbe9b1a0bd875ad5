package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A RawSandbox is a sandbox as it is written, with its variables not filled in. It comes from a manifest,
// another client's file or a command line.
type RawSandbox struct {
	Read    []string `json:"read,omitempty"`
	Write   []string `json:"write,omitempty"`
	Network []string `json:"network,omitempty"` // the hosts, or the one word all
}

// AllowsAllHosts reports whether the sandbox has network: all.
func (r *RawSandbox) AllowsAllHosts() bool { return slices.Equal(r.Network, []string{"all"}) }

// Texts returns all of the sandbox's values. r may be nil.
func (r *RawSandbox) Texts() []string {
	if r == nil {
		return nil
	}
	return slices.Concat(r.Read, r.Write, r.Network)
}

// String describes the sandbox for people. It returns "" for nil.
func (r *RawSandbox) String() string {
	if r == nil {
		return ""
	}
	list := func(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }
	return fmt.Sprintf("read %s; write %s; network %s", list(r.Read), list(r.Write), list(r.Network))
}

// UnmarshalYAML reads true, or a block in which each key has a value or a list.
func (r *RawSandbox) UnmarshalYAML(node *yaml.Node) error {
	if node.Value == "true" {
		return nil
	}
	var block map[string]yaml.Node
	if node.Decode(&block) != nil {
		return errors.New("sandbox must be true, or a block with read, write and network")
	}
	for key, value := range block {
		list := map[string]*[]string{"read": &r.Read, "write": &r.Write, "network": &r.Network}[key]
		switch {
		case list == nil:
			return fmt.Errorf("sandbox.%s is unknown; write read, write or network", printableKey(key))
		case key == "network" && value.Value == "none":
		case value.Kind == yaml.ScalarNode:
			*list = []string{value.Value}
		case value.Decode(list) != nil:
			return fmt.Errorf("sandbox.%s must be a list", key)
		}
	}
	return nil
}
