package clientconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Server is one entry of a client's list. Its values use Talaria's ${VAR}.
type Server struct {
	Name           string
	Place          Place
	InOtherProject bool // it belongs to a project other than the working directory's

	Command   string
	Args      []string
	Env       map[string]string
	Dir       string
	SecretEnv []string // names in Env whose values came from an env file

	URL     string
	SSE     bool
	Headers map[string]string
	OAuth   map[string]string // Talaria's oauth keys; not nil if the entry signs in

	Timeout, ConnectTimeout float64 // seconds, or 0

	Off     string   // why the client does not run it
	Include []string // globs; nil allows every tool
	Exclude []string
	Approve []string // the tools whose calls need the user's approval
	// Untrusted is set if every tool that is not marked read-only needs approval.
	Untrusted bool
	Sandbox   *config.RawSandbox // nil if the client does not confine it

	Notes    []string // what is not carried over, or changes its meaning
	Unusable string   // why it can't be carried over at all
	// Amended is set if another of the client's files adds to this entry, and so depends on it.
	Amended bool

	raw        any // the entry as decoded, to detect later changes to the file
	own        *Server
	narrowings map[string]*Server
}

// dialect returns the client whose syntax the entry has. VS Code reads Copilot CLI's file too.
func (s *Server) dialect() Client {
	if s.Place.Client == VSCode && filepath.Base(s.Place.Path) == "mcp-config.json" {
		return Copilot
	}
	return s.Place.Client
}

// note adds a note, unless the server already has it.
func (s *Server) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

// markUnusable records why the entry can't be imported. The first reason is kept.
func (s *Server) markUnusable(format string, args ...any) {
	s.Unusable = cmp.Or(s.Unusable, fmt.Sprintf(format, args...))
}

// turnOff records why the server is off. The first reason is kept.
func (s *Server) turnOff(reason string) { s.Off = cmp.Or(s.Off, reason) }

// IsTalaria reports whether the entry starts Talaria itself, or was written by connect --url.
func (s *Server) IsTalaria() bool {
	return config.IsTalaria(s.Command) && slices.Contains(s.Args, "serve") || s.isGatewayURL()
}

// restrictive matches an unknown key that may limit what a server does.
var restrictive = regexp.MustCompile(`(?i)allow|den[yi]|block|[ie][nx]clud|disabl|enabl|sandbox|read_?only|(?:white|black)list|filter|permission|approv`)

// readServer reads an entry of any client. One function handles them all, because the clients
// differ mostly in how they spell their keys. sharedSandbox is the sandbox object beside the list, or nil.
func (m Machine) readServer(place Place, name string, raw, sharedSandbox any) *Server {
	s := &Server{Name: name, Place: place, raw: raw, Env: map[string]string{}, Headers: map[string]string{}}
	entry, ok := raw.(object)
	if !ok {
		s.markUnusable("it is not an object")
	}
	entry = flatten(entry)
	if entry["sandboxEnabled"] == true && entry["command"] != nil {
		m.readSandbox(s, entry["sandbox"], sharedSandbox)
		delete(entry, "sandboxEnabled")
		delete(entry, "sandbox")
	}
	for _, key := range sortedKeys(entry) {
		value := entry[key]
		word := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
		if value == nil || m.readConnection(s, word, key, value) || s.readRestriction(word, key, value) {
			continue
		}
		switch {
		case inWordList(word, "description name gallery version id source icon displayname bundled"):
		case inWordList(word, "filtermapping disabletoolcache disablesecretmasking"):
			s.note("%s is not carried over", key) // These settings of Copilot CLI only read like restrictions.
		case asksForConfinement(key, value):
			s.turnOff(key + " asks to confine it in a way that can't be carried over; see talaria mcp sandbox")
		case isEmpty(value):
		case inWordList(word, "trust alwaysallow autoapprove"):
			s.note("%s is not carried over: whether to ask before a call stays with the client", key)
		case restrictive.MatchString(key):
			s.turnOff(key + " may restrict it, and Talaria has no such setting")
		default:
			s.note("%s is not carried over", key)
		}
	}
	switch {
	case s.URL != "" && s.Command != "":
		s.markUnusable("it has both a command and a URL")
	case s.URL != "":
		if place.Client == Goose {
			s.fillGooseVariables()
		}
		if len(s.Env) > 0 {
			s.note("env is not carried over: it has no effect on a remote server")
		}
		s.Args, s.Env, s.Dir = nil, nil, ""
		if !httpOrVariable.MatchString(s.URL) {
			s.markUnusable("its URL is not http or https")
		}
	case s.Command != "":
		s.Headers, s.OAuth = nil, nil
		s.splitCommand()
		m.readEnvFile(s, entry["envFile"])
		s.resolveDir()
	case place.Client == Zed:
		s.markUnusable("it has no command of its own; an extension of Zed starts it")
	default:
		s.markUnusable("it has neither a command nor a URL")
	}
	if strings.ContainsRune(fmt.Sprint(name, raw), unicode.ReplacementChar) {
		s.markUnusable("it is not valid UTF-8; save the file as UTF-8")
	}
	return s
}

// flatten returns an entry with the members of its transport object, or of the command object that
// older versions of Zed write, moved to the top. If a key is in both places, the inner one is taken.
func flatten(entry object) object {
	flat := maps.Clone(entry)
	for _, key := range []string{"transport", "command"} {
		inner, ok := flat[key].(object)
		if !ok {
			continue
		}
		delete(flat, key)
		for name, value := range inner {
			if key == "command" && name == "path" {
				name = "command"
			}
			// A value that is hidden by the inner one may be a restriction, so it is read too. The
			// underscore is ignored in a key, and makes this one sort before the other.
			if outer, both := flat[name]; both && (restrictive.MatchString(name) || name == "tools") {
				flat["_"+name] = outer
			}
			flat[name] = value
		}
	}
	return flat
}

// httpOrVariable matches a URL that is http or https, or that starts with a variable.
var httpOrVariable = regexp.MustCompile(`(?i)^(?:https?://|\$\{)`)

// inWordList reports whether word is one of the space-separated words in set.
func inWordList(word, set string) bool { return slices.Contains(strings.Fields(set), word) }

// isEmpty reports whether value is false, or an empty string, list or object.
func isEmpty(value any) bool {
	list, isList := value.([]any)
	table, isTable := value.(object)
	return value == false || value == "" || isList && len(list) == 0 || isTable && len(table) == 0
}
