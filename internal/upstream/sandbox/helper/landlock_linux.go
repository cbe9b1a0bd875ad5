package helper

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	accessRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// accessWrite is every right of the first five versions, except for making devices. So no rule lets a
	// process connect to a named Unix socket that was made outside its sandbox.
	accessWrite = (unix.LANDLOCK_ACCESS_FS_IOCTL_DEV<<1 - 1) &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
	// accessFile is the rights that apply to a path that is not a folder.
	accessFile = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
)

// LandlockABI returns the kernel's version of Landlock, or 0 if it has none.
func LandlockABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// rulesetFor returns all that a version of Landlock can forbid, apart from TCP ports.
func rulesetFor(abi int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1}
	for since, right := range map[int]uint64{
		ABIRename: unix.LANDLOCK_ACCESS_FS_REFER, ABITruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
		ABIDeviceIoctl: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV, ABINamedSockets: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
	} {
		if abi >= since {
			attr.Handled_access_fs |= right
		}
	}
	if abi >= ABIScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	return attr
}

// restrictFiles applies Landlock to this thread.
func (p *Plan) restrictFiles() error {
	rules := slices.Concat(p.Rules, deviceRules(), []Rule{{Path: "/proc", Kind: Read}})
	switch {
	case p.Namespaces && p.ABI == 0:
		return nil
	case p.ABI == 0:
		return errors.New("the kernel does not have it")
	case p.Namespaces:
		// The root holds only what may be read, so its folders can be listed too.
		rules = append(rules, Rule{Path: "/", Kind: Read}, Rule{Path: "/tmp", Kind: Write}, Rule{Path: "/dev/shm", Kind: Write})
	case slices.ContainsFunc(rules, func(r Rule) bool { return r.Kind == Hide }):
		return errors.New("it can't hide a path inside a granted folder")
	}
	attr := rulesetFor(p.ABI)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	// allow grants rights below the path that fd is open at, and closes fd.
	allow := func(fd int, access uint64) error {
		defer unix.Close(fd)
		if !isDirectory(fd) {
			access &= accessFile
		}
		beneath := unix.LandlockPathBeneathAttr{Allowed_access: access & attr.Handled_access_fs, Parent_fd: int32(fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&beneath)), 0, 0, 0)
		return errorOf(errno)
	}
	for _, r := range rules {
		access, isGrant := map[RuleKind]uint64{Read: accessRead, Write: accessWrite}[r.Kind]
		if !isGrant {
			continue
		}
		fd, err := openPath(r.Path)
		if err == nil {
			err = allow(fd, access)
		}
		// A file that has just been removed needs no rule.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", r.Path, err)
		}
	}
	// The init process and the probe are this program, wherever its file is.
	self, err := unix.Open(Self, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(allow(self, accessRead), forbidNewPrivileges()); err != nil {
		return err
	}
	_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	return errorOf(errno)
}

// errorOf returns nil for 0, and otherwise errno.
func errorOf(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
