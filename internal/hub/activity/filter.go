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

// A Filter selects the records that match all of its fields that are set. The zero value selects
// every record.
type Filter struct {
	// Server is a server's name, which may be that of several projects' servers, or its ID.
	Server string
	// ServerID is the ID of exactly one server.
	ServerID string
	// Tool is a glob for a tool's original name, for SERVER:TOOL, or for the name under which the
	// tool was offered or is offered by default.
	Tool string
	// Search is a part of one of those names or of the record's id or script id, in any letter case.
	Search string
	// Caller is a principal, the name of a token, or an OIDC caller's email address or name.
	Caller string
	// CallerPart is a part of a principal, or of a caller's or a client's name, in any letter case.
	CallerPart string
	// ScriptID is the id of a script's record. It selects the calls that the script made.
	ScriptID string
	Outcomes []string
	// Since is the greatest age of a record.
	Since time.Duration
	// Before is a time before which the call ended.
	Before time.Time
}

// Wants reports whether the filter selects an entry of the log. Only Before applies to an entry that
// says that records were dropped, because any of those might have matched.
func (f Filter) Wants(entry logfile.Entry) bool {
	if !f.Before.IsZero() && !entry.Time.Before(f.Before) {
		return false
	}
	if entry.Dropped > 0 {
		return true
	}
	var r Record
	return json.Unmarshal(entry.JSON, &r) == nil && f.matchesRecord(r)
}

func (f Filter) matchesRecord(r Record) bool {
	return (f.Server == "" || f.Server == r.Server || f.Server == r.ServerID()) &&
		(f.ServerID == "" || f.ServerID == r.ServerID()) &&
		(f.Tool == "" || f.matchesTool(r)) &&
		(f.Search == "" || f.matchesSearch(r)) &&
		(f.Caller == "" || f.matchesCaller(r.Caller) || strings.EqualFold(f.Caller, r.CallerName)) &&
		(f.CallerPart == "" || containsFold([]string{r.Caller, r.CallerName, r.Client}, f.CallerPart)) &&
		(f.ScriptID == "" || f.ScriptID == r.ScriptID) &&
		(f.Outcomes == nil || slices.Contains(f.Outcomes, string(r.Outcome))) &&
		(f.Since == 0 || time.Since(r.Time) <= f.Since)
}

// matchesCaller accepts a whole principal, or just the name in a token's principal, which has the
// form token:NAME:ID.
func (f Filter) matchesCaller(principal string) bool {
	tokenName := strings.TrimPrefix(f.Caller, "token:")
	return principal == f.Caller || strings.HasPrefix(principal, "token:"+tokenName+":")
}

// matchesTool decides by the form of the glob which of the tool's names to compare. Otherwise git*
// would match every tool of a server named github.
func (f Filter) matchesTool(r Record) bool {
	glob := config.Pattern{Text: f.Tool}
	switch {
	case glob.Match(r.Tool), f.Tool == r.OfferedName:
		return true
	case r.Server == "":
		return false
	case strings.Contains(f.Tool, ":"):
		return glob.Match(r.Server+":"+r.Tool) || glob.Match(r.ServerID()+":"+r.Tool)
	}
	return strings.HasPrefix(f.Tool, "mcp_") && (glob.Match(r.OfferedName) || glob.Match(defaultName(r)))
}

func (f Filter) matchesSearch(r Record) bool {
	names := []string{r.ID, r.ScriptID, r.Target(), r.Server + ":" + r.Tool, r.OfferedName}
	if r.Server != "" && r.OfferedName == "" {
		names = append(names, defaultName(r))
	}
	return containsFold(names, f.Search)
}

// containsFold reports whether one of the texts contains part, in any letter case.
func containsFold(texts []string, part string) bool {
	part = strings.ToLower(part)
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), part) })
}

// defaultName returns the name under which a record's tool is offered by default.
func defaultName(r Record) string {
	return registry.PlainName(&config.Server{Name: r.Server, ToolName: "mcp_{server}_{tool}"}, r.Tool)
}
