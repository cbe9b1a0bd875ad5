package mcptest

import (
	"maps"
	"net"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
)

// This file lets a test continue a sign-in that an earlier run recorded. Such a
// sign-in is bound to the addresses of its server and its provider, and to tokens
// that the provider must still know.

// ListenAt is a setup that listens at a fixed address in place of a free one. If
// another run of the tests has the address, it waits up to two minutes for it.
func ListenAt(t testing.TB, address string) func(*httptest.Server) {
	return func(server *httptest.Server) {
		t.Helper()
		deadline := time.Now().Add(2 * time.Minute)
		listener, err := net.Listen("tcp", address)
		for err != nil && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
			listener, err = net.Listen("tcp", address)
		}
		if err != nil {
			t.Fatalf("this test needs the address %s: %v", address, err)
		}
		server.Listener.Close()
		server.Listener = listener
	}
}

// Grants are the tokens that a provider accepts, each with its authorization request.
type Grants struct {
	Access  map[string]url.Values `json:"access"`
	Refresh map[string]url.Values `json:"refresh"`
}

// Grants returns the tokens that the provider accepts at present.
func (p *Provider) Grants() Grants {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Grants{Access: maps.Clone(p.access), Refresh: maps.Clone(p.refresh)}
}

// Accept makes the provider accept tokens that another provider issued.
func (p *Provider) Accept(grants Grants) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.access, grants.Access)
	maps.Copy(p.refresh, grants.Refresh)
}
