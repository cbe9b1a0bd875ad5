package catalog

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Override is the part of the config's overrides that a manifest may have. All its values are text.
type Override struct {
	Fixed   map[string]string            `yaml:"fixed"`   // by argument
	Require map[string]map[string]string `yaml:"require"` // by argument, and then by keyword
	Other   map[string]yaml.Node         `yaml:",inline"`
}

// A Setting is one value in a server's entry.
type Setting struct {
	Path  []string `json:"path"` // the keys that lead to it
	Value string   `json:"value"`
}

// OverrideSettings returns the manifest's overrides as settings, sorted by path.
func (m *Manifest) OverrideSettings() (settings []Setting) {
	for tool, override := range m.Overrides {
		for argument, value := range override.Fixed {
			settings = append(settings, Setting{[]string{"overrides", tool, "fixed", argument}, value})
		}
		for argument, rule := range override.Require {
			for keyword, value := range rule {
				settings = append(settings, Setting{[]string{"overrides", tool, "require", argument, keyword}, value})
			}
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return slices.CompareFunc(a.Path, b.Path, strings.Compare) })
	return settings
}
