package app

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// certificateReloadInterval is how often the certificate's files are read again, at most.
const certificateReloadInterval = 2 * time.Second

// A certificate is the endpoint's TLS certificate. It reloads its files, so that renewing it
// needs no restart.
type certificate struct {
	mu      sync.Mutex // guards the fields below
	current tls.Certificate
	readAt  time.Time // when the files were last read
	failing bool      // whether that read failed, so that a failure is logged once
}

// load reads the key pair, and keeps the current one if that fails. The caller holds c.mu, or
// has not shared c yet.
func (c *certificate) load(settings config.HTTP) error {
	c.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(settings.TLSCert, settings.TLSKey)
	if err != nil {
		return fmt.Errorf("talaria.http.tls_cert and tls_key can't be used: %w", err)
	}
	c.current = pair
	return nil
}

// CheckCertificate returns an error if the config names a TLS certificate that can't be loaded.
func CheckCertificate(cfg *config.Config) error {
	if cfg.HTTP.TLSCert == "" {
		return nil
	}
	return new(certificate).load(cfg.HTTP)
}

// covers reports whether the certificate is valid for a host.
func (c *certificate) covers(host string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current.Leaf != nil && c.current.Leaf.VerifyHostname(host) == nil
}

// tlsConfig returns a TLS config that serves the certificate. It keeps the last good pair while
// the files can't be loaded, as happens in the middle of a renewal.
func (c *certificate) tlsConfig(currentConfig func() *config.Config, logger *slog.Logger) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if time.Since(c.readAt) >= certificateReloadInterval {
				err := c.load(currentConfig().HTTP)
				if err != nil && !c.failing {
					logger.Warn("the earlier certificate is still served", "error", err)
				}
				c.failing = err != nil
			}
			return new(c.current), nil
		},
	}
}
