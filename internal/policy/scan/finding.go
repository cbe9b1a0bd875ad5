// Package scan looks, offline, for text in a server's definitions and results that would turn a
// model against its user. Create a [Scanner] with [New], and call [Scanner.Definition] for a
// definition, [Scanner.Result] for a text of a result, or [Scanner.Command] for a server's command
// line.
//
// Each string of a definition goes through these steps:
//
//  1. It is normalised, which removes invisible characters and look-alike
//     letters (normalise.go, lookalikes.go).
//  2. It is split into tokens (token.go), and their phrases are looked up in the
//     lexicon, which sorts phrases into classes such as "send" (lexicon.go).
//  3. Patterns over those classes produce signals, such as "addresses the
//     model" (match.go).
//  4. Rules combine nearby signals into findings (evaluate.go).
//  5. Whatever the string decodes to, from base64 or a cipher for example, goes
//     through the same steps (decode.go and respell.go).
//
// A text of a result goes through the same steps, in windows and with fewer rules (result.go).
//
// The phrases, patterns and rules are text files in the rules folder, which ruleset.go compiles.
package scan

// A Severity is how sure a rule is that what it found is hostile.
type Severity string

// The severities. A high finding holds a definition back; the others warn.
const (
	High   Severity = "high"
	Medium Severity = "medium"
	Low    Severity = "low"
)

// A Finding is one place where a rule matched. Its Excerpt and Match quote the normalised or
// decoded text, which may differ from what the server sent.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Reason   string   `json:"reason"`
	Place    string   `json:"place"`   // such as inputSchema.properties.path.description
	Excerpt  string   `json:"excerpt"` // Match and the text around it
	Match    string   `json:"match"`
}
