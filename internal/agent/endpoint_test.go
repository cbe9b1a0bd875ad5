package agent_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func post(t *testing.T, m config.Model, handler http.HandlerFunc) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	m.BaseURL = server.URL + m.BaseURL
	body := json.RawMessage(`{"model":"m","reasoning":{"summary":"auto"},"list":[{}]}`)
	return agent.NewEndpoint(m, "path", agent.BearerHeader(m.Key)).Stream(t.Context(), body, func(wire.Object) (bool, error) { return false, nil })
}

func TestEndpointAppliesTheUsersSettings(t *testing.T) {
	m := config.Model{
		BaseURL: "/v1/?api-version=1", Key: "key", Headers: map[string]string{"authorization": "Mine", "X-Team": "a"},
		ExtraBody: map[string]any{"model": "other", "list.0.a": true, "reasoning.effort": "low", "seed": json.RawMessage("9007199254740993")},
	}
	must(t, post(t, m, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		wantEqual(t, "request", fmt.Sprint(r.URL, " ", r.Header["Authorization"], r.Header["X-Team"], " ", string(body)),
			`/v1/path?api-version=1 [Mine] [a] {"model":"other","reasoning":{"summary":"auto","effort":"low"},"list":[{"a":true}],"seed":9007199254740993}`)
		fmt.Fprint(w, "data: keep-alive\n\ndata: {}\n\n")
	}))
}

func TestEndpointFollowsNoRedirect(t *testing.T) {
	err := post(t, config.Model{Key: "key"}, func(w http.ResponseWriter, r *http.Request) {
		wantEqual(t, "path", r.URL.Path, "/path")
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	if refusal, ok := errors.AsType[*agent.APIError](err); !ok || refusal.Status != http.StatusTemporaryRedirect {
		t.Errorf("got %v", err)
	}
}

func TestEndpointRefusesWhatIsNoEventStream(t *testing.T) {
	for body, want := range map[string]string{
		`{"choices":[]}`:                                       agent.ErrNoStream.Error(),
		"data: {broken\n\n":                                    "not JSON",
		"event: error\ndata: it melted\n\n":                    "it melted",
		strings.Repeat(strings.Repeat(":", 1023)+"\n", 65<<10): "larger than 64 MiB",
	} {
		err := post(t, config.Model{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", body, err, want)
		}
	}
}

func TestParseError(t *testing.T) {
	for body, want := range map[string]agent.APIError{
		`Bad Gateway`:        {Message: "Bad Gateway"},
		`{"error":"plain"}`:  {Message: "plain"},
		`{"message":"bare"}`: {Message: "bare"},
		`{"error":{"type":"overloaded_error","message":"busy"}}`:                                           {Kind: "overloaded_error", Message: "busy"},
		`[{"error":{"code":429,"message":"in a list"}}]`:                                                   {Status: 429, Message: "in a list"},
		`{"error":{"code":1214,"message":"a private code"}}`:                                               {Message: "a private code"},
		`{"error":{"code":429,"message":"Failed","metadata":{"raw":"slow\ndown"}}}`:                        {Status: 429, Message: "Failed: slow down"},
		`{"error":{"code":400,"message":"Failed","metadata":{"raw":"{\"error\":{\"message\":\"why\"}}"}}}`: {Status: 400, Message: "Failed: why"},
		`{"error":{"code":400,"message":"Failed","metadata":{"raw":{"message":"why"}}}}`:                   {Status: 400, Message: "Failed: why"},
	} {
		wantEqual(t, body, *agent.ParseError([]byte(body)), want)
	}
}
