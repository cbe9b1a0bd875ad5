package reload

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// maxHashedBytes is larger than any file that config.Load accepts.
const maxHashedBytes = 16 << 20

// A fileState is the state of one file at one moment. States are compared with ==.
type fileState struct {
	path                 string
	missing, empty, pipe bool
	modified             int64             // in Unix nanoseconds; 0 unless it is a regular file
	digest               [sha256.Size]byte // zero if it can't be read
}

// fileStates holds a state for each of a config's files, in the order of [config.Config.Files].
type fileStates []fileState

func readStates(paths []string) fileStates {
	all := make(fileStates, len(paths))
	for i, path := range paths {
		all[i] = readState(path)
	}
	return all
}

func readState(path string) fileState {
	info, err := os.Stat(path)
	if err != nil {
		return fileState{path: path, missing: errors.Is(err, fs.ErrNotExist)}
	}
	s := fileState{path: path, pipe: info.Mode()&fs.ModeNamedPipe != 0}
	if !info.Mode().IsRegular() {
		return s
	}
	s.empty, s.modified = info.Size() == 0, info.ModTime().UnixNano()
	file, err := os.Open(path)
	if err != nil {
		return s
	}
	defer file.Close()
	content := make([]byte, min(info.Size(), maxHashedBytes))
	if _, err := io.ReadFull(file, content); err == nil {
		s.digest = sha256.Sum256(content)
	}
	return s
}

// pipe returns the path of a file that is a pipe, if any is.
func (all fileStates) pipe() string {
	if i := slices.IndexFunc(all, func(s fileState) bool { return s.pipe }); i >= 0 {
		return all[i].path
	}
	return ""
}

// beingWritten reports whether any of the files is known to be open for writing.
func (all fileStates) beingWritten() bool {
	return slices.ContainsFunc(all, func(s fileState) bool { return s.modified != 0 && openForWriting(s.path) })
}
