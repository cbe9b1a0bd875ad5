package wire

import "golang.org/x/sys/unix"

// growPipeBuffer enlarges a pipe's buffer from 64 KiB to 1 MiB, so that a large message needs
// fewer writes. The error is ignored: fd may be a socket, or the system may refuse the size.
func growPipeBuffer(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }
