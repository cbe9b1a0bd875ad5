package guard

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/policy/scan"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A Change is how a definition differs from its pin.
type Change string

// The changes.
const (
	Added   Change = "added"
	Changed Change = "changed"
)

// A Report is a definition that has findings, or that is not the pinned one. It
// holds no secret.
type Report struct {
	Server     string          `json:"server"`
	Kind       string          `json:"kind"`
	Name       string          `json:"name"` // the server's own
	Digest     string          `json:"digest"`
	Findings   []scan.Finding  `json:"findings"`
	Change     Change          `json:"change,omitempty"`
	Diff       []string        `json:"diff,omitempty"`
	Approved   bool            `json:"approved"`
	Held       string          `json:"held,omitempty"` // why
	Filtered   bool            `json:"filtered"`       // the config hides it anyway
	Definition json.RawMessage `json:"definition"`

	item *registry.Item
}

// Target names the case as tools approve takes it.
func (c *Report) Target() string { return c.Server + ":" + c.Name }

// HasHigh reports whether any finding is high.
func (c *Report) HasHigh() bool { return slices.ContainsFunc(c.Findings, isHigh) }

func isHigh(f scan.Finding) bool { return f.Severity == scan.High }

// Held and warning texts name rules and never quote the server, as a model may read them.

func (c *Report) warning() string {
	var remarks []string
	switch c.Change {
	case Added:
		remarks = append(remarks, "it is new since the server was first seen")
	case Changed:
		remarks = append(remarks, "it has changed since it was pinned")
	}
	if len(c.Findings) > 0 {
		remarks = append(remarks, "the scan found "+rulesOf(c.Findings))
	}
	if c.Approved || remarks == nil {
		return ""
	}
	return c.advise(strings.Join(remarks, ", and "))
}

func (c *Report) advise(text string) string {
	return fmt.Sprintf("%s; see talaria scan %s", text, c.Server)
}

func rulesOf(findings []scan.Finding) string {
	rules := make([]string, len(findings))
	for i, f := range findings {
		rules[i] = f.Rule
	}
	slices.Sort(rules)
	return strings.Join(slices.Compact(rules), ", ")
}
