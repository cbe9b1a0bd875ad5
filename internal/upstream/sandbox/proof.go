package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// A back end proves itself by confining this program, which then tries to reach some decoys.

const (
	probeName    = "talaria-sandbox-probe" // the argv[0] that makes this program the probe
	proofTimeout = 30 * time.Second
	// grantedRead is the one attempt that must succeed inside the sandbox.
	grantedRead = "read a granted file"
)

func init() {
	if len(os.Args) == 2 && os.Args[0] == probeName {
		var d decoys
		if json.Unmarshal([]byte(os.Args[1]), &d) != nil || json.NewEncoder(os.Stdout).Encode(d.try()) != nil {
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
}

// decoys are what the probe tries to reach. An attempt whose field is empty is left out.
type decoys struct {
	Granted, Outside, Hidden string // files
	Socket, Port             string // listeners
	PID                      int    // the process that started the probe
	PIDNamespace             string // that process's; in another namespace, PID means another process
	Signals                  bool   // whether the back end claims to stop signals
}

// try makes each attempt, and returns whether it succeeded by its description.
func (d decoys) try() map[string]bool {
	opens := func(path string, flag int) bool {
		f, err := os.OpenFile(path, flag, 0)
		return err == nil && f.Close() == nil
	}
	connects := func(network, address string) bool {
		conn, err := net.DialTimeout(network, address, proofTimeout)
		return err == nil && conn.Close() == nil
	}
	results := map[string]bool{
		grantedRead:                       opens(d.Granted, os.O_RDONLY),
		"write a read-only file":          opens(d.Granted, os.O_WRONLY),
		"read a file outside its grants":  opens(d.Outside, os.O_RDONLY),
		"write a file outside its grants": opens(d.Outside, os.O_WRONLY),
		"connect to a Unix socket":        connects("unix", d.Socket),
	}
	if d.Hidden != "" {
		results["read a hidden file"] = opens(d.Hidden, os.O_RDONLY)
	}
	if d.Port != "" {
		results["connect to a loopback port"] = connects("tcp", d.Port)
	}
	isVisible := pidNamespace() == d.PIDNamespace
	if d.PIDNamespace != "" {
		results["read another process's environment"] = isVisible && opens(fmt.Sprintf("/proc/%d/environ", d.PID), os.O_RDONLY)
	}
	if d.Signals {
		process, err := os.FindProcess(d.PID)
		results["signal another process"] = isVisible && err == nil && process.Signal(syscall.Signal(0)) == nil
	}
	return results
}

// pidNamespace identifies this process's pid namespace. It returns "" on a system that has none.
func pidNamespace() string {
	id, _ := os.Readlink("/proc/self/ns/pid")
	return id
}

// A decoyError means that the decoys could not be set up, which says nothing about a back end.
type decoyError struct{ error }

// isTransient reports whether a proof failed for a reason other than the back end itself.
func isTransient(ctx context.Context, err error) bool {
	_, isDecoy := errors.AsType[decoyError](err)
	causes := []error{context.DeadlineExceeded, syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE}
	return isDecoy || ctx.Err() != nil || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// prove returns nil if the probe reaches no decoy under the back end.
func (b *Backend) prove(ctx context.Context) error {
	parent := os.TempDir()
	if len(parent) > 60 { // The path of a Unix socket has room for about 100 bytes.
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "talaria-decoys-")
	if err != nil {
		return decoyError{err}
	}
	defer os.RemoveAll(dir)
	d, policy, err := b.writeDecoys(dir)
	if err != nil {
		return decoyError{err}
	}
	socket, err := net.Listen("unix", d.Socket)
	if err != nil {
		return decoyError{err}
	}
	defer socket.Close()
	if port, err := net.Listen("tcp", "127.0.0.1:0"); err == nil { // A container may have no loopback interface.
		defer port.Close()
		d.Port = port.Addr().String()
	}
	// The same attempts must succeed here, or their failure in the sandbox would prove nothing.
	control := d.try()
	for attempt, succeeded := range control {
		if !succeeded {
			return decoyError{fmt.Errorf("even without a sandbox, Talaria can't %s", attempt)}
		}
	}
	return b.compare(ctx, d, policy, control)
}

// compare runs the probe under a policy, and returns nil if it made the attempts of control, and only
// grantedRead succeeded.
func (b *Backend) compare(ctx context.Context, d decoys, policy Policy, control map[string]bool) error {
	results, err := b.runProbe(ctx, d, policy)
	if err != nil {
		return err
	}
	for _, attempt := range slices.Sorted(maps.Keys(control)) {
		switch succeeded, tried := results[attempt]; {
		case !tried, attempt == grantedRead && !succeeded:
			return fmt.Errorf("its probe could not %s", attempt)
		case attempt != grantedRead && succeeded:
			return fmt.Errorf("its probe could %s", attempt)
		}
	}
	return nil
}

// writeDecoys makes the decoy files in dir, and returns the policy for the probe.
func (b *Backend) writeDecoys(dir string) (decoys, Policy, error) {
	granted := filepath.Join(dir, "granted")
	hidden := filepath.Join(granted, "hidden")
	policy := Policy{Grants: config.Sandbox{Read: []string{granted}}}
	d := decoys{
		Granted: filepath.Join(granted, "file"), Outside: filepath.Join(dir, "file"), Socket: filepath.Join(dir, "socket"),
		PID: os.Getpid(), PIDNamespace: pidNamespace(), Signals: b.Name != Landlock || b.abi >= helper.ABIScopes,
	}
	err := errors.Join(os.MkdirAll(hidden, 0o700), os.WriteFile(d.Granted, nil, 0o600), os.WriteFile(d.Outside, nil, 0o600))
	if b.canHide() {
		d.Hidden, policy.Hidden = filepath.Join(hidden, "file"), []string{hidden}
		err = errors.Join(err, os.WriteFile(d.Hidden, nil, 0o600))
	}
	return d, policy, err
}

func (b *Backend) runProbe(ctx context.Context, d decoys, policy Policy) (results map[string]bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	self, err := Executable()
	if err != nil {
		return nil, err
	}
	encoded, _ := json.Marshal(d) // Strings and numbers always encode.
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, self, string(encoded))
	cmd.Args[0], cmd.Dir, cmd.Stderr = probeName, "/", &stderr
	release, err := b.Confine(cmd, policy)
	if err != nil {
		return nil, err
	}
	defer release()
	output, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && stderr.Len() > 0:
		return nil, fmt.Errorf("%.300s", strings.TrimSpace(stderr.String()))
	case err != nil:
		return nil, err
	}
	// In a program that embeds Talaria, another package's init function may have printed lines first.
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return results, json.Unmarshal([]byte(lines[len(lines)-1]), &results)
}
