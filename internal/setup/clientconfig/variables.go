package clientconfig

import (
	"path/filepath"
	"regexp"
	"strings"
)

var (
	reference     = regexp.MustCompile(`\$\{[^}]+\}`)
	bareReference = regexp.MustCompile(`\$([A-Za-z_]\w*)`)
	// obviousBareReference matches a value that is evidently not meant literally, such as "Bearer
	// $TOKEN".
	obviousBareReference = regexp.MustCompile(`^(?:\w+ )?\$[A-Z][A-Z0-9_]+$`)
	notInVariable        = regexp.MustCompile(`[^A-Z0-9]+`)
)

// VariableFor returns the name of the variable that holds one of a server's values. The MCP_ prefix
// keeps it from affecting other programs that read .env, as a plain GITHUB_TOKEN would.
func VariableFor(server, key string) string {
	return strings.TrimRight(notInVariable.ReplaceAllString(strings.ToUpper("MCP_"+server+"_"+key), "_"), "_")
}

// translate rewrites the client's variable references in Talaria's syntax.
func (s *Server) translate(text string) string {
	switch client := s.Place.Client; {
	case client == ClaudeDesktop || client == Codex:
		for _, ref := range reference.FindAllString(text, -1) {
			s.note("%s passes %s on as typed, but Talaria fills it in if it is set", client.Title(), ref)
		}
		return text
	case client == Gemini || client == "" && obviousBareReference.MatchString(text):
		text = bareReference.ReplaceAllString(text, "$${$1}")
	}
	return reference.ReplaceAllStringFunc(text, s.translateReference)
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
