package registry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Caller is on whose behalf a call is made. The zero value may do nothing.
type Caller struct {
	// Principal owns sessions, tasks, parked calls and grants. No later token inherits it.
	Principal string
	Scope     Scope
	// Admin may look at and manage the gateway itself.
	Admin bool

	// Lease, if set, ends when the caller's access does, and all that the caller has open must end with it.
	Lease context.Context
	// Renew, if set, is when a credential lapses that its holder is expected to
	// replace. Standing streams end then, while sessions and calls go on.
	Renew time.Time
	// Quota, if set, is shared by all requests of the principal.
	Quota *Quota
}

// LocalUser returns the person who started this process, who may use all that it offers.
func LocalUser() Caller {
	return Caller{Principal: "local", Scope: Scope{All: true, Private: true}, Admin: true}
}

// Ended returns why the caller's access has ended, or nil while it lasts.
func (c *Caller) Ended() error {
	if c.Lease == nil || c.Lease.Err() == nil {
		return nil
	}
	return context.Cause(c.Lease)
}

// Bind returns a context that also ends with the caller's lease.
func (c *Caller) Bind(ctx context.Context) (_ context.Context, release func()) {
	if c.Lease == nil {
		return ctx, func() {}
	}
	bound, cancel := context.WithCancelCause(ctx)
	stop := c.OnEnd(cancel)
	return bound, func() {
		stop()
		cancel(nil)
	}
}

// OnEnd tells ended what to say to open calls, once the caller's access has ended.
func (c *Caller) OnEnd(ended func(error)) (stop func() bool) {
	lease := c.Lease
	if lease == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(lease, func() {
		ended(&Failure{Text: fmt.Sprintf("The call was cancelled, because %v. It may have run, so check its effect before repeating it.", context.Cause(lease))})
	})
}

// BindStream is [Caller.Bind] for a stream that has no end of its own.
func (c *Caller) BindStream(ctx context.Context) (_ context.Context, release func()) {
	if c.Renew.IsZero() {
		return c.Bind(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, c.Renew)
	ctx, unbind := c.Bind(ctx)
	return ctx, func() {
		unbind()
		cancel()
	}
}

// A Scope is the part of the registry that a caller may see and use.
type Scope struct {
	// All includes every toolset, apart from the tools that are [Entry.Private].
	All bool `json:"all"`
	// Private makes All include those tools too. Only the owner of the gateway has it.
	Private  bool     `json:"private,omitempty"`
	Toolsets []string `json:"toolsets,omitempty"`
	// Tools narrow their toolsets to the tools that they match, with no prompts or resources.
	Tools []ToolRule `json:"tools,omitempty"`
	// ReadOnly leaves out the tools that are not marked read-only.
	ReadOnly bool `json:"read_only"`
	// Approvals lets a token's holder allow calls that wait for a person.
	// The local user does not have it: the config speaks for that one.
	Approvals bool `json:"allow_approvals"`
	// OwnApprovals has the holder's client asked about its own calls, as an admin's is.
	OwnApprovals bool `json:"allow_own_approvals"`
}

// A ToolRule matches tools of one toolset by their original names.
type ToolRule struct {
	Toolset string `json:"toolset"`
	Glob    string `json:"glob"`
}

// CoversServer reports whether the scope includes a server's toolset, or a part of it.
func (s Scope) CoversServer(toolset string) bool {
	return s.All || slices.Contains(s.Toolsets, toolset)
}

// CoversWhole reports whether the scope leaves out nothing of a server's toolset.
func (s Scope) CoversWhole(toolset string) bool {
	return s.CoversServer(toolset) && !s.ReadOnly && !s.hasToolRules(toolset)
}

func (s Scope) hasToolRules(toolset string) bool {
	return slices.ContainsFunc(s.Tools, func(r ToolRule) bool { return r.Toolset == toolset })
}

// coversContent reports whether the scope includes a toolset's prompts and resources.
func (s Scope) coversContent(toolset string) bool {
	return s.CoversServer(toolset) && !s.hasToolRules(toolset)
}

func (s Scope) allows(e *Entry) bool {
	switch {
	case e.Kind != Tool:
		return s.coversContent(e.Toolset)
	case s.ReadOnly && !e.Item.ReadOnly():
		return false
	case !slices.Contains(s.Toolsets, e.Toolset) && (!s.All || e.Private && !s.Private):
		return false
	}
	return !s.hasToolRules(e.Toolset) || slices.ContainsFunc(s.Tools, func(r ToolRule) bool {
		return r.Toolset == e.Toolset && config.Pattern{Text: r.Glob}.Match(e.Item.Name)
	})
}

// Equal reports whether two scopes are written alike.
func (s Scope) Equal(other Scope) bool {
	return s.All == other.All && s.Private == other.Private && s.ReadOnly == other.ReadOnly && s.Approvals == other.Approvals && s.OwnApprovals == other.OwnApprovals &&
		slices.Equal(s.Toolsets, other.Toolsets) && slices.Equal(s.Tools, other.Tools)
}

// Key is equal only for scopes that see the same.
func (s Scope) Key() string {
	return fmt.Sprintf("%t %t %t %q %q", s.All, s.Private, s.ReadOnly, s.Toolsets, s.Tools)
}
