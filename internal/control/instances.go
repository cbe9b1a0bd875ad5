package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/talaria-mcp/talaria/internal/config"
)

// ErrGone means that an instance ended after it was found.
var ErrGone = errors.New("it has ended")

// An Instance is a serving process on a home.
type Instance struct {
	PID  int    // for people; it says nothing of whether the instance lives
	path string // of its files, less the suffix
}

// Instances returns the home's live instances, and removes the files of dead ones.
func Instances(home config.Home) ([]Instance, error) {
	entries, err := os.ReadDir(runDir(home))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("looking for running instances: %w", err)
	}
	var alive []Instance
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), lockSuffix)
		digits, _, _ := strings.Cut(name, "-")
		pid, err := strconv.Atoi(digits)
		if i := (Instance{pid, filepath.Join(runDir(home), name)}); isLock && err == nil && i.probe() {
			alive = append(alive, i)
		}
	}
	slices.SortStableFunc(alive, func(a, b Instance) int { return cmp.Compare(a.PID, b.PID) })
	return alive, nil
}

// probe reports whether the instance lives, and clears it away if not. The lock
// that it tries is shared, so that one prober never takes another for the owner.
func (i Instance) probe() bool {
	lock := flock.New(i.path+lockSuffix, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if free {
		i.remove(func() { _ = lock.Unlock() })
	}
	return !free && !errors.Is(err, fs.ErrNotExist)
}

func (i Instance) remove(unlock func()) {
	_ = os.Remove(i.path + socketSuffix)
	if runtime.GOOS == "windows" { // which removes no open file
		unlock()
	} else {
		defer unlock()
	}
	_ = os.Remove(i.path + lockSuffix)
}

// Call has the instance carry out the verb, and waits for that until ctx ends.
func (m Method[In, Out]) Call(ctx context.Context, i Instance, in In) (out Out, err error) {
	params, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := i.exchange(ctx, request{string(m), params})
	switch {
	case err == nil && reply.Error != "":
		return out, errors.New(reply.Error)
	case err == nil:
		err = json.Unmarshal(reply.Result, &out)
		return out, err
	case !i.probe():
		return out, ErrGone
	case ctx.Err() != nil:
		return out, errors.New("it is running but does not answer; it may be suspended or stuck")
	}
	return out, fmt.Errorf("it is running but can't be asked: %w", err)
}

func (i Instance) exchange(ctx context.Context, r request) (reply response, err error) {
	var conn net.Conn
	err = withShortPath(i.path+socketSuffix, func(path string) (err error) {
		// An instance has its lock a moment before its socket, and a moment after.
		for range 40 {
			if conn, err = new(net.Dialer).DialContext(ctx, "unix", path); err == nil || ctx.Err() != nil || !i.probe() {
				break
			}
			time.Sleep(25 * time.Millisecond)
		}
		return err
	})
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = json.NewEncoder(conn).Encode(r); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxResponseBytes)).Decode(&reply)
	}
	return reply, err
}
