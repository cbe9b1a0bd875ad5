package helper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// This file builds the file system of the namespaces back end: an empty root, into
// which only the paths of the rules are mounted.

// scratchOptions limits /tmp and /dev/shm, which are kept in memory.
const scratchOptions = "mode=1777,size=1g"

// deviceRules returns the rules for the devices that every process gets.
func deviceRules() (rules []Rule) {
	for _, name := range []string{"null", "zero", "full", "random", "urandom"} {
		rules = append(rules, Rule{Path: "/dev/" + name, Kind: Write})
	}
	return rules
}

// openPath opens a path without reading it. It follows no link, because a process that shares a writable
// folder could have put one there since the rules were made.
func openPath(path string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

func isDirectory(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

// setUpFiles replaces this process's root. The descriptors that it opens are closed by exec.
func (p *Plan) setUpFiles() (err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	rules := slices.Concat(deviceRules(), []Rule{
		{"/dev/fd", Link, "/proc/self/fd"}, {"/dev/stdin", Link, "fd/0"}, {"/dev/stdout", Link, "fd/1"}, {"/dev/stderr", Link, "fd/2"},
	}, p.Rules)
	trees := make([]int, len(rules))
	for i, r := range rules {
		if r.Kind == Read || r.Kind == Write {
			trees[i], err = cloneTree(r)
			if err != nil {
				return err
			}
		}
	}
	// From here on, no path can lead out of the new root.
	if err := enterEmptyRoot(); err != nil {
		return err
	}
	readOnly := []string{"/"}
	for i, r := range rules {
		switch r.Kind {
		case Link:
			err = makeLink(r)
		case Hide:
			if info, statErr := os.Stat(r.Path); statErr == nil && info.IsDir() {
				err, readOnly = mountEmpty(r.Path, "mode=755"), append(readOnly, r.Path)
			} else {
				err = coverFile(r.Path, "", 0)
			}
		default:
			err = attachTree(trees[i], r.Path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.Path, err)
		}
	}
	if hosts, err := filepath.EvalSymlinks("/etc/hosts"); p.Hosts != "" && err == nil {
		if err := coverFile(hosts, p.Hosts, 0o444); err != nil {
			return fmt.Errorf("%s: %w", hosts, err)
		}
	}
	err = os.MkdirAll(p.Dir, 0o755)
	for _, path := range readOnly {
		err = errors.Join(err, unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	}
	return err
}

// cloneTree returns a detached copy of the mounts at a rule's path, which is read-only unless the rule
// allows writing.
func cloneTree(r Rule) (int, error) {
	source, err := openPath(r.Path)
	if err != nil {
		return 0, err
	}
	defer unix.Close(source)
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return 0, fmt.Errorf("copy the mount at %s: %w", r.Path, err)
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	// A device can still be written on a read-only mount, but its owner can't change its mode.
	if r.Kind == Read || slices.Contains(deviceRules(), r) {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(tree, "", unix.AT_RECURSIVE|unix.AT_EMPTY_PATH, &attr); err != nil {
		return 0, fmt.Errorf("restrict the mount at %s: %w", r.Path, err)
	}
	return tree, nil
}

// enterEmptyRoot moves to a root that has only /proc, /tmp and /dev/shm.
func enterEmptyRoot() error {
	const root = "/tmp" // Any folder would do, since the mount is seen only in this namespace.
	if err := mountEmpty(root, "mode=755"); err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	if err := errors.Join(os.Chdir(root), os.Mkdir("proc", 0o755)); err != nil {
		return err
	}
	// It is read-only because root could otherwise change the kernel's settings without any capability.
	if err := unix.Mount("proc", "proc", "proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	return errors.Join(os.Chdir("/"), mountEmpty("/tmp", scratchOptions), mountEmpty("/dev/shm", scratchOptions))
}

func mountEmpty(path, options string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return unix.Mount("tmpfs", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options)
}

// attachTree mounts a tree from [cloneTree] at a path, which it creates if that is missing.
func attachTree(tree int, path string) error {
	if _, err := os.Lstat(path); err != nil {
		if isDirectory(tree) {
			err = os.MkdirAll(path, 0o755)
		} else {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o600))
		}
		if err != nil {
			return err
		}
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeLink(r Rule) error {
	if _, err := os.Lstat(r.Path); err == nil {
		return nil // The root has its own, as for /dev/shm.
	}
	return errors.Join(os.MkdirAll(filepath.Dir(r.Path), 0o755), os.Symlink(r.Target, r.Path))
}

// coverFile mounts a read-only file with the given text over another.
func coverFile(path, text string, mode fs.FileMode) error {
	const cover = "/cover"
	if err := os.WriteFile(cover, []byte(text), mode); err != nil {
		return err
	}
	tree, err := cloneTree(Rule{Path: cover, Kind: Read})
	if err != nil {
		return err
	}
	return errors.Join(attachTree(tree, path), os.Remove(cover))
}
