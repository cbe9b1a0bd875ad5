package account

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

const (
	// tokenSaveTimeout is how long saving a new token is retried. The provider has already
	// invalidated the old one, so the retries should outlast a restart of the database.
	tokenSaveTimeout = 30 * time.Second
	// tokenSaveInterval is the pause between those retries.
	tokenSaveInterval = 50 * time.Millisecond
)

// SharedSignIns returns the place in a database for the sign-ins that all callers share.
func SharedSignIns(db *store.Store) oauth.Store { return databaseSignIns{db: db} }

// databaseSignIns is an [oauth.Store] in the database, which encrypts every part. If principal is set, it holds
// only that caller's sign-in to one server.
type databaseSignIns struct {
	db                *store.Store
	principal, server string
}

// SignInName returns the name under which the database keeps one part of a shared sign-in.
func SignInName(key string, part oauth.Part) string { return key + string(part) }

func (d databaseSignIns) credential(part oauth.Part) store.CredentialKey {
	return store.CredentialKey{Principal: d.principal, Server: d.server, Name: string(part)}
}

func (d databaseSignIns) Read(ctx context.Context, key string, part oauth.Part) ([]byte, time.Time, error) {
	var found store.SignIn
	var err error
	if d.principal == "" {
		found, err = d.db.SignIn(ctx, SignInName(key, part))
	} else {
		found.Data, found.Written, err = d.db.ReadCredential(ctx, d.credential(part))
	}
	switch {
	// A caller can't restore a lost key, and must be able to sign in again.
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrWrongKey) && d.principal != "":
		return nil, time.Time{}, nil
	case errors.Is(err, store.ErrWrongKey):
		err = fmt.Errorf("the sign-in can't be read: %w; set that key, or run talaria mcp logout and sign in again", err)
	}
	return found.Data, found.Written, err
}

// Write retries only a new token, because any other part can be written again later.
func (d databaseSignIns) Write(ctx context.Context, key string, part oauth.Part, data []byte) error {
	for began := time.Now(); ; {
		var err error
		if d.principal == "" {
			err = d.db.PutSignIn(ctx, store.SignIn{Name: SignInName(key, part), Data: data, Written: began})
		} else {
			err = d.db.PutCredential(ctx, d.credential(part), data)
		}
		worthRetrying := part == oauth.TokenPart && data != nil && !errors.Is(err, store.ErrNoKey) && !errors.Is(err, store.ErrOwnerRevoked)
		if err == nil || !worthRetrying || time.Since(began) > tokenSaveTimeout {
			return err
		}
		select {
		case <-time.After(tokenSaveInterval):
		case <-ctx.Done():
			return err
		}
	}
}

// TryLock uses the database's leader election, with one role for each lock.
func (d databaseSignIns) TryLock(ctx context.Context, name string) (func(), error) {
	if d.principal != "" {
		name = d.principal + "\x00" + d.server // A caller's sign-in takes no second lock.
	}
	role := fmt.Sprintf("sign-in-%x", sha256.Sum256([]byte(name)))
	_, resign, err := d.db.TryLead(context.WithoutCancel(ctx), role)
	if errors.Is(err, store.ErrRoleTaken) {
		return nil, nil
	}
	return resign, err
}
