package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"
)

// A Decision is a person's answer to a request.
type Decision string

// A person can allow a call once, allow it and store a [Grant], or deny it.
const (
	Once   Decision = "once"
	Always Decision = "always"
	Deny   Decision = "deny"
)

// An Answer is a decision, and the name of the [Actor] who made it. The zero value is no answer.
type Answer struct {
	Decision Decision
	By       string
}

// Decide records the decision of ctx's actor on a request, and erases the stored arguments. For a request with
// a concern, [Always] counts as [Once]. It returns [ErrNotFound] if the request is unknown, has expired or is already decided.
func (s *Store) Decide(ctx context.Context, id string, decision Decision) error {
	now, by := time.Now().UnixMilli(), []byte(ActorOf(ctx).Name)
	state := "denied"
	if decision == Once || decision == Always {
		state = "allowed"
	}
	return s.writeAudited(ctx, TopicApprovals, func(t tx) error {
		var r Request
		err := t.row(`UPDATE approvals SET state = $1, arguments = $2, decided_by = $3 WHERE id = $4 AND state = 'waiting' AND expires > $5
			RETURNING principal, server, tool, concern`, state, []byte("{}"), by, id, now).Scan(&r.Principal, &r.Server, &r.Tool, &r.Concern)
		if decision == Always && r.Concern != "" {
			decision = Once
		}
		if err == nil {
			err = t.addEvents(Event{Type: ApprovalResolved, ApprovalID: id, Decision: decision.BridgeName()})
		}
		if err == nil {
			action := cmp.Or(map[Decision]Action{Once: CallAllowed, Always: CallAllowedAlways}[decision], CallDenied)
			err = t.audit(action, r.Server+":"+r.Tool, "request "+id+" of "+r.Principal)
		}
		if err != nil || decision != Always {
			return err
		}
		return t.exec(`INSERT INTO grants SELECT id, principal, server, tool, digest, CAST($1 AS BIGINT), decided_by FROM approvals WHERE id = $2 ON CONFLICT DO NOTHING`, now, id)
	})
}

// DecidedRequests returns the ids of the requests for which [Store.ClaimAnswer] may find an answer:
// their own, or the approval of an identical request whose caller has left.
func (s *Store) DecidedRequests(ctx context.Context) (map[string]bool, error) {
	ids, err := selectAll(ctx, s, singleColumn[string], `SELECT id FROM approvals WHERE expires > $1 AND (
		state IN ('allowed', 'denied') OR
		call_digest IN (SELECT call_digest FROM approvals WHERE state = 'allowed' AND attended_until < $1))`, time.Now().UnixMilli())
	decided := make(map[string]bool, len(ids))
	for _, id := range ids {
		decided[id] = true
	}
	return decided, err
}

// ClaimAnswer returns the answer that applies to a call, if there is one yet. An approval that it
// returns is used up. An approval applies if it belongs to r, or to an identical request whose caller has
// left. A grant applies only if r has no concern and has not been submitted, so that its ID is empty: a request that waits
// needs an answer of its own.
func (s *Store) ClaimAnswer(ctx context.Context, r *Request) (Answer, error) {
	const usable = `call_digest = $1 AND state = 'allowed' AND expires > $2 AND (id = $3 OR attended_until < $2)`
	const abandoned = `call_digest = $1 AND state = 'waiting' AND expires > $2 AND attended_until < $2`
	type facts struct {
		deniedBy, grantedBy sql.NullString
		allowed, abandoned  bool
	}
	now := time.Now().UnixMilli()
	f, err := selectOne(ctx, s, func(f *facts) []any { return []any{&f.deniedBy, &f.grantedBy, &f.allowed, &f.abandoned} }, `SELECT
		(SELECT decided_by FROM approvals WHERE id = $3 AND state = 'denied'),
		(SELECT granted_by FROM grants WHERE principal = $4 AND server = $5 AND digest = $6),
		EXISTS (SELECT 1 FROM approvals WHERE `+usable+`),
		EXISTS (SELECT 1 FROM approvals WHERE `+abandoned+`)`, r.CallDigest, now, r.ID, r.Principal, r.Server, r.Digest)
	if err != nil {
		return Answer{}, err
	}
	if f.deniedBy.Valid {
		return Answer{Deny, f.deniedBy.String}, nil
	}
	var answer Answer
	if f.grantedBy.Valid && r.ID == "" && r.Concern == "" {
		answer = Answer{Always, f.grantedBy.String}
	}
	isGranted := answer.Decision == Always
	if !f.allowed && (!isGranted || !f.abandoned) {
		return answer, nil
	}
	err = s.write(ctx, TopicApprovals, func(t tx) error {
		// Use up one approval, preferably the request's own. With a grant, there need not be one.
		var used Answer
		err := t.row(`UPDATE approvals SET state = 'used' WHERE id = (SELECT id FROM approvals WHERE `+usable+` ORDER BY id = $3 DESC LIMIT 1)
			RETURNING CASE WHEN id IN (SELECT id FROM grants) THEN 'always' ELSE 'once' END, decided_by`, r.CallDigest, now, r.ID).Scan(&used.Decision, &used.By)
		if errors.Is(err, sql.ErrNoRows) && isGranted {
			// The call is the retry of a request that still waits, and which needs no answer now.
			return t.resolveRequests("used", answer, `id IN (SELECT id FROM approvals WHERE `+abandoned+` LIMIT 1)`, r.CallDigest, now)
		} else if err != nil {
			return err
		}
		answer = used
		if r.ID == "" {
			return nil
		}
		if err := t.resolveRequests("used", answer, `id = $1`, r.ID); err != nil {
			return err
		}
		// The call's own request is used up too, unless it has been denied in the meantime.
		return t.execChange(`UPDATE approvals SET state = 'used' WHERE id = $1 AND state <> 'denied'`, r.ID)
	})
	// Another process used the approval or denied the request first.
	if errors.Is(err, ErrNotFound) {
		return Answer{}, nil
	} else if err != nil {
		return Answer{}, err
	}
	return answer, nil
}

// ClaimDenial returns the denial of an identical request whose caller left before a person denied it, if there is
// one. It then sets r.ID to that request's ID. The denial is used up, so the call after this one asks again.
func (s *Store) ClaimDenial(ctx context.Context, r *Request) (Answer, error) {
	answer := Answer{Decision: Deny}
	err := s.write(ctx, TopicApprovals, func(t tx) error {
		return t.row(`UPDATE approvals SET state = 'used' WHERE id = (SELECT id FROM approvals
				WHERE call_digest = $1 AND state = 'denied' AND attended_until = 0 AND expires > $2 LIMIT 1)
			RETURNING id, decided_by`, r.CallDigest, time.Now().UnixMilli()).Scan(&r.ID, &answer.By)
	})
	if errors.Is(err, ErrNotFound) {
		return Answer{}, nil
	}
	return answer, err
}

// resolveRequests gives a state to the waiting requests that an SQL condition selects, erases their
// arguments, and adds an event for each.
func (t tx) resolveRequests(state string, answer Answer, condition string, args ...any) error {
	ids, err := scanAll(t.ctx, t, singleColumn[string], `SELECT id FROM approvals WHERE state = 'waiting' AND `+condition, args...)
	if err != nil {
		return err
	}
	var events []Event
	for _, id := range ids {
		err := t.exec(`UPDATE approvals SET state = $1, arguments = $2, decided_by = $3 WHERE id = $4`, state, []byte("{}"), []byte(answer.By), id)
		if err != nil {
			return err
		}
		events = append(events, Event{Type: ApprovalResolved, ApprovalID: id, Decision: answer.Decision.BridgeName()})
	}
	return t.addEvents(events...)
}

// WithdrawRequest denies a waiting request whose caller has lost its access. No person decided that, so
// the audit log does not have it.
func (s *Store) WithdrawRequest(ctx context.Context, id string) error {
	return s.write(ctx, TopicApprovals, func(t tx) error { return t.resolveRequests("denied", Answer{Decision: Deny}, `id = $1`, id) })
}
