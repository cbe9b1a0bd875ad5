package proc

import (
	"fmt"
	"os"
)

// Identity returns a text that differs between any two processes, although systems reuse their ids. It has
// the machine's name, the process id, and after a semicolon when the process started, in the system's own unit.
func Identity(pid int) string {
	host, _ := os.Hostname() // Without it, processes on two machines may count as one, which is the safe side.
	return fmt.Sprintf("pid %d on %s;%d", pid, host, startTime(pid))
}
