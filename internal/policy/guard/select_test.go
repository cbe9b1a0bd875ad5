package guard_test

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// toolReport makes a report whose digest repeats one character.
func toolReport(server, name, digit string) *guard.Report {
	return &guard.Report{Server: server, Kind: registry.Tool.String(), Name: name, Digest: strings.Repeat(digit, 64)}
}

func firstDigits(reports []*guard.Report) (digits string) {
	for _, r := range reports {
		digits += r.Digest[:1]
	}
	return digits
}

func TestSelectorSelect(t *testing.T) {
	cfg := &config.Config{}
	for _, name := range []string{"git", "mcp-git", "wiki"} {
		cfg.Servers = append(cfg.Servers, &config.Server{Name: name, ToolName: "mcp_{server}_{tool}"})
	}
	filtered, approved := toolReport("git", "gc", "3"), toolReport("git", "log", "4")
	filtered.Filtered, approved.Approved = true, true
	reports := []*guard.Report{
		toolReport("git", "push", "1"), toolReport("git", "ns:pull", "2"), filtered, approved,
		toolReport("mcp-git", "push", "5"), toolReport("wiki", "edit", "6"), toolReport("wiki", "edit", "7"), toolReport("gone", "push", "8"),
	}
	for _, tt := range []struct{ name, digest, want, wantErr string }{
		{name: "git", want: "12"},
		{name: "mcp-git", want: "5"},
		{name: "git:push", want: "1"},
		{name: "mcp-git:push", want: "5"},
		{name: "git:ns:pull", want: "2"},
		{name: "mcp_git_push", want: "1"},
		{name: "git:gc", want: "3"},
		{name: "git:log"},
		{name: "gone"},
		{name: "git:push", digest: "99", wantErr: "no longer has the definition 99"},
		{name: "wiki:edit", wantErr: "several definitions"},
		{name: "wiki", wantErr: "several definitions"},
		{name: "wiki:edit", digest: "77", want: "7"},
	} {
		got, err := guard.Selector{Name: tt.name, Digest: tt.digest}.Select(reports, cfg, registry.Build(nil, nil, 0))
		if firstDigits(got) != tt.want || (err != nil) != (tt.wantErr != "") || err != nil && !strings.Contains(err.Error(), tt.wantErr) {
			t.Errorf("%q with the digest %q selects %q, %v; want %q, %q", tt.name, tt.digest, firstDigits(got), err, tt.want, tt.wantErr)
		}
	}
}

func TestMergeAddsOnlyNewDefinitions(t *testing.T) {
	for name, tt := range map[string]struct {
		other *guard.Report
		want  string
	}{
		"a known definition": {toolReport("git", "push", "1"), "1"},
		"a new definition":   {toolReport("git", "push", "2"), "12"},
		"another server":     {toolReport("wiki", "push", "2"), "1"},
		"no digest":          {toolReport("git", "push", ""), "1"},
	} {
		got := guard.Merge([]*guard.Report{toolReport("git", "push", "1")}, []*guard.Report{tt.other, tt.other}, []string{"git"})
		if firstDigits(got) != tt.want {
			t.Errorf("%s: got %q, want %q", name, firstDigits(got), tt.want)
		}
	}
}
