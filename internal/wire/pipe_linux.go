package wire

import "golang.org/x/sys/unix"

// growPipeBuffer lets a large message cross a pipe in one turn rather than sixteen. A socket, or a refusal, changes nothing.
func growPipeBuffer(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }
