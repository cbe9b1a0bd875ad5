package registry

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Ruling is what the [Policy] of a call's entry makes of that call. The zero value changes nothing.
type Ruling struct {
	Arguments json.RawMessage // what the server gets, or nil for the caller's own arguments
	Broken    []string        // a sentence for each rule that they break
	Flow      string          // why the flow guard makes the call wait, or ""
}

// Reasons returns why a person must be asked about the call, even if a grant covers its tool.
func (r Ruling) Reasons() []string {
	if r.Flow == "" {
		return r.Broken
	}
	return append(slices.Clip(r.Broken), r.Flow)
}

// Concern returns the reasons as one text, which is empty if there are none.
func (r Ruling) Concern() string { return strings.Join(r.Reasons(), " ") }

// NeedsApproval reports whether a call that has been routed and judged must be approved.
func (c *Call) NeedsApproval() bool {
	return c.Entry.NeedsApproval || c.Ruling.Broken != nil || c.Ruling.Flow != ""
}

// FinalArguments returns the arguments that the server gets.
func (c *Call) FinalArguments() json.RawMessage {
	if c.Ruling.Arguments != nil {
		return c.Ruling.Arguments
	}
	return c.Arguments()
}

// ShownArguments returns what a person must see to judge a call. The caller's own arguments are exact, but a
// fixed one comes from the config and is redacted. For a resource it is the URI.
func (c *Call) ShownArguments(redactor *redact.Redactor) json.RawMessage {
	if c.Method == wire.Read {
		return wire.Object{}.With("uri", c.Params.Get("uri")).JSON()
	}
	if c.Ruling.Arguments == nil || len(c.Entry.Policy.Fixed) == 0 || wire.IsWide(c.Ruling.Arguments) {
		return c.FinalArguments()
	}
	arguments := wire.Fields(c.Ruling.Arguments)
	for _, fixed := range wire.Fields(redactor.JSON(c.Entry.Policy.Fixed.JSON())) {
		arguments = arguments.With(fixed.Name, fixed.Value)
	}
	return arguments.JSON()
}

// A GuardAction is something that a result guard did.
type GuardAction string

// The actions. They appear in the activity log.
const (
	ResultRedacted GuardAction = "redacted" // it removed a secret
	ResultFlagged  GuardAction = "flagged"  // it found an injected order
	ResultWithheld GuardAction = "withheld" // it withheld the result for that
	ResultCut      GuardAction = "cut"
)
