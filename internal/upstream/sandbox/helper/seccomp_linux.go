package helper

import (
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are offsets in the kernel's struct seccomp_data. The low half of an argument comes first on
// both supported processors.
const (
	offsetNumber    = 0
	offsetArch      = 4
	offsetArguments = 16
)

// firstX32Call is where the numbers of the x32 ABI begin, which would otherwise get round the filter.
const firstX32Call = 0x40000000

// A filter is a seccomp program.
type filter []unix.SockFilter

func (f *filter) add(code uint16, value uint32, ifTrue, ifFalse int) {
	*f = append(*f, unix.SockFilter{Code: code, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)})
}

func (f *filter) load(offset uint32) { f.add(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset, 0, 0) }

// skip skips one of two numbers of instructions, depending on whether the loaded word equals value.
func (f *filter) skip(value uint32, ifEqual, otherwise int) {
	f.add(unix.BPF_JMP|unix.BPF_JEQ|unix.BPF_K, value, ifEqual, otherwise)
}

func (f *filter) fail(errno unix.Errno) {
	f.add(unix.BPF_RET|unix.BPF_K, unix.SECCOMP_RET_ERRNO|uint32(errno), 0, 0)
}

func (f *filter) allow() { f.add(unix.BPF_RET|unix.BPF_K, unix.SECCOMP_RET_ALLOW, 0, 0) }

// deny makes system calls fail as if the kernel lacked them, which programs cope with best.
func (f *filter) deny(calls ...uint32) {
	for _, call := range calls {
		f.skip(call, 0, 1)
		f.fail(unix.ENOSYS)
	}
}

// allowOnly lets a system call through only if one of its arguments, under a mask, has one of the values.
func (f *filter) allowOnly(call, argument, mask uint32, values ...uint32) {
	f.skip(call, 0, len(values)+4)
	f.load(offsetArguments + 8*argument)
	f.add(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, mask, 0, 0)
	for i, value := range values {
		f.skip(value, len(values)-i, 0)
	}
	f.fail(unix.EACCES)
	f.allow()
}

// restrictSystemCalls closes the ways out that are neither files nor namespaced.
func (p *Plan) restrictSystemCalls() error {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is no filter for %s", runtime.GOARCH)
	}
	var f filter
	f.load(offsetArch)
	f.skip(arch, 1, 0)
	f.fail(unix.ENOSYS) // A 32-bit system call has other numbers.
	f.load(offsetNumber)
	f.add(unix.BPF_JMP|unix.BPF_JGE|unix.BPF_K, firstX32Call, 0, 1)
	f.fail(unix.ENOSYS)

	// io_uring can open sockets without the calls below, and the keyrings hold the user's credentials.
	f.deny(unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	var families []uint32
	if p.Namespaces || p.AllHosts {
		families = append(families, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	}
	if p.Namespaces {
		families = append(families, unix.AF_UNIX)
	} else {
		// A pair of datagram sockets could send to any named socket.
		const typeMask = 0xf
		f.allowOnly(unix.SYS_SOCKETPAIR, 1, typeMask, unix.SOCK_STREAM, unix.SOCK_SEQPACKET)
		// Lowering another process's limits can end it.
		f.allowOnly(unix.SYS_PRLIMIT64, 0, math.MaxUint32, 0)
		f.deny(unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
			unix.SYS_SEMGET, unix.SYS_SEMCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)
	}
	f.allowOnly(unix.SYS_SOCKET, 0, math.MaxUint32, families...)
	f.allow()

	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	return errorOf(errno)
}
