//go:build unix

package wire

import (
	"os"

	"golang.org/x/sys/unix"
)

// Polled returns a pipe or socket as a file that the runtime polls, so that no
// thread blocks on it and each call saves waking another. Any other file stays as it is,
// and so does one that is stderr too, whose writers expect it to block.
func Polled(f, stderr *os.File) (_ *os.File, restore func()) {
	info, err := f.Stat()
	log, _ := stderr.Stat() // SameFile takes nil
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || os.SameFile(info, log) {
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
		_ = unix.SetNonblock(original, false) // another program may be next on the pipe
	}
}
