package platform

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
)

// TalariaPrefix begins the variables that give Talaria a bot of its own.
const TalariaPrefix = "TALARIA_"

// Settings are what an adapter is made from. Only Lookup is required.
type Settings struct {
	// Lookup returns a variable by its full name. Adapters call [Settings.Getenv].
	Lookup func(name string) string
	// Prefix is [TalariaPrefix] or empty.
	Prefix string
	// Transport carries all requests, through the platform's proxy if there is one.
	Transport http.RoundTripper
	Logger    *slog.Logger
	// OnSecret is told of a secret that no variable holds. Adapters call [Settings.AddSecret].
	OnSecret func(secret string)
}

// FullName returns the variable that stands for one of Hermes's, for use in messages.
func (s Settings) FullName(variable string) string { return s.Prefix + variable }

// Getenv returns a variable, trimmed, by Hermes's name. It reads either Hermes's
// set or Talaria's own, and never falls back from one to the other.
func (s Settings) Getenv(variable string) string {
	return strings.TrimSpace(s.Lookup(s.FullName(variable)))
}

// Require is Getenv for a variable that must be set.
func (s Settings) Require(variable string) (string, error) {
	if value := s.Getenv(variable); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is not set", s.FullName(variable))
}

// IsOn reports whether a variable is true, 1, yes or on.
func (s Settings) IsOn(variable string) bool {
	switch strings.ToLower(s.Getenv(variable)) {
	case "true", "1", "yes", "on":
		return true
	}
	return false
}

// URL returns the http or https address in a variable, or else fallback, without a
// final slash. Every address that an adapter reaches must be settable this way: by
// Hermes's variable if it has one, else by <PLATFORM>_API_URL.
func (s Settings) URL(variable, fallback string) (string, error) {
	address := strings.TrimRight(cmp.Or(s.Getenv(variable), fallback), "/")
	if address == "" {
		return "", fmt.Errorf("%s is not set", s.FullName(variable))
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%s must be an address that starts with http:// or https://", s.FullName(variable))
	}
	return address, nil
}

// Log returns the logger, which redacts and names the platform.
func (s Settings) Log() *slog.Logger { return cmp.Or(s.Logger, slog.New(slog.DiscardHandler)) }

// AddSecret keeps a value, such as the token from a sign-in, out of logs and errors.
func (s Settings) AddSecret(secret string) {
	if s.OnSecret != nil {
		s.OnSecret(secret)
	}
}

// HTTP returns a client that follows no redirect, so that a token stays with the
// address it was meant for. It has no timeout, and suits a WebSocket's dial.
func (s Settings) HTTP() *http.Client {
	return &http.Client{Transport: s.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
