package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/safefile"
)

// A Store keeps sign-ins for all the processes that share them. Its keys are those of
// [config.Config.TokenKey]. Parts hold secrets, and the store does not interpret them. Its
// methods are called from several goroutines at once.
type Store interface {
	// Read returns a part and when it was written, or nil if there is none.
	Read(ctx context.Context, key string, part Part) (data []byte, written time.Time, err error)
	// Write replaces a part atomically, or deletes it if data is nil.
	Write(ctx context.Context, key string, part Part, data []byte) error
	// TryLock takes a lock, or returns nil if anyone holds it, including this process. The lock
	// outlives ctx, and ends when unlock is called or the process exits. Its holder must still be
	// able to read, write and take a second lock.
	TryLock(ctx context.Context, name string) (unlock func(), err error)
}

// A Part names one JSON document of a sign-in, by the suffix of its file. Parts are written
// separately, because Hermes changes its own parts without taking our lock.
type Part string

// Hermes reads and writes these parts too.
const (
	TokenPart    Part = ".json"        // the access token and the refresh token
	clientPart   Part = ".client.json" // the client that the token was issued to
	providerPart Part = ".meta.json"   // the provider's metadata
)

// Only Hermes writes these parts. Talaria deletes them with the rest of a sign-in.
const (
	oldClientPart Part = ".client.json.bak"
	cimdOffPart   Part = ".cimd-off"
)

// Only Talaria knows these parts.
const (
	notesPart   Part = ".notes.json"
	claimPart   Part = ".claim.json"   // a random text that each explicit login replaces
	pendingPart Part = ".pending.json" // a sign-in that waits for its redirect to a page of the gateway
)

// PortableParts returns the parts to copy when a sign-in moves to another store.
func PortableParts() []Part {
	return []Part{TokenPart, clientPart, providerPart, cimdOffPart, notesPart}
}

// maxDocument limits the bytes of a stored part, and of a metadata document.
const maxDocument = 1 << 20

// A fileStore keeps each part in a file: in the folder shared if Hermes knows the part, and
// otherwise in the folder own.
type fileStore struct{ shared, own string }

// Files returns the store in a home. The parts that Hermes shares are in mcp-tokens, and the
// rest in Talaria's state folder.
func Files(home config.Home) Store {
	return fileStore{filepath.Join(home.Dir, "mcp-tokens"), filepath.Join(home.StateDir(), "oauth")}
}

func (f fileStore) path(key string, part Part) string {
	if part == notesPart || part == claimPart || part == pendingPart {
		return filepath.Join(f.own, key+string(part))
	}
	return filepath.Join(f.shared, key+string(part))
}

func (f fileStore) Read(_ context.Context, key string, part Part) ([]byte, time.Time, error) {
	file, err := os.Open(f.path(key, part))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, time.Time{}, nil
	} else if err != nil {
		return nil, time.Time{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, time.Time{}, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxDocument))
	return data, info.ModTime(), err
}

func (f fileStore) Write(_ context.Context, key string, part Part, data []byte) error {
	path := f.path(key, part)
	if data == nil {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// A file that is replaced keeps its mode, so make it private first. It may not exist yet.
	_ = os.Chmod(path, 0o600)
	return safefile.Write(path, data, 0o600)
}

func (f fileStore) TryLock(_ context.Context, name string) (func(), error) {
	if err := os.MkdirAll(f.own, 0o700); err != nil {
		return nil, err
	}
	unlock, _, err := safefile.TryLock(filepath.Join(f.own, name+".lock"))
	return unlock, err
}

// lock waits for one of the store's locks, for at most limit.
func lock(ctx context.Context, store Store, name string, limit time.Duration) (unlock func(), err error) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		if unlock, err := store.TryLock(ctx, name); unlock != nil || err != nil {
			return unlock, err
		}
		if !sleep(ctx, 25*time.Millisecond) {
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("another Talaria has kept the sign-in locked for %v", limit)
}

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Forget deletes a sign-in, with its registration, and reports whether it had a token.
func Forget(ctx context.Context, store Store, key string) (hadToken bool, err error) {
	found := false
	parts := []Part{TokenPart, clientPart, providerPart, oldClientPart, cimdOffPart, notesPart, claimPart, pendingPart}
	for _, part := range parts {
		data, _, err := store.Read(ctx, key, part)
		found = found || data != nil || err != nil
		hadToken = hadToken || data != nil && part == TokenPart
	}
	if !found {
		return false, nil
	}
	// Without the lock, a refresh in progress would write the token back.
	unlock, err := lock(ctx, store, key, lockTimeout)
	if err != nil {
		return false, err
	}
	defer unlock()
	unlockHermes, err := awaitHermes(ctx, store, key)
	if err != nil {
		return false, err
	}
	defer unlockHermes()
	for _, part := range parts {
		if err := store.Write(ctx, key, part, nil); err != nil {
			return false, err
		}
	}
	return hadToken, nil
}
