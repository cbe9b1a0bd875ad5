package store

import (
	"context"
	"time"
)

// A Grant is a stored decision of "always". It allows one principal to call one tool for as long as
// the tool's definition stays the same. It does not apply to requests that were already waiting.
type Grant struct {
	ID        string    `json:"id"`
	Principal string    `json:"caller"`
	Server    string    `json:"server"` // as in [Request]
	Tool      string    `json:"tool"`
	Digest    string    `json:"digest"` // the digest of the tool's definition
	Created   time.Time `json:"created"`
	GrantedBy string    `json:"granted_by,omitempty"` // the name of the [Actor], if it was recorded
}

// Grants returns all grants, oldest first.
func (s *Store) Grants(ctx context.Context) ([]Grant, error) {
	return selectAll(ctx, s, func(g *Grant) []any {
		return []any{&g.ID, &g.Principal, &g.Server, &g.Tool, &g.Digest, millis{&g.Created}, &g.GrantedBy}
	},
		`SELECT id, principal, server, tool, digest, created, granted_by FROM grants ORDER BY created, id`)
}

// RevokeGrant deletes a grant, together with the principal's grants for other definitions of the same
// tool, and denies the principal's unused approvals for that tool. It returns [ErrNotFound] if there is
// no such grant.
func (s *Store) RevokeGrant(ctx context.Context, id string) error {
	return s.writeAudited(ctx, TopicApprovals, func(t tx) error {
		var g Grant
		if err := t.row(`SELECT principal, server, tool FROM grants WHERE id = $1`, id).Scan(&g.Principal, &g.Server, &g.Tool); err != nil {
			return err
		}
		const sameTool = `principal = $1 AND server = $2 AND tool = $3`
		err := t.exec(`UPDATE approvals SET state = 'denied', decided_by = $4 WHERE state = 'allowed' AND `+sameTool,
			g.Principal, g.Server, []byte(g.Tool), []byte(ActorOf(ctx).Name))
		if err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM grants WHERE `+sameTool, g.Principal, g.Server, []byte(g.Tool)); err != nil {
			return err
		}
		return t.audit(GrantRevoked, g.Server+":"+g.Tool, "every grant of "+g.Principal+", through "+id)
	})
}
