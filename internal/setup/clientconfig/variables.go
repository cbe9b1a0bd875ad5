package clientconfig

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

var (
	reference     = regexp.MustCompile(`\$\{[^}]+\}`)
	bareReference = regexp.MustCompile(`\$([A-Za-z_]\w*)`)
	// obviousBareReference matches a value that is evidently not meant literally, such as "Bearer
	// $TOKEN".
	obviousBareReference = regexp.MustCompile(`^(?:\w+ )?\$[A-Z][A-Z0-9_]+$`)
	percentReference     = regexp.MustCompile(`%(\w+)%`)
	openCodeReference    = regexp.MustCompile(`\$?(\{(?:env|file):[^}]+\})`)
	notInVariable        = regexp.MustCompile(`[^A-Z0-9]+`)
)

// VariableFor returns the name of the variable that holds one of a server's values. The MCP_ prefix
// keeps it from affecting other programs that read .env, as a plain GITHUB_TOKEN would.
func VariableFor(server, key string) string {
	return strings.TrimRight(notInVariable.ReplaceAllString(strings.ToUpper("MCP_"+server+"_"+key), "_"), "_")
}

// translate rewrites the client's variable references in Talaria's syntax.
func (s *Server) translate(text string) string {
	switch client := s.dialect(); {
	case client == Goose && valueAt(s.raw, "uri") != nil:
		return text // See fillGooseVariables.
	case client == ClaudeDesktop || client == Codex || client == Zed || client == Goose:
		s.noteLiteralReferences(text)
		return text
	case client == OpenCode:
		s.noteLiteralReferences(openCodeReference.ReplaceAllString(text, ""))
		return openCodeReference.ReplaceAllStringFunc(text, func(ref string) string {
			return s.translateReference("$" + strings.TrimPrefix(ref, "$"))
		})
	case client == Gemini || client == "" && obviousBareReference.MatchString(text):
		text = bareReference.ReplaceAllString(text, "$${$1}")
	case client == "":
		text = openCodeReference.ReplaceAllString(text, "$$$1")
	}
	return reference.ReplaceAllStringFunc(text, s.translateReference)
}

// noteLiteralReferences adds a note for each ${...} in text, which the client does not fill in.
func (s *Server) noteLiteralReferences(text string) {
	for _, ref := range reference.FindAllString(text, -1) {
		s.note("%s passes %s on as typed, but Talaria fills it in if it is set", s.Place.Client.Title(), ref)
	}
}

// values returns the texts of the server's connection that may hold references.
func (s *Server) values() []string {
	texts := append([]string{s.Command, s.Dir, s.URL}, s.Args...)
	for _, table := range []map[string]string{s.Env, s.Headers, s.OAuth} {
		texts = slices.AppendSeq(texts, maps.Values(table))
	}
	return texts
}

// refuseSourceReferences makes the server unusable if any text that would be written to the config
// has a reference to a command, a file or a caller's secret. It checks the final texts, because such
// a reference can be put together from parts that are harmless alone.
func (s *Server) refuseSourceReferences() {
	if slices.ContainsFunc(slices.Concat(s.values(), s.Include, s.Exclude, s.Approve, s.Sandbox.Texts()), config.HasSourceReference) {
		s.markUnusable("it has text that Talaria would read as ${cmd:}, ${file:} or ${caller:}")
	}
}

// translateReference rewrites one ${...}, and adds a note if its meaning changes.
func (s *Server) translateReference(ref string) string {
	name := ref[2 : len(ref)-1]
	kind, rest, _ := strings.Cut(name, ":")
	switch project := s.Place.Project; {
	case kind == "env":
		return "${" + rest + "}"
	case inWordList(kind, "input file command config") && rest != "":
		if kind == "file" {
			rest = filepath.Base(rest)
		}
		ours := "${" + VariableFor(s.Name, rest) + "}"
		s.note("%s has no counterpart, and becomes %s", ref, ours)
		return ours
	case kind == "workspaceFolderBasename" && project != "":
		return filepath.Base(project)
	case !inWordList(kind, "workspaceFolder workspaceRoot CLAUDE_PROJECT_DIR"):
		return ref
	case project != "":
		return project
	}
	s.note("%s becomes the folder in which Talaria is started", ref)
	return "${workspaceFolder}"
}
