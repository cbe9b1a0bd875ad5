package registry

import (
	"context"
	"fmt"
	"log/slog"
	"maps"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Review is the guard's assessment of a listing. The zero value holds nothing back.
type Review struct {
	Guard        config.Guard      // the settings under which the review was made
	Verdicts     map[*Item]Verdict // for the items that are held or have a warning
	Instructions Verdict           // for the server's instructions
	Problem      string            // why the review is incomplete, if it is
	// Screen, if set, removes the items that the guard would hold from a list that is not part of
	// the listing, such as one that a wrapper has just fetched.
	Screen func(context.Context, Kind, []*Item) []*Item
}

// A Verdict gives the reason why the guard holds a definition or warns about it. Each field is empty
// if it does not apply.
type Verdict struct{ Held, Warning string }

// Pending reports whether a later review could release something: either something is held and may be
// approved, or this review is incomplete.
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

// isHeld reports whether the guard holds the item with that kind and original name.
func (l *Listing) isHeld(kind Kind, name string) bool {
	return l.Review.Verdicts[l.find(kind, name)].Held != ""
}

// applyReview hides the entries that the guard holds, and adds notices for its verdicts. It runs after
// names have been assigned, so that a held tool's name does not go to another tool.
func (b *builder) applyReview(src *source) {
	review := &src.Listing.Review
	if review.Problem != "" {
		b.noticef(slog.LevelWarn, src, 0, "%s", review.Problem)
	}
	b.noticeVerdict(src, "the text of its instructions", review.Instructions)
	for _, entries := range src.entries {
		for _, e := range entries {
			verdict, ok := review.Verdicts[e.Item]
			if !ok || e.Hidden != "" {
				continue
			}
			b.noticeVerdict(src, fmt.Sprintf("%s %.200q", e.Kind, e.Item.Name), verdict)
			if verdict.Held != "" {
				e.Hidden = "held: " + verdict.Held
				e.Held = true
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
