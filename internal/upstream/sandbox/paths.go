package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is how many symbolic links one path may pass through, as in Linux.
const maxLinks = 40

// A link is a symbolic link, whose own path passes through no other.
type link struct{ path, target string }

// A location is where a path leads.
type location struct {
	path  string      // absolute, and without symbolic links
	links []link      // those on the way, in order
	info  fs.FileInfo // nil if there is nothing at path
}

// locate follows an absolute path. Unlike [filepath.EvalSymlinks] it returns the links, and accepts a
// path whose end is missing.
func locate(path string) location {
	l := location{path: "/"}
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(l.path, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			l.path = next
			continue
		}
		if len(l.links) == maxLinks {
			l.path = next
			return l
		}
		l.links = append(l.links, link{next, target})
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			l.path = "/"
		}
	}
	l.info, _ = os.Lstat(l.path)
	return l
}

func (l location) isDir() bool  { return l.info != nil && l.info.IsDir() }
func (l location) isFile() bool { return l.info != nil && l.info.Mode().IsRegular() }

func (l location) isExecutable() bool { return l.isFile() && l.info.Mode()&0o111 != 0 }

// passesLinkIn reports whether one of the links on the way is in one of the folders.
func (l location) passesLinkIn(folders []string) bool {
	return slices.ContainsFunc(l.links, func(each link) bool { return withinAny(each.path, folders) })
}

// within reports whether path is folder or is below it. Both must be clean.
func within(path, folder string) bool {
	return path == folder || folder == "/" || strings.HasPrefix(path, folder+"/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// holdsAny reports whether a folder has an entry that matches one of the space-separated patterns.
func holdsAny(folder, patterns string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matches, _ := fs.Glob(os.DirFS(folder), pattern)
		return len(matches) > 0
	})
}

// usesRelativePath reports whether an argument names something in dir by a relative path.
func usesRelativePath(args []string, dir string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		_, err := os.Stat(filepath.Join(dir, arg))
		return err == nil && arg != "" && !filepath.IsAbs(arg)
	})
}
