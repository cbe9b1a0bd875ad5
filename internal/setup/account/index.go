package account

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/store"
)

// An Index knows which credentials are stored, but not their values. It follows the changes of every process,
// and keeps what it last read while the store is unavailable. It is safe for concurrent use.
type Index struct {
	store   *store.Store
	logger  *slog.Logger
	changed func(principals map[string]bool)

	ids    atomic.Pointer[credentialIDs] // never nil
	start  sync.Once
	loaded chan struct{} // closed after the first attempt to read the store
	ctx    context.Context
	stop   context.CancelFunc
	worker sync.WaitGroup
}

// credentialIDs has the [store.Credential.ID] of each stored credential.
type credentialIDs = map[store.CredentialKey]string

// NewIndex returns an index, which must be closed. It does not read the store before [Index.Await] is called.
// It calls changed, from a goroutine of its own, with the callers whose credentials have changed.
func NewIndex(s *store.Store, logger *slog.Logger, changed func(principals map[string]bool)) *Index {
	x := &Index{store: s, logger: logger, changed: changed, loaded: make(chan struct{})}
	x.ctx, x.stop = context.WithCancel(context.Background())
	x.ids.Store(&credentialIDs{})
	return x
}

// Close stops following the store.
func (x *Index) Close() {
	x.stop()
	x.start.Do(func() {}) // No goroutine may start after the wait below.
	x.worker.Wait()
}

// Await returns once the index has tried to read the store for the first time, or ctx has ended.
func (x *Index) Await(ctx context.Context) {
	x.start.Do(func() { x.worker.Go(x.follow) })
	select {
	case <-x.loaded:
	case <-ctx.Done():
	case <-x.ctx.Done():
	}
}

func (x *Index) follow() {
	changes, stop := x.store.Watch(store.TopicCredentials)
	defer stop()
	x.read()
	close(x.loaded)
	for {
		select {
		case <-changes:
			x.read()
		case <-x.ctx.Done():
			return
		}
	}
}

// read replaces the index with what the store has now.
func (x *Index) read() {
	credentials, err := x.store.Credentials(x.ctx)
	if err != nil {
		if x.ctx.Err() == nil {
			x.logger.Warn("callers' credentials can't be read", "error", err)
		}
		return
	}
	now := make(credentialIDs, len(credentials))
	for _, c := range credentials {
		now[c.CredentialKey] = c.ID
	}
	before := *x.ids.Swap(&now)
	if maps.Equal(before, now) {
		return
	}
	principals := map[string]bool{}
	for _, ids := range []credentialIDs{before, now} {
		for key := range ids {
			if before[key] != now[key] {
				principals[key.Principal] = true
			}
		}
	}
	x.changed(principals)
}

// Version returns a text that changes whenever a caller's account for a server does, and that no other caller's
// account has. It returns "" if the account lacks something that the server needs.
func (x *Index) Version(principal string, server *config.Server) string {
	account, ids := Account{Principal: principal, Server: server}, *x.ids.Load()
	parts := []string{principal}
	for _, name := range account.Needs() {
		id := ids[account.key(name)]
		if id == "" {
			return ""
		}
		parts = append(parts, id)
	}
	return strings.Join(parts, "\x00")
}
