// Package safefile changes files that other processes use at the same time. [Write] replaces a file
// atomically, and [Lock] takes a lock that is released when its process ends.
package safefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// maxLinks is how many symbolic links are followed, as on Linux.
const maxLinks = 40

// Write replaces the file at path with data. Readers see the old content or the
// new, never a mix, and so does the disk after a crash.
//
// A symbolic link stays, and its target is written. An existing file keeps its
// mode and, where the caller may set it, its owner. A new file gets perm, less
// the umask. The directory must exist.
func Write(path string, data []byte, perm fs.FileMode) error {
	if err := write(path, data, perm); err != nil {
		// Leave out the name of the temporary file, which means nothing to the user.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
			err = linkErr.Err
		}
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// CheckWritable returns an error if an existing file is read-only, or can't be replaced for another
// reason. It opens nothing, so a program that watches the file is not triggered.
func CheckWritable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Mode().Perm()&0o222 == 0 || !mayWrite(path):
		return errors.New("it is read-only")
	}
	target, _, err := resolveLinks(path)
	if err == nil && !mayWrite(filepath.Dir(target)) {
		return errors.New("its folder is read-only")
	}
	return err
}

// write writes a temporary file beside the target, and renames it over the target.
func write(path string, data []byte, perm fs.FileMode) error {
	target, old, err := resolveLinks(path)
	if err != nil {
		return err
	}
	if old != nil {
		if !old.Mode().IsRegular() {
			return errors.New("not a regular file")
		}
		perm = 0o600 // Keep the file private until it has the old file's owner and mode.
	}

	dir := filepath.Dir(target)
	temp, err := os.OpenFile(filepath.Join(dir, ".tmp-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = errors.Join(writeContent(temp, data, old), temp.Close())
	if err == nil {
		err = replace(temp.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// writeContent gives f the owner and mode of old, if old is not nil, and then writes and syncs
// data.
func writeContent(f *os.File, data []byte, old fs.FileInfo) error {
	if old != nil {
		keepOwner(f, old)
		if err := f.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}

// resolveLinks follows symbolic links to the file's real path. Unlike with filepath.EvalSymlinks,
// the file need not exist, and info is then nil.
func resolveLinks(path string) (target string, info fs.FileInfo, err error) {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err = filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", nil, err
		}
		path = filepath.Join(dir, name)
		info, err = os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		path, err = os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(path) {
			// filepath.Join would remove a ".." together with the name before it, which is wrong if
			// that name is a link.
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", nil, errors.New("too many levels of symbolic links")
}
