//go:build unix

package safefile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// replace renames temp to target, and syncs the directory so that the rename survives a crash.
func replace(temp, target string) error {
	if err := os.Rename(temp, target); err != nil {
		return err
	}
	// Errors are ignored, because the file has been replaced, and some file systems can't sync a
	// directory.
	if dir, err := os.Open(filepath.Dir(target)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// keepOwner gives f the owner of old, if that is permitted, so that a run under sudo does not leave
// the user's file owned by root.
func keepOwner(f *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(int(stat.Uid), int(stat.Gid))
	}
}

// mayWrite reports whether this process has write permission for path.
func mayWrite(path string) bool { return unix.Access(path, unix.W_OK) == nil }
