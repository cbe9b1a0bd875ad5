//go:build interop

package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/pgtest"
)

var server *pgtest.Server

func runTests(m *testing.M) {
	var err error
	server, err = pgtest.New()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	m.Run()
}

func openURL(t *testing.T, url string) *Store {
	s := Postgres(url).WithSecret(testSecret)
	t.Cleanup(s.Close)
	return s
}

func newDatabase(t *testing.T) func() *Store {
	url := server.Schema(t)
	return func() *Store { return openURL(t, url) }
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

func TestReplicasThatStartTogetherMigrateOnce(t *testing.T) {
	open := newDatabase(t)
	var starts sync.WaitGroup
	for range 6 {
		s := open()
		starts.Go(func() { want(t, "opening", s.Check(t.Context()), nil) })
	}
	starts.Wait()
}

func TestAWriteWakesListenersThroughNotify(t *testing.T) {
	open := newDatabase(t)
	listener, writer, look := open(), open(), make(chan struct{}, 1)
	must(t, writer.Check(t.Context()))
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() { listener.backend.(*postgres).listen(t.Context(), look) })
	await(t, look)
	must(t, writer.ReplacePins(t.Context(), "git", nil))
	await(t, look)
}

func TestARestartEndsRolesAndAllRecovers(t *testing.T) {
	own, err := pgtest.New()
	must(t, err)
	t.Cleanup(own.Close)
	url, ctx := own.Schema(t), t.Context()
	s, other := openURL(t, url), openURL(t, url)
	leading, resign, err := s.TryLead(ctx, "telegram")
	must(t, err)
	changed, stop := s.Watch(TopicPins)
	defer stop()
	await(t, changed)

	must(t, own.Crash())
	await(t, leading.Done())
	await(t, changed)
	if err := s.Check(ctx); err == nil || !strings.Contains(err.Error(), own.Address()) {
		t.Errorf("got %v, want an error that says where the database is", err)
	}

	must(t, own.Start())
	await(t, changed)
	_, _, err = other.TryLead(ctx, "telegram")
	must(t, err)
	resign()
	_, _, err = s.TryLead(ctx, "telegram")
	want(t, "the role after a late resignation", err, ErrRoleTaken)
	must(t, other.ReplacePins(ctx, "git", nil))
	await(t, changed)
}

// A pausingProxy forwards connections to the server, and forwards no bytes while it is locked.
type pausingProxy struct {
	sync.RWMutex
	net.Listener
}

type pausingWriter struct {
	*pausingProxy
	to io.Writer
}

func (h pausingWriter) Write(b []byte) (int, error) {
	h.RLock()
	defer h.RUnlock()
	return h.to.Write(b)
}

func (v *pausingProxy) serve() {
	for {
		in, err := v.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", server.Address())
		if err != nil {
			return
		}
		for _, pair := range [][2]net.Conn{{in, out}, {out, in}} {
			go func() {
				defer pair[0].Close()
				_, _ = io.Copy(pausingWriter{v, pair[0]}, pair[1])
			}()
		}
	}
}

func TestAnUnresponsiveDatabaseTimesOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	v := &pausingProxy{Listener: listener}
	go v.serve()
	s := openURL(t, strings.Replace(server.Schema(t), server.Address(), v.Addr().String(), 1))
	leading, _, err := s.TryLead(t.Context(), "telegram")
	must(t, errors.Join(err, s.Check(t.Context())))

	v.Lock()
	if err := s.Check(t.Context()); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the database's own failure", err)
	}
	await(t, leading.Done())
	v.Unlock()
	eventually(t, func() error { return s.Check(t.Context()) })
}

func TestAMalformedURLIsNotQuoted(t *testing.T) {
	err := openURL(t, "postgres://ann:hunter2%zz@127.0.0.1:x/db").Check(t.Context())
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestCopyKeepsEveryRow(t *testing.T) {
	source, target, ctx := SQLite(filepath.Join(t.TempDir(), "talaria.db")), newDatabase(t)(), t.Context()
	defer source.Close()
	must(t, source.ReplacePins(ctx, "git", append(manyPins(2*rowsPerStatement), Pin{Item: "odd", Digest: "1", Definition: []byte("\x00\xff"), Approved: true}, Pin{Item: "empty", Digest: "2", Definition: []byte{}})))
	must(t, source.Decide(ctx, submit(t, source, newRequest("ann", "x")).ID, Always))
	submit(t, source, newRequest("bob", "y"))
	must(t, source.SetCheckpoint(ctx, "telegram", "12"))
	must(t, source.PutCredential(ctx, CredentialKey{"ann", "git", "KEY"}, []byte("secret")))
	describe := func(s *Store) string {
		pins, _, err1 := s.Pins(ctx, "git")
		odd, err2 := s.PinnedDefinition(ctx, "git", "odd")
		waiting, err3 := s.WaitingRequests(ctx)
		grants, err4 := s.Grants(ctx)
		events, err5 := s.EventsAfter(ctx, 0, "", 10)
		checkpoint, err6 := s.Checkpoint(ctx, "telegram")
		credential, _, err7 := s.ReadCredential(ctx, CredentialKey{"ann", "git", "KEY"})
		must(t, errors.Join(err1, err2, err3, err4, err5, err6, err7))
		return fmt.Sprint(pins, string(odd), waiting, grants, events, checkpoint, string(credential))
	}
	signIns := []SignIn{{"notes.json", []byte("secret"), time.Now()}}

	target.secret = ""
	_, err := target.CopyFrom(ctx, source, signIns)
	want(t, "a copy without a key", errors.Is(err, ErrNoKey), true)
	target.secret = testSecret
	counts, err := target.CopyFrom(ctx, source, signIns)
	must(t, err)
	want(t, "counts", fmt.Sprint(counts["pins"], counts["sign_ins"]), "202 1")
	want(t, "the copy", describe(target), describe(source))
	_, err = target.CopyFrom(ctx, source, nil)
	want(t, "a second copy is refused", errors.Is(err, ErrNotEmpty), true)
}
