package messaging

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// An account is the adapter of one platform, with the state that the bridge keeps for it. The
// bridge replaces the account when a variable that the adapter has read changes.
type account struct {
	platform.Adapter
	kind platform.Kind
	// id identifies the account in the store. It contains no secret.
	id string
	// variables reads from the current config, so a changed allow-list applies at once.
	variables platform.Settings
	// usedVariables maps the name of each variable that the adapter has read to the value it got.
	usedVariables sync.Map
	transport     *http.Transport
	sendLocks     sendLocks
	channelCache  channelCache

	// Bridge.mu guards the fields below. They are nil unless the account has a listener.
	stopListening context.CancelFunc
	receiving     chan struct{} // closed once this process or another is receiving, or the listener has ended
}

// errNotSetUp marks a platform that the user has not configured or has turned off. Its text follows
// the platform's name in a message.
var errNotSetUp = errors.New("is not set up")

// isTalariaBot reports whether the bot is set up with TALARIA_ variables. Any other bot may also be
// in use by Hermes.
func (a *account) isTalariaBot() bool { return a.variables.Prefix != "" }

// variable returns the name of the platform's variable for a setting: for example,
// TELEGRAM_ALLOWED_USERS for ALLOWED_USERS.
func (a *account) variable(setting string) string {
	return strings.ToUpper(a.kind.Name) + "_" + setting
}

// homeChannel returns the chat that is meant when a target names only the platform. reference is
// the chat as the user wrote it, or "" if none is set, and name is its display name.
func (a *account) homeChannel() (reference, name string) {
	variable := a.variable("HOME_ROOM")
	if a.variables.Getenv(variable) == "" {
		variable = a.variable("HOME_CHANNEL")
	}
	reference = a.variables.Getenv(variable)
	if thread := a.variables.Getenv(variable + "_THREAD_ID"); reference != "" && thread != "" {
		reference += ":" + thread
	}
	return reference, a.variables.Getenv(variable + "_NAME")
}

// account returns the account of the named platform, according to the current config.
func (b *Bridge) account(name string) (*account, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accountLocked(name)
}

// accountLocked is like account, but b.mu must be locked. It creates the account on first use, and
// replaces one whose variables have changed.
func (b *Bridge) accountLocked(name string) (*account, error) {
	i := slices.IndexFunc(b.options.Kinds, func(k platform.Kind) bool { return k.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("Unknown platform: %.100s; the platforms are %s", name, strings.Join(b.platforms(), ", ")) //nolint:staticcheck // Hermes's words
	}
	kind := b.options.Kinds[i]
	prefix, err := b.prefixOf(kind)
	if a := b.accounts[name]; a != nil {
		if err == nil && prefix == a.variables.Prefix && a.isCurrent() {
			return a, nil
		}
		a.stopListenerLocked()
		a.transport.CloseIdleConnections()
		delete(b.accounts, name)
	}
	if err != nil {
		return nil, err
	}
	a, err := b.newAccount(kind, prefix)
	if errors.Is(err, platform.ErrOff) {
		return nil, fmt.Errorf("%s %w: %w", name, errNotSetUp, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s can't be used: %w", name, err)
	}
	b.accounts[name] = a
	return a, nil
}

// platforms returns the names of all supported platforms.
func (b *Bridge) platforms() (names []string) {
	for _, kind := range b.options.Kinds {
		names = append(names, kind.Name)
	}
	return names
}

// prefixOf returns the prefix of the variables that turn a platform on: [platform.TalariaPrefix]
// for Talaria's, which take precedence, or "" for Hermes's. If the platform is off, the error wraps
// errNotSetUp.
func (b *Bridge) prefixOf(kind platform.Kind) (string, error) {
	cfg := b.options.Config()
	enabled := func(prefix string) bool {
		return slices.ContainsFunc(kind.EnablingVariables, func(name string) bool { return strings.TrimSpace(cfg.PlatformVariable(prefix+name)) != "" })
	}
	switch {
	case enabled(platform.TalariaPrefix):
		return platform.TalariaPrefix, nil
	case slices.Contains(cfg.Messaging.Disabled, kind.Name):
		return "", fmt.Errorf("%s %w: platforms.%[1]s.enabled is false", kind.Name, errNotSetUp)
	case !enabled(""):
		return "", fmt.Errorf("%s %w: set %s in %s", kind.Name, errNotSetUp, kind.EnablingVariables[0], cfg.DotenvPath())
	}
	return "", nil
}

// newAccount creates a platform's adapter from the variables with the given prefix.
func (b *Bridge) newAccount(kind platform.Kind, prefix string) (_ *account, err error) {
	a := &account{kind: kind, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 30 * time.Second,
	}}
	a.channelCache.semaphore = make(chan struct{}, 1)
	a.variables = platform.Settings{
		Lookup: func(name string) string { return b.options.Config().PlatformVariable(name) }, Prefix: prefix,
		StateDir:  filepath.Join(b.options.Config().Home.StateDir(), "messaging"),
		Transport: a.transport, Logger: b.options.Logger.With("platform", kind.Name), OnSecret: func(secret string) { b.options.Redactor.Add(secret) },
	}
	// The adapter gets settings that record each variable it reads, and keep its first value.
	settings := a.variables
	settings.Lookup = func(name string) string {
		value, _ := a.usedVariables.LoadOrStore(name, a.variables.Lookup(name))
		return value.(string)
	}
	for _, name := range kind.SecretVariables {
		if secret := settings.Getenv(name); secret != "" {
			settings.AddSecret(secret)
		}
	}
	if proxy := settings.Getenv(a.variable("PROXY")); proxy != "" {
		address, err := url.Parse(proxy)
		if err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, address.Scheme) {
			return nil, fmt.Errorf("%s must be an address that starts with http://, https:// or socks5://", settings.FullName(a.variable("PROXY")))
		}
		a.transport.Proxy = http.ProxyURL(address)
	}
	a.Adapter, err = kind.New(settings)
	if err != nil {
		return nil, err
	}
	a.id = kind.Name + "-" + digest(a.Account())
	return a, nil
}

// isCurrent reports whether every variable that the adapter has read still has the same value.
func (a *account) isCurrent() bool {
	for name, value := range a.usedVariables.Range {
		if a.variables.Lookup(name.(string)) != value {
			return false
		}
	}
	return true
}

// origin returns the value of [store.NewMessage.Origin] for a message: it is the same each time
// that the message is delivered. A message without an id gets a random one.
func (a *account) origin(chat, messageID string) string {
	return digest(a.id, chat, cmp.Or(messageID, rand.Text()))
}

// digest returns a hash of parts as 32 hexadecimal digits. Digests are stored, so the way they are
// computed must not change.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}
