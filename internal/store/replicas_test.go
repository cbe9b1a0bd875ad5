package store

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"
)

const testSecret = "not a secret, but long enough to be one"

func TestARoleHasOneHolder(t *testing.T) {
	open, ctx := newDatabase(t), t.Context()
	first, second := open(), open()
	_, resign, err := first.TryLead(ctx, "discord")
	must(t, err)
	for _, s := range []*Store{first, second} {
		_, _, err = s.TryLead(ctx, "discord")
		want(t, "a role that is taken", err, ErrRoleTaken)
	}
	_, resignOther, err := second.TryLead(ctx, "slack")
	must(t, err)
	defer resignOther()
	resign()
	_, resign, err = second.TryLead(ctx, "discord")
	must(t, err)
	resign()
}

func TestSignInsAreEncryptedAndTiedToTheirName(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	must(t, s.PutSignIn(ctx, SignIn{"notes", []byte("the token"), time.UnixMilli(7)}))
	got, err := s.SignIn(ctx, "notes")
	must(t, err)
	want(t, "read back", fmt.Sprint(string(got.Data), got.Written.UnixMilli()), "the token7")
	stored, err := selectOne(ctx, s, singleColumn[[]byte], `SELECT data FROM sign_ins`)
	must(t, err)
	want(t, "in the clear", bytes.Contains(stored, got.Data), false)

	must(t, s.write(ctx, "", func(t tx) error { return t.exec(`INSERT INTO sign_ins VALUES ('wiki', $1, 0)`, stored) }))
	_, err = s.SignIn(ctx, "wiki")
	want(t, "under another name", err, ErrWrongKey)
	for secret, failure := range map[string]error{"another": ErrWrongKey, "": ErrNoKey} {
		s.secret, s.keyFile = secret, ""
		_, err = s.SignIn(ctx, "notes")
		want(t, "with the key "+secret, err, failure)
	}
	must(t, s.PutSignIn(ctx, SignIn{Name: "notes"}))
	_, err = s.SignIn(ctx, "notes")
	want(t, "after deleting", err, ErrNotFound)
}

func TestReplicaMessagesWaitInOrderUntilDeleted(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	for _, id := range []string{"a", "b", "b"} {
		_, err := s.Heartbeat(ctx, id, "key")
		must(t, err)
	}
	must(t, s.RemoveReplica(ctx, "b", 1)) // it has sent another heartbeat since
	must(t, s.SendToReplicas(ctx, ReplicaMessage{"z", "a", []byte("1")}, ReplicaMessage{"y", "", []byte("2")}))
	must(t, s.SendToReplicas(ctx, ReplicaMessage{"z", "a", []byte("1")}, ReplicaMessage{"x", "a", []byte("3")}))
	must(t, s.DeleteExpired(ctx))
	take := func(replica string, limit int) (bodies string) {
		messages, err := s.ReplicaMessages(ctx, replica, limit)
		must(t, err)
		for _, l := range messages {
			bodies += string(l.Body)
		}
		must(t, s.DeleteReplicaMessages(ctx, messages))
		return bodies
	}
	want(t, "messages", take("a", 2)+" "+take("a", 2)+" "+take("b", 2)+" "+take("b", 2), "12 3 2 ")
	must(t, s.RemoveReplica(ctx, "b", 2))
	listed, err := s.HasReplica(ctx, "b")
	must(t, err)
	want(t, "listed", listed, false)
}

func TestSessionChangesTakeTurnsAndAreBounded(t *testing.T) {
	open, ctx := newDatabase(t), t.Context()
	grow := func(s *Store, id, principal string, life time.Duration) {
		c := SessionChange{id, principal, time.Now().Add(life), 2, func(state []byte) ([]byte, error) { return append(state, 'x'), nil }}
		want(t, "the change", s.ChangeSession(ctx, c, ReplicaMessage{ID: newID()}), nil)
	}
	var changes sync.WaitGroup
	for range 4 {
		s := open()
		changes.Go(func() { grow(s, "busy", "bob", time.Minute) })
	}
	changes.Wait()
	s := open()
	grow(s, "expired", "cy", -time.Minute)
	for i, id := range []string{"old", "middle", "new"} {
		grow(s, id, "ann", time.Duration(i+1)*time.Hour)
	}
	must(t, s.DeleteExpired(ctx))
	for id, expected := range map[string]string{"busy": "xxxx", "expired": "", "old": "", "middle": "x", "new": "x"} {
		state, err := s.SessionState(ctx, id)
		must(t, err)
		want(t, id, string(state), expected)
	}
}
