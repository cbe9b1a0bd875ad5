//go:build unix

package wire

import (
	"os"

	"golang.org/x/sys/unix"
)

// Polled returns a non-blocking duplicate of f if f is a pipe or a socket. The Go runtime
// polls such a file, so no thread blocks on it and each call saves a thread wake-up. restore
// closes the duplicate and makes f blocking again.
//
// Any other file is returned unchanged. So is one that is also stderr, because the writers of
// stderr expect it to block.
func Polled(f, stderr *os.File) (_ *os.File, restore func()) {
	info, err := f.Stat()
	stderrInfo, _ := stderr.Stat() // os.SameFile accepts nil
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || os.SameFile(info, stderrInfo) {
		return f, func() {}
	}
	original := int(f.Fd())
	fd, err := unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return f, func() {}
	}
	growPipeBuffer(fd)
	_ = unix.SetNonblock(fd, true) // if this fails, the copy blocks like the original
	polled := os.NewFile(uintptr(fd), f.Name())
	return polled, func() {
		polled.Close()
		_ = unix.SetNonblock(original, false) // another program may use the pipe after this one
	}
}
