package auth

import (
	"net/http"
	"testing"
)

func TestLoopback(t *testing.T) {
	tests := []struct {
		remote, header string
		admitted       bool
	}{
		{"127.0.0.1:9", "Accept", true},
		{"127.8.8.8:9", "Accept", true},
		{"[::1]:9", "Accept", true},
		{"[::ffff:127.0.0.1]:9", "Accept", true},
		{"192.0.2.1:9", "Accept", false},
		{"[2001:db8::1]:9", "Accept", false},
		{"0.0.0.0:9", "Accept", false},
		{"localhost:9", "Accept", false},
		{"", "Accept", false},
		{"127.0.0.1:9", "x-forwarded-for", false},
		{"127.0.0.1:9", "X-Forwarded-Proto", false},
		{"127.0.0.1:9", "Forwarded", false},
		{"127.0.0.1:9", "Via", false},
		{"127.0.0.1:9", "X-Real-IP", false},
		{"127.0.0.1:9", "CF-Connecting-IP", false},
		{"127.0.0.1:9", "True-Client-IP", false},
	}
	for _, tt := range tests {
		r := &http.Request{RemoteAddr: tt.remote, Header: http.Header{"User-Agent": {"test"}}}
		r.Header.Set(tt.header, "127.0.0.1")
		caller, denial := authenticateLoopback(r)
		if (denial == nil) != tt.admitted || caller.Scope.All != tt.admitted || (caller.Principal == "local") != tt.admitted ||
			denial != nil && denial.Status != http.StatusForbidden {
			t.Errorf("%+v: got %+v, %+v", tt, caller, denial)
		}
	}
}
