package registry

import (
	"context"
	"fmt"
	"log/slog"
	"maps"

	"github.com/talaria-mcp/talaria/internal/config"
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
