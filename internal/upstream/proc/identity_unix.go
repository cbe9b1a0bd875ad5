//go:build unix

package proc

// startTime returns when a process started, in the system's own unit, or 0 if that can't be read.
func startTime(pid int) uint64 {
	p, _ := readProcess(pid)
	return p.start
}
