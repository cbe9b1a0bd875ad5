package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// writableFolders returns the real paths of the folders that a process with these grants may write, or that the
// general server may if the grants are a project's.
func writableFolders(grants config.Sandbox) (folders []string) {
	for _, folder := range slices.Concat(grants.Write, grants.OuterWrite) {
		folders = append(folders, locate(folder).path)
	}
	return folders
}

// CanChange reports whether a process with these grants could change what an absolute path leads to.
func CanChange(grants config.Sandbox, path string) bool {
	at, folders := locate(path), writableFolders(grants)
	return withinAny(at.path, folders) || at.passesLinkIn(folders)
}

// ExpandGranted returns arguments or NAME=VALUE pairs with ~ replaced by the user's home, in each path that is
// granted. The process would take ~ for its private home, which is not what a user who granted the path means.
func (p Policy) ExpandGranted(texts []string) []string {
	granted := slices.Concat(p.Grants.Read, p.Grants.Write)
	expanded := slices.Clone(texts)
	for i, text := range texts {
		prefix, rest, found := strings.Cut(text, "~")
		startsPath := found && (prefix == "" || strings.HasSuffix(prefix, "=")) && (rest == "" || rest[0] == '/')
		if startsPath && p.UserHome != "" && withinAny(filepath.Join(p.UserHome, rest), granted) {
			expanded[i] = prefix + p.UserHome + rest
		}
	}
	return expanded
}
