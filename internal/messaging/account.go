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
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// An account is the adapter of one platform, for as long as its variables stay the same.
type account struct {
	platform.Adapter
	kind platform.Kind
	// id names the account in the store, and holds no secret.
	id string
	// variables reads the config in force, so that a changed allow-list holds at once.
	variables platform.Settings
	// usedVariables has each variable that the adapter has read, with its value.
	usedVariables sync.Map
	transport     *http.Transport
	sendLocks     sendLocks
	channelCache  channelCache

	// The bridge's lock guards these. They are nil unless the account is listened to.
	stopListening context.CancelFunc
	receiving     chan struct{} // closed once this process or another receives
}

var errNotSetUp = errors.New("is not set up")

// isTalariaBot reports whether the bot is Talaria's own, rather than one that Hermes may be reading.
func (a *account) isTalariaBot() bool { return a.variables.Prefix != "" }

// variable gives the platform's own name for a setting such as ALLOWED_USERS.
func (a *account) variable(setting string) string {
	return strings.ToUpper(a.kind.Name) + "_" + setting
}

// homeChannel returns the chat that the platform's bare name means, as it is written, and its name.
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

// account returns a platform's account under the config in force.
func (b *Bridge) account(name string) (*account, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accountLocked(name)
}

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

func (b *Bridge) platforms() (names []string) {
	for _, kind := range b.options.Kinds {
		names = append(names, kind.Name)
	}
	return names
}

// prefixOf says which set of variables turns a platform on.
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

func (b *Bridge) newAccount(kind platform.Kind, prefix string) (_ *account, err error) {
	a := &account{kind: kind, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 30 * time.Second,
	}}
	a.channelCache.semaphore = make(chan struct{}, 1)
	a.variables = platform.Settings{
		Lookup: func(name string) string { return b.options.Config().PlatformVariable(name) }, Prefix: prefix,
		Transport: a.transport, Logger: b.options.Logger.With("platform", kind.Name), OnSecret: func(secret string) { b.options.Redactor.Add(secret) },
	}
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
	if a.Adapter, err = kind.New(settings); err != nil {
		return nil, err
	}
	a.id = kind.Name + "-" + digest(a.Account())
	return a, nil
}

func (a *account) isCurrent() bool {
	for name, value := range a.usedVariables.Range {
		if a.variables.Lookup(name.(string)) != value {
			return false
		}
	}
	return true
}

// origin is the same for each delivery of a message, and for no other.
func (a *account) origin(chat, messageID string) string {
	return digest(a.id, chat, cmp.Or(messageID, rand.Text()))
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}
