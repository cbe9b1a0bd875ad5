package proc

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent does nothing: macOS has no parent-death signal.
func dieWithParent(*syscall.SysProcAttr) {}

// awaitChild waits for the child and reaps it at once, because macOS has no dependable way to
// wait without reaping.
func (g *group) awaitChild() error { return g.waitAndReap() }

func listPids() []int {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	pids := make([]int, len(table))
	for i := range table {
		pids[i] = int(table[i].Proc.P_pid)
	}
	return pids
}

// readProcess returns a process's row of the process table, or false if there is none.
func readProcess(pid int) (process, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(info.Proc.P_pid) != pid {
		return process{}, false
	}
	const zombie = 5 // SZOMB
	session, _ := unix.Getsid(pid)
	return process{
		pid:     pid,
		parent:  int(info.Eproc.Ppid),
		session: session,
		start:   uint64(info.Proc.P_starttime.Nano()),
		dead:    info.Proc.P_stat == zombie,
	}, true
}

// readEnviron returns a process's environment together with its arguments. macOS does not offer
// them separately.
func readEnviron(pid int) ([]byte, error) {
	return unix.SysctlRaw("kern.procargs2", pid)
}

// startsInit returns false, because macOS has no pid namespaces.
func startsInit(*syscall.SysProcAttr) bool { return false }
