// Package scan looks, offline, for text in a server's definitions that would
// turn a model against its user.
package scan

// A Severity is how sure a rule is that what it found is hostile.
type Severity string

// The severities. A high finding holds a definition back; the others warn.
const (
	High   Severity = "high"
	Medium Severity = "medium"
	Low    Severity = "low"
)

// A Finding is one place where a rule matched.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Reason   string   `json:"reason"`
	Place    string   `json:"place"`   // such as inputSchema.properties.path.description
	Excerpt  string   `json:"excerpt"` // Match and the text around it
	Match    string   `json:"match"`
}
