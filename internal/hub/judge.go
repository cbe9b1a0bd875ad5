package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/policy/rules"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// applyRules gives a call its final arguments, and denies it if they break a rule. It notes the reasons for
// which a person must be asked, so that [Hub.approve] asks.
func (h *Hub) applyRules(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		// Paths are always checked once the call has its slot. If nobody can be asked before that, one check is enough.
		if e := call.Entry; e.Policy.ChecksPaths() && !e.NeedsApproval && !e.Policy.MayAsk() {
			call.Ruling = registry.Ruling{}
		} else if err := h.judge(ctx, call); err != nil {
			return nil, err
		}
		return next(ctx, call)
	}
}

// judge sets call.Ruling by the policy of call.Entry. It returns an error if the call must not run.
func (h *Hub) judge(ctx context.Context, call *registry.Call) (err error) {
	call.Ruling = registry.Ruling{}
	if call.Entry.Policy == nil || wire.IsTaskMethod(call.Method) {
		return nil
	}
	call.Ruling, err = checkArguments(call)
	if err == nil && call.Entry.Policy.HasLabel(config.Outbound) {
		call.Ruling.Flow, err = h.flowConcern(ctx, call)
	}
	return err
}

// checkArguments returns the ruling on a call's arguments, and an error if they break a rule that denies it.
func checkArguments(call *registry.Call) (registry.Ruling, error) {
	policy := call.Entry.Policy
	if !policy.ChecksArguments() {
		return registry.Ruling{}, nil
	}
	v := rules.Check(policy, call.Arguments())
	ruling := registry.Ruling{Arguments: v.Arguments, Broken: v.Broken}
	if !v.Denied {
		return ruling, nil
	}
	return ruling, &registry.Failure{
		Text:       "The call did not run, because the user's rules forbid it. " + strings.Join(v.Broken, " ") + " Change the arguments to fit, and do not reach the same end another way.",
		Unapproved: true,
	}
}

// flowConcern returns why the flow guard makes an outbound call wait for a person, or "".
func (h *Hub) flowConcern(ctx context.Context, call *registry.Call) (string, error) {
	concern, err := h.options.Flow.Concern(ctx, call)
	switch {
	case err != nil:
		return "", h.flowFailure(ctx, "The call did not run.", err)
	case concern != "" && call.Method == wire.Complete:
		// Completions come with every key press, so nobody can be asked about them.
		return "", &registry.Failure{Text: "The flow guard allows no completions from this server just now.", Unapproved: true}
	}
	return concern, nil
}

// flowFailure returns the error for a call during which the flow guard could not use the store.
func (h *Hub) flowFailure(ctx context.Context, outcome string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	h.logger.Error("the flow guard can't use the database", "error", err)
	return &registry.Failure{Text: outcome + " The flow guard needs Talaria's database, which failed. Tell the user to run: talaria check"}
}

// rejudge repeats [Hub.judge] for a call that has waited, and whose policy was then the one given. The policy
// may have changed since, and so may the links in a path. An approval covers only the arguments and the
// reasons that the person saw.
func (h *Hub) rejudge(ctx context.Context, call *registry.Call, earlierPolicy *registry.Policy) (err error) {
	earlier, policy := call.Ruling, call.Entry.Policy
	switch {
	case wire.IsTaskMethod(call.Method), policy == earlierPolicy && !policy.ChecksPaths():
		return nil
	case earlierPolicy.HasLabel(config.Outbound):
		// Results that arrived after the call was made can't be in its arguments.
		call.Ruling, err = checkArguments(call)
		call.Ruling.Flow = earlier.Flow
	default:
		err = h.judge(ctx, call)
	}
	if err != nil {
		return err
	}
	now := call.Ruling
	isNew := func(broken string) bool { return !slices.Contains(earlier.Broken, broken) }
	changedAfterApproval := call.Approved != "" && !bytes.Equal(call.FinalArguments(), orRaw(earlier.Arguments, call.Arguments()))
	if changedAfterApproval || slices.ContainsFunc(now.Broken, isNew) || now.Flow != earlier.Flow {
		return registry.ErrApprovalOutdated()
	}
	return nil
}

func orRaw(value, fallback json.RawMessage) json.RawMessage {
	if value == nil {
		return fallback
	}
	return value
}

// A Verdict is what would happen to a call.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// DryRun returns the verdict on a call and the reasons for it, and sets call.Ruling. It does not send the
// call, ask anybody, or record anything.
func (h *Hub) DryRun(ctx context.Context, call *registry.Call) (verdict Verdict, reasons []string, err error) {
	_, err = validate(h.route(func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		return nil, h.judge(ctx, call)
	}))(ctx, call)
	switch {
	case err != nil && call.Ruling.Broken != nil && errorOutcome(ctx, call, err) == activity.Denied:
		return Deny, call.Ruling.Broken, nil
	case err != nil:
		return "", nil, fmt.Errorf("the call can't be checked: %w", err)
	case call.Ruling.Concern() != "":
		return Ask, call.Ruling.Reasons(), nil
	case call.Entry.NeedsApproval:
		return Ask, []string{`The tool needs an approval, unless an earlier "always" covers it.`}, nil
	}
	return Allow, nil, nil
}
