package store

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

func actingAs(t *testing.T, name string) context.Context {
	return WithActor(t.Context(), Actor{Name: name, Via: "a test"})
}

func auditLog(t *testing.T, s *Store) string {
	t.Helper()
	entries, err := s.AuditEntries(t.Context(), time.Time{})
	must(t, err)
	var lines []string
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%s %s %q", e.Actor, e.Action, e.Subject))
	}
	return strings.Join(lines, "\n")
}

func TestEveryProcessSeesWhoChangedWhat(t *testing.T) {
	open := newDatabase(t)
	s, ann, bob := open(), actingAs(t, "ann"), actingAs(t, "bob")
	token := &Token{Name: "ci", Digest: []byte{1}}
	must(t, s.AddToken(ann, token, "all servers"))
	want(t, "a second token", s.AddToken(bob, &Token{Name: "ci", Digest: []byte{2}}, ""), ErrNameTaken)
	r := submit(t, s, newRequest("ci", "x"))
	must(t, s.Decide(bob, r.ID, Always))
	want(t, "a second answer", s.Decide(ann, r.ID, Deny), ErrNotFound)
	for _, call := range []*Request{r, newRequest("ci", "y")} {
		answer, err := s.ClaimAnswer(ann, call)
		must(t, err)
		want(t, "the answer", answer, Answer{Always, "bob"})
	}
	must(t, s.RevokeGrant(ann, r.ID))
	must(t, s.ReplacePins(ann, "git", []Pin{{Item: "1", Name: "drop", Definition: []byte("{}"), Approved: true}}))
	must(t, s.DeleteToken(t.Context(), token.ID, "ci"))
	want(t, "the log", auditLog(t, open()), `ann token-created "ci"
bob call-allowed-always "git:drop\x00"
ann grant-revoked "git:drop\x00"
ann definition-approved "git:drop"
unknown token-revoked "ci"`)
}

func TestTheAuditLogKeepsItsNewestEntries(t *testing.T) {
	s, ctx := newDatabase(t)(), actingAs(t, "ann")
	must(t, s.write(ctx, "", func(t tx) error {
		return t.exec(`WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $1)
			INSERT INTO audit SELECT n, '', '', '', '', '', '' FROM numbers`, MaxAuditEntries)
	}))
	must(t, s.Audit(ctx, ConfigChanged, "config.yaml", ""))
	kept, err := selectOne(ctx, s, singleColumn[string], `SELECT count(*) || ' from ' || min(created) FROM audit`)
	must(t, err)
	want(t, "the entries", kept, fmt.Sprint(MaxAuditEntries, " from 2"))
}

func TestRevokingAGrantRevokesThoseForTheToolsOtherDefinitions(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	older, newer, otherTool := newRequest("ann", "x"), newRequest("ann", "y"), newRequest("ann", "z")
	newer.Digest = "d2"
	otherTool.Tool, otherTool.Digest = "push", "d3"
	for _, r := range []*Request{older, newer, otherTool, newRequest("bob", "x")} {
		must(t, s.Decide(ctx, submit(t, s, r).ID, Always))
	}
	must(t, s.RevokeGrant(ctx, newer.ID))
	wantOutcome(t, s, newRequest("ann", "x"), "")
	grants, err := s.Grants(ctx)
	must(t, err)
	want(t, "the grants that are left", len(grants), 2)
}

func TestARetryThatAGrantCoversEndsItsRequest(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	answered, retried := submit(t, s, newRequest("ann", "x")), submit(t, s, newRequest("ann", "y"))
	must(t, s.MarkCallerGone(ctx, retried.ID))
	must(t, s.Decide(ctx, answered.ID, Always))
	wantOutcome(t, s, newRequest("ann", "y"), Always)
	waiting, err := s.WaitingRequests(ctx)
	must(t, err)
	want(t, "waiting", len(waiting), 0)
}

func TestDeletingATokenEndsItsRequests(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	token := &Token{Name: "ci", Digest: []byte{1}}
	must(t, s.AddToken(ctx, token, ""))
	own, other := submit(t, s, newRequest("ci", "x")), submit(t, s, newRequest("ann", "x"))
	must(t, s.DeleteToken(ctx, token.ID, "ci"))
	want(t, "allowing its request", s.Decide(ctx, own.ID, Always), ErrNotFound)
	wantOutcome(t, s, own, Deny)
	must(t, s.Decide(ctx, other.ID, Once))
}
