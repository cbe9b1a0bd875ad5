package rules

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxPathBytes limits a path. No system takes a longer one.
const maxPathBytes = 32 << 10

var (
	errOutside = errors.New("is outside")
	errLink    = errors.New("goes through a link that leads outside, or nowhere")

	// encodedSyntax matches the percent-encoded forms of . / \ % and NUL, which some servers decode.
	encodedSyntax = regexp.MustCompile(`(?i)%(?:2e|2f|5c|25|00)`)
)

func isAbsolute(name string) bool { return filepath.IsAbs(name) || strings.HasPrefix(name, "/") }

// withAbsolutePaths returns a path, or a list of them, with each relative one joined to the folder that the
// config gives a local server. Servers differ in what they take as the base, so they get the path that was
// checked. It returns nil if it changes nothing.
func withAbsolutePaths(value json.RawMessage, c *config.Connection) json.RawMessage {
	if c.Transport != config.Stdio || !filepath.IsAbs(c.Dir) {
		return nil
	}
	changed := false
	join := func(item json.RawMessage) json.RawMessage {
		// The others are left for checkPath to refuse: a home folder, a variable, a URL or a drive.
		name, _ := wire.Text(item)
		if name == "" || isAbsolute(name) || strings.ContainsAny(name[:1], `~$%\`) || strings.Contains(name, ":") {
			return item
		}
		changed = true
		return wire.Quote(filepath.Clean(c.Dir) + string(filepath.Separator) + name)
	}
	if wire.IsArray(value) {
		value = wire.MapElements(value, join)
	} else {
		value = join(value)
	}
	if !changed {
		return nil
	}
	return value
}

// checkPath returns an error unless a path is one of the folders, or is below one. For a local server, the
// same must hold wherever the path's links lead.
func checkPath(name string, folders []string, c *config.Connection) error {
	if err := checkSpelling(name); err != nil {
		return err
	}
	err := errOutside
	for _, folder := range folders {
		below, isBelow := relativeTo(folder, name)
		if !isBelow && c.Transport == config.Stdio {
			// The folder may be reached through a link, as /tmp is on macOS, and a server shows the real path.
			if target, linkErr := filepath.EvalSymlinks(folder); linkErr == nil {
				below, isBelow = relativeTo(target, name)
			}
		}
		if !isBelow {
			continue
		}
		if c.Transport != config.Stdio {
			return nil
		}
		if err = checkLinks(folder, below, folders); err == nil {
			return nil
		}
	}
	return err
}

// checkSpelling returns an error for a path that is not absolute, or that servers read in different ways.
func checkSpelling(name string) error {
	switch {
	case len(name) > maxPathBytes:
		return errors.New("is too long")
	case !isAbsolute(name):
		return errors.New("is not an absolute path")
	case strings.ContainsFunc(name, func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) }):
		return errors.New("has a control character, or is not valid Unicode")
	case strings.TrimRightFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }) != name:
		return errors.New("ends in white space")
	case strings.Contains(name, "%") && encodedSyntax.MatchString(name):
		return errors.New("is percent-encoded")
	}
	slashed := filepath.ToSlash(name)
	normalized := norm.NFKC.String(slashed) // This turns full-width dots and slashes into plain ones.
	switch {
	case strings.Contains(normalized, `\`):
		return errors.New("has a backslash")
	case strings.Count(normalized, "/") != strings.Count(slashed, "/"):
		return errors.New("has a character that looks like a slash")
	}
	for segment := range strings.SplitSeq(normalized, "/") {
		// Windows ignores spaces and dots at the end of a name, and some servers remove quotes.
		if strings.Contains(segment, "..") && strings.Trim(segment, `. "'`) == "" {
			return errors.New(`has a ".." in it, which servers resolve in different ways`)
		}
	}
	return nil
}

// relativeTo returns the part of a path that is below a folder, which is "." for the folder itself.
func relativeTo(folder, name string) (below string, isBelow bool) {
	folder, name = filepath.ToSlash(folder), filepath.ToSlash(name)
	// Cleaning would turn a network path into a local one.
	if strings.HasPrefix(folder, "//") != strings.HasPrefix(name, "//") {
		return "", false
	}
	below, isBelow = strings.CutPrefix(path.Clean(name)+"/", strings.TrimSuffix(path.Clean(folder), "/")+"/")
	below = path.Clean(below)
	// On Windows this also refuses devices such as NUL, and the streams of a file.
	return below, isBelow && filepath.IsLocal(below)
}

// checkLinks follows a path below a folder one name at a time. It returns an error if a link on the way leads
// outside all the folders, or to nothing, since writing to it would create its target.
func checkLinks(folder, below string, folders []string) error {
	current := folder
	for segment := range strings.SplitSeq(below, "/") {
		if segment == "." {
			break
		}
		parent := current
		current = filepath.Join(parent, segment)
		info, err := os.Lstat(current)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return checkNoOtherSpelling(parent, segment)
		case errors.Is(err, syscall.ENOTDIR):
			return nil
		case err != nil:
			return errors.New("can't be examined for links")
		case info.Mode()&fs.ModeIrregular != 0: // such as a junction on Windows, which Go does not resolve
			return errLink
		case info.Mode()&fs.ModeSymlink == 0:
			continue
		}
		target, err := filepath.EvalSymlinks(current)
		if err != nil || !slices.ContainsFunc(folders, func(folder string) bool { return holdsRealPath(folder, target) }) {
			return errLink
		}
	}
	return nil
}

// holdsRealPath reports whether a path without links is in a folder.
func holdsRealPath(folder, target string) bool {
	folder, err := filepath.EvalSymlinks(folder)
	_, isBelow := relativeTo(folder, target)
	return err == nil && isBelow
}

// checkNoOtherSpelling returns an error if a folder that lacks a name has the same name in another Unicode
// form. Some servers, such as server-filesystem, use that one instead, and it may be a link.
func checkNoOtherSpelling(folder, name string) error {
	// Of the ASCII characters, only these three are the normal form of another character.
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf || r == 'K' || r == ';' || r == '`' }) {
		return nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.New("can't be examined for links")
	}
	normal := norm.NFC.String(name)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return norm.NFC.String(e.Name()) == normal }) {
		return errors.New("differs from an existing path only in its Unicode form, so copy that path exactly")
	}
	return nil
}
