package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dieWithParent has the kernel kill the child when the thread that started it ends.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// startsInit reports whether the child is the init process of a new pid namespace.
func startsInit(attr *syscall.SysProcAttr) bool { return attr.Cloneflags&unix.CLONE_NEWPID != 0 }

// awaitChild waits for the child to exit but does not reap it, so its pid can't be reused before
// Stop.
func (g *group) awaitChild() error {
	var info unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, g.leader.pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
		if err == nil {
			return exitError(&info)
		}
		if !errors.Is(err, unix.EINTR) {
			g.reap() // Something else has reaped the child, so its pid may be reused.
			return fmt.Errorf("exit status unknown: %w", err)
		}
	}
}

// exitError describes how a child ended, in the words of os/exec. It returns nil for status 0.
func exitError(info *unix.Siginfo) error {
	// The part of siginfo_t for SIGCHLD, which unix.Siginfo leaves opaque.
	type childInfo struct {
		_      [3]int32
		_      [0]uintptr // aligns the union
		_, _   int32      // pid and uid
		status int32
	}
	const cldExited = 1
	status := (*childInfo)(unsafe.Pointer(info)).status
	switch {
	case info.Code != cldExited:
		return fmt.Errorf("signal: %s", syscall.Signal(status).String())
	case status != 0:
		return fmt.Errorf("exit status %d", status)
	}
	return nil
}

func listPids() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// readProcess returns a process's row of the process table, or false if there is none.
func readProcess(pid int) (process, bool) {
	// Stopping many trees reads this file thousands of times, and os.ReadFile
	// takes three times the system calls.
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	_ = unix.Close(fd)
	if err != nil {
		return process{}, false
	}

	// The name before these fields is in parentheses and may hold anything.
	fields := strings.Fields(string(buf[bytes.LastIndexByte(buf[:n], ')')+1 : n]))
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	if len(fields) <= start {
		return process{}, false
	}
	p := process{pid: pid}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	p.start, _ = strconv.ParseUint(fields[start], 10, 64)
	// A process whose first thread has ended shows as a zombie while the others run.
	p.dead = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return p, true
}

func readEnviron(pid int) ([]byte, error) {
	return os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
}
