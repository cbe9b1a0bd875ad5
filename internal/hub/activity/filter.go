package activity

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A Filter chooses records. The zero value takes all.
type Filter struct {
	Server   string
	Tool     string // a glob for its own name, SERVER:NAME, or the name that it is offered under by default
	Caller   string // or a token's name
	Outcomes []string
	Since    time.Duration
}

// Wants also takes each note of lost records, since whose they were is not known.
func (f Filter) Wants(entry logfile.Entry) bool {
	var r Record
	return entry.Dropped > 0 || json.Unmarshal(entry.JSON, &r) == nil && f.matchesRecord(r)
}

func (f Filter) matchesRecord(r Record) bool {
	return (f.Server == "" || f.Server == r.Server) &&
		(f.Tool == "" || f.matchesTool(r)) &&
		(f.Caller == "" || f.Caller == r.Caller || strings.HasPrefix(r.Caller, "token:"+strings.TrimPrefix(f.Caller, "token:")+":")) &&
		(f.Outcomes == nil || slices.Contains(f.Outcomes, string(r.Outcome))) &&
		(f.Since == 0 || time.Since(r.Time) <= f.Since)
}

// matchesTool goes by the glob's form, so that git* does not take every tool of github.
func (f Filter) matchesTool(r Record) bool {
	glob := config.Pattern{Text: f.Tool}
	switch {
	case glob.Match(r.Tool):
		return true
	case r.Server == "":
		return false
	case strings.Contains(f.Tool, ":"):
		return glob.Match(r.Server + ":" + r.Tool)
	}
	return strings.HasPrefix(f.Tool, "mcp_") && glob.Match(registry.PlainName(&config.Server{Name: r.Server, ToolName: "mcp_{server}_{tool}"}, r.Tool))
}
