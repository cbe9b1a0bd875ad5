package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func await(t *testing.T, changed <-chan struct{}) {
	t.Helper()
	select {
	case <-changed:
	case <-time.After(time.Minute):
		t.Fatal("no change was signalled")
	}
}

func TestOnlyTheFirstListingIsPinned(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	_, seen, err := s.Pins(ctx, "git")
	must(t, err)
	want(t, "seen at first", seen, false)

	must(t, s.PinFirstListing(ctx, "git", []Pin{{Item: "a", Digest: "1", Definition: []byte("one\x00\xff")}}))
	must(t, s.PinFirstListing(ctx, "git", []Pin{{Item: "a", Digest: "2", Definition: []byte("two")}, {Item: "b", Digest: "2", Definition: []byte("two")}}))
	pins, seen, err := s.Pins(ctx, "git")
	must(t, err)
	want(t, "pins", fmt.Sprint(seen, pins), "true map[a:{a 1 [] false  }]")
	definition, err := s.PinnedDefinition(ctx, "git", "a")
	must(t, err)
	want(t, "definition", string(definition), "one\x00\xff")

	must(t, s.ReplacePins(ctx, "git", []Pin{{Item: "a", Digest: "3", Definition: []byte("three"), Approved: true}}))
	pins, _, err = s.Pins(ctx, "git")
	must(t, err)
	want(t, "pins", fmt.Sprint(pins), "map[a:{a 3 [] true  }]")

	must(t, s.ForgetServer(ctx, "git"))
	pins, seen, err = s.Pins(ctx, "git")
	must(t, err)
	want(t, "pins", fmt.Sprint(seen, pins), "false map[]")
}

func TestWatchSeesAnotherProcess(t *testing.T) {
	open := newDatabase(t)
	watcher, writer := open(), open()
	for range 2 { // polling ends with the last watch, and starts again
		changed, stop := watcher.Watch(TopicPins)
		await(t, changed)
		must(t, writer.ReplacePins(t.Context(), "git", nil))
		await(t, changed)
		stop()
	}
}

func newRequest(principal, call string) *Request {
	return &Request{
		Principal: principal, Server: "git", Tool: "drop\x00", Digest: "d1", CallDigest: principal + call,
		Arguments: []byte(`{"n":9007199254740993}`), Expires: time.Now().Add(time.Hour),
	}
}

func submit(t *testing.T, s *Store, r *Request) *Request {
	t.Helper()
	must(t, s.SubmitRequest(t.Context(), r, time.Now().Add(time.Hour)))
	return r
}

func wantOutcome(t *testing.T, s *Store, r *Request, decision Decision) {
	t.Helper()
	got, err := s.ClaimAnswer(t.Context(), r)
	must(t, err)
	want(t, "outcome", got.Decision, decision)
}

func TestTheFirstAnswerWins(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	r := submit(t, s, newRequest("ann", "x"))
	waiting, err := s.WaitingRequests(ctx)
	must(t, err)
	want(t, "request", fmt.Sprintf("%d %q %s %v", len(waiting), waiting[0].Tool, waiting[0].Arguments, waiting[0].CallerLeft), `1 "drop\x00" {"n":9007199254740993} false`)
	wantOutcome(t, s, r, "")

	must(t, s.Decide(ctx, r.ID, Deny))
	want(t, "a second answer", s.Decide(ctx, r.ID, Always), ErrNotFound)
	wantOutcome(t, s, r, Deny)
	wantOutcome(t, s, newRequest("ann", "x"), "")
}

func TestAnApprovalBelongsToItsCallerWhileItWaits(t *testing.T) {
	s := newDatabase(t)()
	first, twin := submit(t, s, newRequest("ann", "x")), submit(t, s, newRequest("ann", "x"))
	must(t, s.Decide(t.Context(), first.ID, Once))
	wantOutcome(t, s, twin, "")
	wantOutcome(t, s, first, Once)
	wantOutcome(t, s, first, "")
}

func TestALateApprovalCoversOneIdenticalRetry(t *testing.T) {
	open := newDatabase(t)
	s, ctx := open(), t.Context()
	r := submit(t, s, newRequest("ann", "x"))
	must(t, s.MarkCallerGone(ctx, r.ID))
	want(t, "the id of a retry", submit(t, s, newRequest("ann", "x")).ID, r.ID)
	must(t, s.MarkCallerGone(ctx, r.ID))
	must(t, s.Decide(ctx, r.ID, Once))
	wantOutcome(t, s, newRequest("ann", "y"), "")

	var retries sync.WaitGroup
	var ran atomic.Int32
	for range 8 {
		other := open()
		retries.Go(func() {
			if answer, err := other.ClaimAnswer(ctx, newRequest("ann", "x")); err != nil {
				t.Error(err)
			} else if answer.Decision == Once {
				ran.Add(1)
			}
		})
	}
	retries.Wait()
	want(t, "retries that ran", ran.Load(), 1)
}

func TestAnExpiredRequestCannotBeAnswered(t *testing.T) {
	s, r := newDatabase(t)(), newRequest("ann", "x")
	r.Expires = time.Now().Add(-time.Second)
	want(t, "the answer", s.Decide(t.Context(), submit(t, s, r).ID, Once), ErrNotFound)
	waiting, err := s.WaitingRequests(t.Context())
	must(t, err)
	want(t, "waiting", len(waiting), 0)
}

func TestAlwaysBindsCallerServerAndDefinition(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	r, other := submit(t, s, newRequest("ann", "x")), submit(t, s, newRequest("ann", "y"))
	must(t, s.Decide(ctx, r.ID, Always))
	wantOutcome(t, s, other, "") // Nobody has agreed to its arguments.
	_, others, err := s.EffectOfAlways(ctx, r.ID)
	must(t, err)
	want(t, "the requests that still wait", others, 1)
	wantOutcome(t, s, newRequest("ann", "z"), Always)
	for _, change := range []func(*Request){
		func(r *Request) { r.Principal = "bob" }, func(r *Request) { r.Server = "wiki" }, func(r *Request) { r.Digest = "d2" },
	} {
		changed := newRequest("ann", "z")
		change(changed)
		wantOutcome(t, s, changed, "")
	}

	grants, err := s.Grants(ctx)
	must(t, err)
	want(t, "grants", len(grants), 1)
	must(t, s.RevokeGrant(ctx, grants[0].ID))
	want(t, "revoking again", s.RevokeGrant(ctx, grants[0].ID), ErrNotFound)
	wantOutcome(t, s, newRequest("ann", "z"), "")
	wantOutcome(t, s, r, Deny)
}

func TestWaitingRequestsAreBoundedPerCaller(t *testing.T) {
	s := newDatabase(t)()
	for i := range MaxWaiting {
		submit(t, s, newRequest("ann", fmt.Sprint(i)))
	}
	if err := s.SubmitRequest(t.Context(), newRequest("ann", "more"), time.Now()); !errors.Is(err, ErrTooManyWaiting) {
		t.Errorf("got %v, want %v", err, ErrTooManyWaiting)
	}
	submit(t, s, newRequest("bob", "x"))
}

func TestDecidedRequestsAreThoseWithADecisionToClaim(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	wantDecided := func(r *Request, decided bool) {
		t.Helper()
		ids, err := s.DecidedRequests(ctx)
		must(t, err)
		want(t, "decided", ids[r.ID], decided)
	}
	first, twin, other := submit(t, s, newRequest("ann", "x")), submit(t, s, newRequest("ann", "x")), submit(t, s, newRequest("ann", "y"))
	stranger := submit(t, s, newRequest("bob", "x"))
	must(t, s.Decide(ctx, first.ID, Once))
	wantDecided(first, true)
	wantDecided(twin, false)
	must(t, s.MarkCallerGone(ctx, first.ID))
	wantDecided(twin, true)
	wantDecided(other, false)
	must(t, s.Decide(ctx, twin.ID, Always))
	wantDecided(other, false)
	wantDecided(stranger, false)
	must(t, s.Decide(ctx, stranger.ID, Deny))
	wantDecided(stranger, true)
}

func TestAHeartbeatDoesNotBringBackACallerThatHasLeft(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	late, gone := newRequest("ann", "x"), submit(t, s, newRequest("ann", "y"))
	must(t, s.SubmitRequest(ctx, late, time.Now().Add(-time.Second)))
	must(t, s.MarkCallerGone(ctx, gone.ID))
	must(t, s.MarkCallersWaiting(ctx, append(make([]string, rowsPerStatement), late.ID, gone.ID), time.Now().Add(time.Hour)))
	waiting, err := s.WaitingRequests(ctx)
	must(t, err)
	want(t, "waiting", len(waiting), 2)
	for _, r := range waiting {
		want(t, "the caller has left", r.CallerLeft, r.ID == gone.ID)
	}
}

func TestWaitingArgumentsAreLimitedForEachPrincipal(t *testing.T) {
	s := newDatabase(t)()
	large := newRequest("ann", "x")
	large.Arguments = make([]byte, MaxWaitingBytes)
	submit(t, s, newRequest("ann", "y"))
	want(t, "the large request", s.SubmitRequest(t.Context(), large, time.Now()), ErrTooMuchWaiting)
	submit(t, s, newRequest("ann", "z"))
}
