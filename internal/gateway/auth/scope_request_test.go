package auth_test

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
)

func TestScopeRequestResolve(t *testing.T) {
	cfg := &config.Config{Servers: []*config.Server{{Name: "git"}, {Name: "mcp-git"}, {Name: "a"}, {Name: "a:b"}}}
	list := strings.Fields
	for _, tt := range []struct {
		request auth.ScopeRequest
		want    registry.Scope
		wantErr string
	}{
		{want: registry.Scope{All: true}},
		{request: auth.ScopeRequest{ReadOnly: true, OwnApprovals: true}, want: registry.Scope{All: true, ReadOnly: true, OwnApprovals: true}},
		{request: auth.ScopeRequest{Toolsets: []string{"git", " mcp-git"}}, want: registry.Scope{Toolsets: list("mcp-git")}},
		{request: auth.ScopeRequest{Toolsets: list("mcp-mcp-git")}, want: registry.Scope{Toolsets: list("mcp-mcp-git")}},
		{
			request: auth.ScopeRequest{Toolsets: list("* messaging"), Approvals: true},
			want:    registry.Scope{All: true, Toolsets: list("messaging"), Approvals: true},
		},
		{
			request: auth.ScopeRequest{Toolsets: list("git"), Tools: list("git:ns:* mcp-git:blame")},
			want: registry.Scope{
				Toolsets: list("mcp-git mcp-mcp-git"),
				Tools:    []registry.ToolRule{{Toolset: "mcp-git", Glob: "ns:*"}, {Toolset: "mcp-mcp-git", Glob: "blame"}},
			},
		},
		{request: auth.ScopeRequest{Toolsets: []string{""}}, wantErr: `no server ""`},
		{request: auth.ScopeRequest{Toolsets: list("gti")}, wantErr: `no server "gti"`},
		{request: auth.ScopeRequest{Tools: list("all:x")}, wantErr: `no server "all"`},
		{request: auth.ScopeRequest{Tools: list("git")}, wantErr: "SERVER:GLOB"},
		{request: auth.ScopeRequest{Tools: list("git:")}, wantErr: "SERVER:GLOB"},
		{request: auth.ScopeRequest{Tools: list("git:a,git:b")}, wantErr: "SERVER:GLOB"},
		{request: auth.ScopeRequest{Tools: list("a:b:c")}, wantErr: "fits both mcp-a:b and mcp-a"},
		{request: auth.ScopeRequest{Toolsets: list("mcp-git"), Tools: list("mcp-git:x")}, wantErr: "write git or mcp-mcp-git"},
		{request: auth.ScopeRequest{Approvals: true}, wantErr: "works through the messaging tools"},
	} {
		got, err := tt.request.Resolve(cfg)
		if !got.Equal(tt.want) || (err != nil) != (tt.wantErr != "") || err != nil && !strings.Contains(err.Error(), tt.wantErr) {
			t.Errorf("%+v gives %+v, %v; want %+v, %q", tt.request, got, err, tt.want, tt.wantErr)
		}
	}
}
