//go:build !race

package script

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// runtimeBytes is the room for the Go runtime's own stacks and garbage.
const runtimeBytes = 256 << 20

// limitProcessMemory makes the kernel refuse this process much more memory than the engine may use. The
// engine's own limit does not count the copies that Go makes of a message.
func limitProcessMemory(engineBytes int) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, rest, _ := strings.Cut(string(status), "\nVmData:")
	var usedKiB uint64
	if _, err := fmt.Sscan(rest, &usedKiB); err != nil {
		return fmt.Errorf("read VmData: %w", err)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit); err != nil {
		return err
	}
	bytes := min(limit.Cur, usedKiB<<10+2*uint64(engineBytes)+runtimeBytes)
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: bytes, Max: bytes})
}
