package proc

import "golang.org/x/sys/windows"

// startTime returns when a process started, in the system's own unit, or 0 if that can't be read.
func startTime(pid int) uint64 {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return 0
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var created, exited, kernel, user windows.Filetime
	if windows.GetProcessTimes(handle, &created, &exited, &kernel, &user) != nil {
		return 0
	}
	return uint64(created.Nanoseconds())
}
