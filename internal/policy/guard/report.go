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
func (r *Report) Target() string { return r.Server + ":" + r.Name }

// HasHigh reports whether any finding is high.
func (r *Report) HasHigh() bool { return slices.ContainsFunc(r.Findings, isHigh) }

func isHigh(f scan.Finding) bool { return f.Severity == scan.High }

// Held and warning texts name rules and never quote the server, as a model may read them.

func (r *Report) warning() string {
	var remarks []string
	switch r.Change {
	case Added:
		remarks = append(remarks, "it is new since the server was first seen")
	case Changed:
		remarks = append(remarks, "it has changed since it was pinned")
	}
	if len(r.Findings) > 0 {
		remarks = append(remarks, "the scan found "+rulesOf(r.Findings))
	}
	if r.Approved || remarks == nil {
		return ""
	}
	return r.withAdvice(strings.Join(remarks, ", and "))
}

func (r *Report) withAdvice(text string) string {
	return fmt.Sprintf("%s; see talaria scan %s", text, r.Server)
}

func rulesOf(findings []scan.Finding) string {
	rules := make([]string, len(findings))
	for i, f := range findings {
		rules[i] = f.Rule
	}
	slices.Sort(rules)
	return strings.Join(slices.Compact(rules), ", ")
}
