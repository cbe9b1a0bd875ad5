// Package platformtest runs adapters against fakes on loopback, for tests.
package platformtest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// waitTimeout bounds every wait. It is long so that a busy machine fails no test.
const waitTimeout = time.Minute

// An Object is open JSON.
type Object = map[string]any

// An Account is an adapter under test, with what it has logged.
type Account struct {
	platform.Adapter
	t         testing.TB
	transport *http.Transport
	offline   atomic.Bool
	mu        sync.Mutex // guards log
	log       strings.Builder
}

// New makes an adapter from NAME=value pairs, of which the last counts. It can dial only 127.0.0.1.
func New(t testing.TB, kind platform.Kind, env ...string) (*Account, error) {
	variables := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	a := &Account{t: t}
	a.transport = &http.Transport{DialContext: a.dial}
	t.Cleanup(a.transport.CloseIdleConnections)
	var err error
	a.Adapter, err = kind.New(platform.Settings{
		Lookup: func(name string) string { return variables[name] }, Transport: a.transport, Logger: slog.New(slog.NewTextHandler(a, nil)),
	})
	return a, err
}

func (a *Account) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "127.0.0.1:") {
		a.t.Errorf("the adapter tried to reach %s", address)
	} else if !a.offline.Load() {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return nil, errors.New("the network is down")
}

// Open is [New] for variables that must be right.
func Open(t testing.TB, kind platform.Kind, env ...string) *Account {
	t.Helper()
	a, err := New(t, kind, env...)
	Must(t, err)
	return a
}

// Write takes the adapter's log.
func (a *Account) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.log.Write(p)
}

// Log returns what the adapter has logged.
func (a *Account) Log() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.log.String()
}

// Part returns a text for a target, with a new key.
func (a *Account) Part(target, text string) platform.Part {
	a.t.Helper()
	to, ok := a.Parse(target)
	if !ok {
		a.t.Fatalf("%q is no target", target)
	}
	return platform.Part{To: to, Text: text, Key: rand.Text()[:24]}
}

// Try sends a text once.
func (a *Account) Try(target, text string) error {
	a.t.Helper()
	_, err := a.Send(a.t.Context(), a.Part(target, text))
	return err
}

// Post sends a text that must arrive.
func (a *Account) Post(target, text string) platform.Sent {
	a.t.Helper()
	sent, err := a.Send(a.t.Context(), a.Part(target, text))
	Must(a.t, err)
	return sent
}

// Longest returns as many repetitions of unit as fit in a message.
func (a *Account) Longest(unit string) string {
	low, high := 0, 1<<16
	for low < high {
		if mid := (low + high + 1) / 2; a.Fits(strings.Repeat(unit, mid)) {
			low = mid
		} else {
			high = mid - 1
		}
	}
	return strings.Repeat(unit, low)
}

// WantTargets checks what references parse to. "" stands for one that is no direct form.
func (a *Account) WantTargets(want map[string]string) {
	a.t.Helper()
	for reference, address := range want {
		to, ok := a.Parse(reference)
		if ok != (address != "") || ok && to.String() != address {
			a.t.Errorf("Parse(%q) = %q, %v; want %q", reference, to, ok, address)
		}
		if again, _ := a.Parse(address); ok && again != to {
			a.t.Errorf("%q does not parse to itself, but to %q", address, again)
		}
	}
}

// Must ends the test after an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal reports a difference.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// WantFault checks an error's fault, and that it says something.
func WantFault(t testing.TB, err error, want platform.Fault, saying string) {
	t.Helper()
	if got, _ := platform.FaultOf(err); err == nil || got != want || !strings.Contains(err.Error(), saying) {
		t.Errorf("got fault %d, %v; want fault %d, saying %q", got, err, want, saying)
	}
}

// WantWait checks that an error is a rate limit, with the wait that the platform asked for.
func WantWait(t testing.TB, err error, want time.Duration) {
	t.Helper()
	if fault, wait := platform.FaultOf(err); fault != platform.RateLimited || wait != want {
		t.Errorf("got fault %d and a wait of %v (%v); want a rate limit of %v", fault, wait, err, want)
	}
}

// WantHidden checks that a text, such as an error's, holds none of the secrets.
func WantHidden(t testing.TB, text string, secrets ...string) {
	t.Helper()
	if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
		t.Errorf("a secret is in %q", text)
	}
}

// Numbered returns the texts "0" to "n-1".
func Numbered(n int) (texts []string) {
	for i := range n {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

// Await waits until something is so.
func Await(t testing.TB, what string, isSo func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !isSo(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
