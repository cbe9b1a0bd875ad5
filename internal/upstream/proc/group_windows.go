package proc

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a Job Object. Windows kills its processes when the handle closes,
// which also happens when this program dies.
type group struct {
	cmd *exec.Cmd
	job windows.Handle
}

// startGroup starts cmd in a new Job Object.
func startGroup(cmd *exec.Cmd) (*group, error) {
	// The child starts suspended, so that it can start nothing outside the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW,
	}
	if line, ok := cmdCommandLine(cmd.Args); ok && strings.EqualFold(filepath.Base(cmd.Path), "cmd.exe") {
		cmd.SysProcAttr.CmdLine = line
	}
	if isBatch(cmd.Path) {
		if err := throughShell(cmd); err != nil {
			return nil, err
		}
	}
	job, err := newJob()
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	pid := uint32(cmd.Process.Pid)
	if err = assign(job, pid); err == nil {
		err = resume(pid)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = windows.CloseHandle(job)
		return nil, fmt.Errorf("run in a job object: %w", err)
	}
	return &group{cmd: cmd, job: job}, nil
}

// throughShell changes cmd, which names a batch file, to run that file with cmd.exe.
func throughShell(cmd *exec.Cmd) error {
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return fmt.Errorf("find cmd.exe: %w", err)
	}
	cmd.SysProcAttr.CmdLine, err = batchCommandLine(cmd.Args)
	if err != nil {
		return err
	}
	cmd.Path = filepath.Join(system, "cmd.exe")
	return nil
}

// newJob creates a Job Object that kills its processes when its handle is closed.
func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	pinner.Pin(limits) // the call takes its address as a number
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	if err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return job, nil
}

func assign(job windows.Handle, pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	return errors.Join(windows.AssignProcessToJobObject(job, process), windows.CloseHandle(process))
}

// resume lets a suspended process run. It has to look up the process's threads, because os/exec
// does not keep the handle of the main thread.
func resume(pid uint32) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()

	result := errors.New("the new process has no thread")
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for more := windows.Thread32First(snapshot, &entry); more == nil; more = windows.Thread32Next(snapshot, &entry) {
		if entry.OwnerProcessID != pid {
			continue
		}
		thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
		if err == nil {
			_, err = windows.ResumeThread(thread)
			_ = windows.CloseHandle(thread)
		}
		if result != nil {
			result = err
		}
	}
	return result
}

func (g *group) awaitChild() error { return g.cmd.Wait() }

// refreshMembers has nothing to do: the job knows its processes.
func (*group) refreshMembers() {}

// terminate kills the job. Windows has no SIGTERM, so the child first gets termGrace more to
// react to the end of its input.
func (g *group) terminate(exited <-chan struct{}) {
	closedWithin(exited, termGrace)
	_ = windows.TerminateJobObject(g.job, 1)
	poll(killGrace, g.empty)
}

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_      [4]int64
	_, _   uint32
	active uint32
	_      uint32
}

// empty reports whether the job has no processes left, or can't be queried.
func (g *group) empty() bool {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	info := new(jobAccounting)
	pinner.Pin(info) // the call takes its address as a number
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
	return err != nil || info.active == 0
}

// release closes the job, which kills anything left in it, and waits for the child.
func (g *group) release(exited <-chan struct{}) {
	_ = windows.CloseHandle(g.job)
	closedWithin(exited, killGrace)
}
