package registry

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
)

// A PolicySummary is a tool's effective policy, as talaria tools show and the console present it.
type PolicySummary struct {
	Approval          bool            `json:"approval"` // whether each call needs an approval or a grant
	Fixed             json.RawMessage `json:"fixed,omitempty"`
	Require           []RuleSummary   `json:"require,omitempty"`
	Labels            []string        `json:"labels,omitempty"`
	Results           ResultsSummary  `json:"results,omitzero"`
	HasOwnDescription bool            `json:"description_overridden,omitempty"`
}

// A RuleSummary is one [Rule].
type RuleSummary struct {
	Argument  string          `json:"argument"`
	Schema    json.RawMessage `json:"schema,omitempty"`
	Under     []string        `json:"under,omitempty"`
	Hosts     []string        `json:"hosts,omitempty"`
	Otherwise string          `json:"otherwise"`
}

// A ResultsSummary has the keys of a server's results block that are on.
type ResultsSummary struct {
	Secrets  string `json:"secrets,omitempty"`
	Scan     string `json:"scan,omitempty"`
	MaxChars int    `json:"max_chars,omitempty"`
}

// SummarizePolicy returns the entry's effective policy, without secrets.
func (e *Entry) SummarizePolicy(redactor *redact.Redactor) PolicySummary {
	summary := PolicySummary{Approval: e.NeedsApproval}
	p := e.Policy
	if p == nil {
		return summary
	}
	summary.Labels, summary.HasOwnDescription = p.Labels.Names(), p.Description != ""
	summary.Results = ResultsSummary{Scan: string(p.Results.Scan), MaxChars: p.Results.MaxChars}
	if p.Results.Redact {
		summary.Results.Secrets = "redact"
	}
	if len(p.Fixed) > 0 {
		summary.Fixed = redactor.JSON(p.Fixed.JSON())
	}
	for _, r := range p.Rules {
		rule := r.Summary()
		if rule.Schema != nil {
			rule.Schema = redactor.JSON(rule.Schema)
		}
		summary.Require = append(summary.Require, rule)
	}
	return summary
}

// Summary returns the rule as it is presented.
func (r Rule) Summary() RuleSummary {
	summary := RuleSummary{Argument: r.Argument, Schema: r.Schema, Under: r.Under, Otherwise: "deny"}
	for _, host := range r.Hosts {
		summary.Hosts = append(summary.Hosts, host.String())
	}
	if r.Ask {
		summary.Otherwise = "ask"
	}
	return summary
}

// Sentence states the rule, as in `"path" must be a path under /notes`.
func (r RuleSummary) Sentence() string {
	var parts []string
	if r.Under != nil {
		parts = append(parts, "be a path under "+strings.Join(r.Under, " or "))
	}
	if r.Hosts != nil {
		parts = append(parts, "be an http or https URL on "+strings.Join(r.Hosts, " or "))
	}
	if r.Schema != nil {
		parts = append(parts, "match the schema "+string(r.Schema))
	}
	if parts == nil {
		parts = []string{"be given"}
	}
	return fmt.Sprintf("%q must %s", r.Argument, strings.Join(parts, " and "))
}

// Sentences describes the policy for a person. It returns nil if nothing applies.
func (s PolicySummary) Sentences() (sentences []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			sentences = append(sentences, fmt.Sprintf(format, args...))
		}
	}
	add(s.Approval, `Each call needs an approval, or an earlier "always".`)
	add(s.HasOwnDescription, "The description is from the config.")
	add(s.Fixed != nil, "Every call gets the arguments %s.", s.Fixed)
	for _, r := range s.Require {
		add(r.Otherwise == "ask", "The argument %s, or else the call waits for a person.", r.Sentence())
		add(r.Otherwise != "ask", "The argument %s, or else the call is denied.", r.Sentence())
	}
	add(s.Labels != nil, "The flow guard counts it as %s.", strings.Join(s.Labels, " and "))
	add(s.Results.Secrets != "", "Secrets are removed from its results.")
	add(s.Results.Scan == "warn", "A result with an injected order gets a warning.")
	add(s.Results.Scan == "block", "A result with an injected order is withheld.")
	add(s.Results.MaxChars > 0, "A result is cut after %d characters.", s.Results.MaxChars)
	return sentences
}
