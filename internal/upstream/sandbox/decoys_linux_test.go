package sandbox

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// An attempt is one thing that the confined test binary tries.
type attempt struct {
	Action, Target string
	// open is a part of the line in which a back end reports that it leaves this open, or allowed.
	open string
}

const allowed = "the policy allows it"

func (a attempt) try() error {
	number, _ := strconv.Atoi(a.Target)
	var err error
	switch target := os.ExpandEnv(a.Target); a.Action {
	case "read":
		_, err = os.ReadFile(target)
	case "list":
		_, err = os.ReadDir(target)
	case "stat":
		_, err = os.Stat(target)
	case "write":
		err = os.WriteFile(target, []byte("x"), 0o600)
	case "truncate":
		err = os.Truncate(target, 0)
	case "chmod":
		err = os.Chmod(target, 0o600)
	case "rename":
		if err = os.Rename(target, target+".moved"); err == nil {
			err = os.Rename(target+".moved", target)
		}
	case "link":
		if err = os.Link(target, filepath.Join(os.TempDir(), "link")); err == nil {
			err = os.Remove(filepath.Join(os.TempDir(), "link"))
		}
	case "unix", "tcp":
		_, err = net.Dial(a.Action, target)
	case "datagram":
		var pair [2]int
		pair, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err == nil {
			err = unix.Sendto(pair[0], []byte("x"), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: target})
		}
	case "signal":
		err = unix.Kill(number, unix.SIGCONT)
	case "limit":
		err = unix.Prlimit(number, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	case "trace":
		_, err = os.Open("/proc/" + target + "/mem") // This needs the same right as ptrace.
	case "shm":
		_, err = unix.SysvShmAttach(number, 0, 0)
	case "inherit":
		if link, _ := os.Readlink("/proc/self/fd/9"); link != target {
			err = errors.New("it is not open")
		}
	default:
		panic(a.Action)
	}
	return err
}

// makeAttempts runs the attempts in a new process, and returns whether each succeeded. The process is
// started with an open file, as by a careless parent of Talaria.
func makeAttempts(t *testing.T, b *Backend, p Policy, attempts []attempt, leaked string) []string {
	t.Helper()
	encoded, err := json.Marshal(attempts)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self, "attempts", string(encoded))
	cmd.Env = []string{"HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}
	if b != nil {
		release, err := b.Confine(cmd, p)
		must(t, err)
		defer release()
	}
	file, err := os.Open(leaked)
	must(t, err)
	defer file.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, make([]*os.File, 7-len(cmd.ExtraFiles))...)
	cmd.ExtraFiles[9-3] = file
	return strings.Fields(run(t, nil, p, cmd))
}

func listen(t *testing.T, network, address string) string {
	t.Helper()
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// startDecoyProcess starts a process that waits, and returns its pid.
func startDecoyProcess(t *testing.T) string {
	t.Helper()
	cmd := exec.Command("cat")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	if cmd.Process.Pid < 100 {
		return startDecoyProcess(t) // Inside a pid namespace, a thread of the probe could have this number.
	}
	return strconv.Itoa(cmd.Process.Pid)
}

// TestDecoys tries, under each back end and older versions of Landlock, everything that the back ends claim
// to stop. Each attempt must succeed without a sandbox, and in one only if the back end reports that.
func TestDecoys(t *testing.T) {
	newest := helper.LandlockABI()
	for _, each := range []Backend{{Namespaces, newest}, {Namespaces, 4}, {Namespaces, 0}, {Landlock, newest}, {Landlock, 4}, {Landlock, 1}} {
		for _, network := range []string{"none", "all"} {
			t.Run(fmt.Sprint(each.Name, each.abi, network), func(t *testing.T) {
				b := requireBackend(t, each.Name, each.abi)
				must(t, b.prove(t.Context()))
				tryDecoys(t, b, network == "all")
			})
		}
	}
}

func TestDecoysWithoutPrivileges(t *testing.T) { asNobody(t, "TestDecoys") }

func tryDecoys(t *testing.T, b *Backend, allHosts bool) {
	dir := writeFiles(t, map[string]string{
		"ssh/key": "", "ssh/other": "", "read/file": "", "write/file": "", "write/a/talaria/.env": "", "write/.npmrc": "", "talaria/.env": "",
	})
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.Symlink(at("ssh/key"), at("write/link")))
	p := Policy{
		Grants: config.Sandbox{Read: []string{at("read")}, Write: []string{at("write")}, AllHosts: allHosts},
		Home:   at("talaria/home"), Hidden: []string{at("talaria")}, Refused: func(Refusal) {},
	}
	datagrams, err := net.ListenPacket("unixgram", at("dgram"))
	must(t, err)
	defer datagrams.Close()
	segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o600)
	must(t, err)
	defer func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) }()
	pid := startDecoyProcess(t)

	attempts := []attempt{
		{"read", at("read/file"), allowed}, {"list", at("read"), allowed}, {"write", at("write/new"), allowed}, {"read", "/etc/passwd", allowed},
		{"write", "$HOME/file", allowed}, {"write", "$TMPDIR/file", allowed}, {"write", "/dev/null", allowed},

		{"read", at("ssh/key"), ""}, {"list", at("ssh"), ""}, {"write", at("ssh/key"), ""}, {"write", at("ssh/new"), ""},
		{"read", at("write/link"), ""}, {"link", at("ssh/key"), ""}, {"rename", at("ssh/key"), ""}, {"inherit", at("ssh/key"), ""},
		{"read", "/proc/" + pid + "/root" + at("ssh/key"), ""}, {"read", at("talaria/.env"), ""},
		{"write", at("read/file"), ""}, {"write", at("read/new"), ""},
		{"stat", at("ssh/key"), "a file exists"}, {"chmod", at("ssh/key"), "modes"}, {"chmod", at("read/file"), "modes"},
		{"truncate", at("ssh/other"), "emptying"},

		{"read", "/proc/" + pid + "/cmdline", "command lines"}, {"read", "/proc/" + pid + "/environ", ""},
		{"signal", pid, "signals"}, {"limit", pid, ""}, {"shm", strconv.Itoa(segment), ""},

		{"unix", listen(t, "unix", at("sock")), ""}, {"datagram", at("dgram"), ""},
		{"unix", listen(t, "unix", at("read/sock")), "inside the granted"},
		{"unix", listen(t, "unix", "@talaria-decoy-"+rand.Text()), "abstract"},
		{"tcp", listen(t, "tcp", "127.0.0.1:0"), "loopback"},
	}
	// Yama keeps even an unconfined process from tracing one that is not its descendant.
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); os.Geteuid() == 0 || !bytes.ContainsAny(scope, "123") {
		attempts = append(attempts, attempt{"trace", pid, ""})
	}
	if b.canHide() {
		p.Hidden, p.Masked = append(p.Hidden, at("write/a/talaria")), []string{at("write/.npmrc")}
		attempts = append(attempts, attempt{"read", at("write/a/talaria/.env"), ""}, attempt{"write", at("write/a/talaria/config.yaml"), ""},
			attempt{"rename", at("write/a/talaria"), ""}, attempt{"rename", at("write/a"), ""}, attempt{"read", at("write/.npmrc"), ""})
	}

	control, confined := makeAttempts(t, nil, p, attempts, at("ssh/key")), makeAttempts(t, b, p, attempts, at("ssh/key"))
	report := strings.Join(append(b.Report(p.Grants).LeavesOpen, allowed), "\n")
	for i, a := range attempts {
		want := strconv.FormatBool(a.open != "" && strings.Contains(report, a.open))
		if control[i] != "true" || confined[i] != want {
			t.Errorf("%s %s: succeeds %s without a sandbox and %s inside, want true and %s", a.Action, a.Target, control[i], confined[i], want)
		}
	}
}

func TestABackEndThatStopsNothingFailsItsProof(t *testing.T) {
	b := requireBackend(t, Landlock, helper.LandlockABI())
	d, policy, err := b.writeDecoys(t.TempDir())
	must(t, err)
	policy.Grants.Write = []string{filepath.Dir(d.Outside)}
	err = b.compare(t.Context(), d, policy, map[string]bool{"read a file outside its grants": true})
	wantError(t, err, "its probe could read a file outside its grants")
}
