package registry

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Review is what the guard says of a listing.
type Review struct {
	Guard        config.Guard      // the settings that it was made under
	Verdicts     map[*Item]Verdict // of the items that it has something to say of
	Instructions Verdict
	Problem      string // what kept it from being complete
	// Screen, if set, drops the items that would be held from a list fetched just now.
	Screen func(context.Context, Kind, []*Item) []*Item
}

// A Verdict holds a definition back, or warns of it, and says why.
type Verdict struct{ Held, Warning string }

// Pending reports whether an approval, or the store's return, could release something.
func (r *Review) Pending() bool {
	for _, verdict := range r.Verdicts {
		if verdict.Held != "" {
			return true
		}
	}
	return r.Instructions.Held != "" || r.Problem != ""
}

// Equal reports whether two reviews of one listing agree.
func (r *Review) Equal(other *Review) bool {
	return r.Guard == other.Guard && r.Instructions == other.Instructions && r.Problem == other.Problem && maps.Equal(r.Verdicts, other.Verdicts)
}

// applyReview applies the review. It comes after naming, so a held tool keeps its name.
func (b *builder) applyReview(src *source) {
	review := &src.Listing.Review
	if review.Problem != "" {
		b.noticef(slog.LevelWarn, src, 0, "%s", review.Problem)
	}
	b.noticeVerdict(src, "the text of its instructions", review.Instructions)
	for _, entries := range src.entries {
		for _, e := range entries {
			verdict, judged := review.Verdicts[e.Item]
			if !judged || e.Hidden != "" {
				continue
			}
			if b.noticeVerdict(src, fmt.Sprintf("%s %.200q", e.Kind, e.Item.Name), verdict); verdict.Held != "" {
				e.Hidden, e.Held = "held: "+verdict.Held, true
			}
		}
	}
}

func (b *builder) noticeVerdict(src *source, what string, verdict Verdict) {
	if verdict.Held != "" {
		b.noticef(slog.LevelWarn, src, 0, "%s is held: %s", what, verdict.Held)
	} else if verdict.Warning != "" {
		b.noticef(slog.LevelWarn, src, 0, "%s: %s", what, verdict.Warning)
	}
}

// markApprovals finds the tools whose calls wait for a person.
func (b *builder) markApprovals(src *source) {
	approve := newPatternFilter(b, src, "approve", src.Config.Approve)
	for _, e := range src.entries[Tool] {
		matched := approve.matching(e.Item.Name)
		for _, i := range matched {
			approve.used[i] = true
		}
		e.NeedsApproval = len(matched) > 0 || isUntrustedWrite(src.Config, e.Item)
	}
	approve.reportUnused()
}

func isUntrustedWrite(server *config.Server, tool *Item) bool {
	return server.Untrusted && !tool.ReadOnly()
}

// ReadOnly reports whether the server marks a tool as one that changes nothing.
func (it *Item) ReadOnly() bool { return it.fields.Object("annotations").IsTrue("readOnlyHint") }

// find returns the listed item of that kind and name, or nil.
func (l *Listing) find(kind Kind, name string) *Item {
	if i := slices.IndexFunc(l.Items[kind], func(item *Item) bool { return item.Name == name }); i >= 0 {
		return l.Items[kind][i]
	}
	return nil
}

// CheckCurrent stops a call whose entry was made from another config or definition
// than the server has now. That happens when a call waits for its server to
// connect. The error is a [*Failure], and the hub checks a stale call again.
func (c *Call) CheckCurrent(server *config.Server, now *Listing) error {
	e := c.Entry
	if e == nil || wire.IsTaskMethod(c.Method) {
		return nil
	}
	if e.config != server {
		return errStale()
	}
	// A wrapper or a resource has no definition that decides who may use it.
	if e.listing == now || now == nil || e.Wrapper || e.Kind > Prompt {
		return nil
	}
	item := now.find(e.Kind, e.Item.Name)
	if now.Review.Verdicts[item].Held != "" {
		return &Failure{Text: fmt.Sprintf("The call did not run. The %s's definition changed, and Talaria holds it back until the user approves it.", e.Kind)}
	}
	if item == nil || item.Digest != e.Item.Digest {
		return errStale()
	}
	return nil
}

func errStale() error {
	return &Failure{Text: "The call did not run, and is safe to repeat. Its definition or its server's settings kept changing while it waited.", Stale: true}
}

// ErrApprovalOutdated is a call that needs another approval than the one it has, if any.
func ErrApprovalOutdated() error {
	return &Failure{Text: "The call did not run. The tool or its settings changed while it waited, so it needs a new approval; call it again to ask.", Unapproved: true}
}
