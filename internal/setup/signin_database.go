package setup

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

// databaseSignIns is the [oauth.Store] that replicas share. The database encrypts every part.
type databaseSignIns struct{ db *store.Store }

// signInName returns the name under which the database keeps one part of a sign-in.
func signInName(key string, part oauth.Part) string { return key + string(part) }

func (d databaseSignIns) Read(ctx context.Context, key string, part oauth.Part) ([]byte, time.Time, error) {
	found, err := d.db.SignIn(ctx, signInName(key, part))
	if errors.Is(err, store.ErrNotFound) {
		return nil, time.Time{}, nil
	} else if errors.Is(err, store.ErrWrongKey) {
		err = fmt.Errorf("the sign-in can't be read: %w; set that key, or run talaria mcp logout and sign in again", err)
	}
	return found.Data, found.Written, err
}

// Write retries only a new token, because any other part can be written again later.
func (d databaseSignIns) Write(ctx context.Context, key string, part oauth.Part, data []byte) error {
	document := store.SignIn{Name: signInName(key, part), Data: data, Written: time.Now()}
	for {
		err := d.db.PutSignIn(ctx, document)
		worthRetrying := part == oauth.TokenPart && data != nil && !errors.Is(err, store.ErrNoKey)
		if err == nil || !worthRetrying || time.Since(document.Written) > tokenSaveTimeout {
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
	role := fmt.Sprintf("sign-in-%x", sha256.Sum256([]byte(name)))
	_, resign, err := d.db.TryLead(context.WithoutCancel(ctx), role)
	if errors.Is(err, store.ErrRoleTaken) {
		return nil, nil
	}
	return resign, err
}

// exportSignIn returns the parts of a sign-in in the form in which the database keeps them.
func exportSignIn(ctx context.Context, from oauth.Store, key string) (documents []store.SignIn, err error) {
	for _, part := range oauth.PortableParts() {
		data, written, err := from.Read(ctx, key, part)
		if err != nil {
			return nil, err
		} else if data != nil {
			documents = append(documents, store.SignIn{Name: signInName(key, part), Data: data, Written: written})
		}
	}
	return documents, nil
}
