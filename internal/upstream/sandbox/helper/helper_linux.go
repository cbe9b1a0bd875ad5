package helper

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The helper sets up the sandbox, and then becomes the command. In a pid
// namespace it becomes an init process instead, which starts the command.

const (
	// These are the values of argv[0] that make this program the helper and the init process. The
	// command's own argv follows.
	helperName = "talaria-sandbox"
	initName   = "talaria-sandbox-init"

	planVariable = "TALARIA_PLAN"
	// variablePrefix is put before the command's variables until it starts, so that one such as LD_PRELOAD
	// can't affect the helper, which is not confined yet.
	variablePrefix = "TALARIA_SANDBOX_"

	setupFailedStatus = 126
)

// Apply changes cmd so that it starts the helper, which carries out the plan and then runs the command
// with the variables in env.
func (p *Plan) Apply(cmd *exec.Cmd, env []string) {
	encoded, _ := json.Marshal(p) // Strings and numbers always encode.
	cmd.Env = []string{planVariable + "=" + string(encoded)}
	for _, entry := range env {
		cmd.Env = append(cmd.Env, variablePrefix+entry)
	}
	cmd.Path, cmd.Args, cmd.Dir = Self, append([]string{helperName}, cmd.Args...), "/"
}

func init() {
	if len(os.Args) < 2 || os.Args[0] != helperName && os.Args[0] != initName {
		return
	}
	// Capabilities, Landlock and seccomp belong to one thread, and exec keeps only the one that calls it.
	runtime.LockOSThread()
	var p Plan
	err := json.Unmarshal([]byte(os.Getenv(planVariable)), &p)
	if err == nil && os.Args[0] == helperName {
		err = p.runHelper()
	} else if err == nil {
		err = p.runInit()
	}
	fmt.Fprintln(os.Stderr, "error in the sandbox:", err)
	syscall.Exit(setupFailedStatus)
}

// runHelper confines this process and replaces it. It returns only if that fails.
func (p *Plan) runHelper() error {
	if p.Namespaces {
		if err := p.setUpNetwork(); err != nil {
			return fmt.Errorf("set up the network: %w", err)
		}
		if err := p.setUpFiles(); err != nil {
			return fmt.Errorf("set up the files: %w", err)
		}
	}
	if err := os.Chdir(p.Dir); err != nil {
		return err
	}
	// Talaria may itself have inherited open files.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close inherited files: %w", err)
	}
	if err := p.restrictFiles(); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := p.restrictSystemCalls(); err != nil {
		return fmt.Errorf("apply seccomp: %w", err)
	}
	if p.Namespaces {
		// This process can't be the init process as it is, because its other threads are not confined.
		return fmt.Errorf("start the init process: %w", unix.Exec(Self, append([]string{initName}, os.Args[1:]...), os.Environ()))
	}
	return fmt.Errorf("start %s: %w", p.Program, unix.Exec(p.Program, os.Args[1:], commandEnvironment()))
}

// forbidNewPrivileges keeps exec from granting anything, even to root or through a setuid file.
func forbidNewPrivileges() error { return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) }

func dropCapabilities() error {
	if err := forbidNewPrivileges(); err != nil {
		return err
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// commandEnvironment returns the command's variables, with any that were added after [Plan.Apply].
func commandEnvironment() (env []string) {
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, planVariable+"=") {
			env = append(env, strings.TrimPrefix(entry, variablePrefix))
		}
	}
	return env
}

// runInit starts the command, passes signals on to it, and reaps orphans. It exits when the command does,
// which ends every process of the namespace. The command can't be the first process itself, because that
// one ignores the signals for which it has no handler. runInit returns only if it fails.
func (p *Plan) runInit() error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	child, err := syscall.ForkExec(p.Program, os.Args[1:], &syscall.ProcAttr{Env: commandEnvironment(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Program, err)
	}
	// Talaria must notice if the command closes these.
	_, _ = os.Stdin.Close(), os.Stdout.Close()
	go func() {
		for received := range signals {
			_ = unix.Kill(child, received.(syscall.Signal))
		}
	}()
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return fmt.Errorf("wait for %s: %w", p.Program, err)
		case pid != child:
		case status.Signaled():
			// The first process can't end by a signal of its own, so it reports one as a shell does.
			fmt.Fprintln(os.Stderr, "error: the program ended with signal:", status.Signal())
			syscall.Exit(128 + int(status.Signal()))
		default:
			syscall.Exit(status.ExitStatus())
		}
	}
}
