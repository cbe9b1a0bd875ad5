package nowait

import (
	"syscall"
	"unsafe"
)

const supported = true

func read(fd uintptr, b []byte) (n int, done bool) {
	count, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return int(count), errno != syscall.EAGAIN
}

func write(fd uintptr, b []byte) int {
	count, _, _ := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return int(count)
}
