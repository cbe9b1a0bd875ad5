package oauth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

// savePatience is how long a new token waits for the database. The provider has
// rotated it already, so it should outlast a restart.
const savePatience = 30 * time.Second

type database struct{ *store.Store }

// Database is the store that replicas share. It keeps every part encrypted.
func Database(s *store.Store) Store { return database{s} }

func (d database) Read(ctx context.Context, key string, part Part) ([]byte, time.Time, error) {
	found, err := d.SignIn(ctx, key+string(part))
	if errors.Is(err, store.ErrNotFound) {
		return nil, time.Time{}, nil
	} else if errors.Is(err, store.ErrWrongKey) {
		err = fmt.Errorf("the sign-in can't be read: %w; set that key, or run talaria mcp logout and sign in again", err)
	}
	return found.Data, found.Written, err
}

func (d database) Write(ctx context.Context, key string, part Part, data []byte) error {
	document := store.SignIn{Name: key + string(part), Data: data, Written: time.Now()}
	for {
		err := d.PutSignIn(ctx, document)
		worthSaving := part == tokenPart && data != nil && !errors.Is(err, store.ErrNoKey)
		if err == nil || !worthSaving || time.Since(document.Written) > savePatience || !sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

func (d database) TryLock(ctx context.Context, name string) (func(), error) {
	_, resign, err := d.TryLead(context.WithoutCancel(ctx), "sign-in-"+digest(name))
	if errors.Is(err, store.ErrRoleTaken) {
		return nil, nil
	}
	return resign, err
}

// Export returns a sign-in's parts as [Database] keeps them.
func Export(ctx context.Context, from Store, key string) (documents []store.SignIn, err error) {
	for _, part := range []Part{tokenPart, clientPart, providerPart, cimdOffPart, notesPart} {
		data, written, err := from.Read(ctx, key, part)
		if err != nil {
			return nil, err
		} else if data != nil {
			documents = append(documents, store.SignIn{Name: key + string(part), Data: data, Written: written})
		}
	}
	return documents, nil
}
