package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Request is a tool call that waits for a person's approval.
//
// Its stored state goes from "waiting" to "allowed" or "denied", and then to "used".
// While its caller waits, it keeps moving the attended_until column into the future. A time in the
// past therefore shows that the caller has left, even if its process was killed.
type Request struct {
	ID        string          `json:"id"`
	Principal string          `json:"caller"`
	Client    string          `json:"client,omitempty"`  // what the caller's client calls itself
	Project   string          `json:"project,omitempty"` // the folder in which that client works
	Server    string          `json:"server"`            // its ID, which names the project of a project's own server
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	// Concern says which rule the call breaks, or why the flow guard asks. No [Grant] covers such a call.
	Concern string    `json:"concern,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// CallerLeft means that the caller no longer waits, so an approval would apply to its retry.
	CallerLeft bool `json:"caller_left"`

	Digest     string `json:"-"` // the digest of the tool's definition
	CallDigest string `json:"-"` // a digest that is equal for identical calls
}

// These limit the requests that one principal may have waiting.
const (
	MaxWaiting = 100
	// MaxWaitingBytes limits the sum of their arguments, which slow down every scan of the table.
	MaxWaitingBytes = 32 << 20
)

// These mean that a request would exceed [MaxWaiting] or [MaxWaitingBytes].
var (
	ErrTooManyWaiting = errors.New("too many requests are waiting")
	ErrTooMuchWaiting = errors.New("the waiting requests are too large")
)

// SubmitRequest stores a request and sets r.ID. If an identical request is waiting and its caller
// has left, r takes over that request's ID and expiry instead. The caller counts as waiting until
// the time attendedUntil; see [Store.MarkCallersWaiting].
func (s *Store) SubmitRequest(ctx context.Context, r *Request, attendedUntil time.Time) error {
	now := time.Now().UnixMilli()
	return s.write(ctx, TopicApprovals, func(t tx) error {
		if err := t.exec(`DELETE FROM approvals WHERE expires < $1`, now-time.Minute.Milliseconds()); err != nil {
			return err
		}
		err := t.row(`UPDATE approvals SET attended_until = $1, client = $4 WHERE id = (
				SELECT id FROM approvals WHERE call_digest = $2 AND state = 'waiting' AND attended_until < $3 AND expires > $3 LIMIT 1)
			RETURNING id, expires`, attendedUntil.UnixMilli(), r.CallDigest, now, []byte(r.Client)).Scan(&r.ID, millis{&r.Expires})
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		var waiting, size int
		err = t.row(`SELECT count(*), coalesce(sum(length(arguments)), 0) FROM approvals WHERE principal = $1 AND state = 'waiting' AND expires > $2`,
			r.Principal, now).Scan(&waiting, &size)
		switch {
		case err != nil:
			return err
		case waiting >= MaxWaiting:
			return ErrTooManyWaiting
		case size+len(r.Arguments) > MaxWaitingBytes:
			return ErrTooMuchWaiting
		}
		r.ID = newID()
		if err := t.addEvents(Event{Type: ApprovalRequested, ApprovalID: r.ID, Server: r.Server, Tool: r.Tool, Expires: r.Expires}); err != nil {
			return err
		}
		return t.exec(`INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, 'waiting', $8, $9, $10, $11, $12, '', $13)`,
			r.ID, r.Principal, r.Server, []byte(r.Tool), r.Digest, []byte(r.Arguments), r.CallDigest, now, r.Expires.UnixMilli(), attendedUntil.UnixMilli(),
			[]byte(r.Client), []byte(r.Project), []byte(r.Concern))
	})
}

// MarkCallersWaiting records, in one transaction, until when the callers of some requests count as
// waiting. It does not undo [Store.MarkCallerGone], which may have overtaken it.
func (s *Store) MarkCallersWaiting(ctx context.Context, ids []string, until time.Time) error {
	return s.write(ctx, TopicApprovals, func(t tx) error {
		for chunk := range slices.Chunk(ids, rowsPerStatement) {
			var args []any
			for _, id := range chunk {
				args = append(args, id)
			}
			statement := fmt.Sprintf(`UPDATE approvals SET attended_until = $%d WHERE attended_until > 0 AND id IN %s`, len(args)+1, placeholders([][]any{args}))
			if err := t.exec(statement, append(args, until.UnixMilli())...); err != nil {
				return err
			}
		}
		return nil
	})
}

// MarkCallerGone records that a request's caller has left.
func (s *Store) MarkCallerGone(ctx context.Context, id string) error {
	return s.write(ctx, TopicApprovals, func(t tx) error {
		return t.exec(`UPDATE approvals SET attended_until = 0 WHERE id = $1`, id)
	})
}

// WaitingRequests returns the requests that can still be answered, oldest first.
func (s *Store) WaitingRequests(ctx context.Context) ([]Request, error) {
	return selectAll(ctx, s, func(r *Request) []any {
		return []any{&r.ID, &r.Principal, &r.Client, &r.Project, &r.Server, &r.Tool, (*[]byte)(&r.Arguments), millis{&r.Created}, millis{&r.Expires}, &r.CallerLeft, &r.Digest, &r.Concern}
	}, `SELECT id, principal, client, project, server, tool, arguments, created, expires, attended_until < $1, digest, concern
		FROM approvals WHERE state = 'waiting' AND expires > $1 ORDER BY created, id`, time.Now().UnixMilli())
}

// EffectOfAlways reports whether "always", as the answer to a request, became a grant. If so, it also returns
// how many requests of the same principal and tool still wait.
func (s *Store) EffectOfAlways(ctx context.Context, id string) (granted bool, stillWaiting int, err error) {
	type effect struct {
		granted bool
		waiting int
	}
	e, err := selectOne(ctx, s, func(e *effect) []any { return []any{&e.granted, &e.waiting} }, `SELECT length(concern) = 0,
		(SELECT count(*) FROM approvals WHERE state = 'waiting' AND expires > $1 AND (principal, server, tool) = (a.principal, a.server, a.tool))
		FROM approvals a WHERE id = $2`, time.Now().UnixMilli(), id)
	return e.granted, e.waiting, err
}
