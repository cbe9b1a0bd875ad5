package socket

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

func TestDialKeepsToTLSAndHidesTheTicket(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/open" {
			http.NotFound(w, r)
		} else if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.CloseNow()
		}
	}))
	defer server.Close()
	address := strings.Replace(server.URL, "http", "ws", 1)
	for _, tt := range []struct{ base, path, wantErr string }{
		{"http://api.test", "/open", ""},
		{"https://api.test", "/open", "no wss:// address"},
		{"http://api.test", "/missing", "can't be opened"},
	} {
		conn, err := Dial(t.Context(), platform.API{Base: tt.base, Client: server.Client()}, address+tt.path+"?ticket=hunter2")
		got := ""
		if err == nil {
			_ = conn.CloseNow()
		} else {
			got = err.Error()
		}
		if (got == "") != (tt.wantErr == "") || !strings.Contains(got, tt.wantErr) || strings.Contains(got, "hunter2") {
			t.Errorf("%s, %s: got the error %q, want %q without the ticket", tt.base, tt.path, got, tt.wantErr)
		}
	}
}
