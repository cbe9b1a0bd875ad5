package sandbox

import (
	"fmt"
	"net"
)

// systemPaths are what any program may read. /System as a whole is not among them, because the user's
// files are also below /System/Volumes.
const systemPaths = "/usr /bin /sbin /etc /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple " +
	"/Library/Frameworks /Library/Developer/CommandLineTools /Library/Java /private/var/db/timezone /private/var/db/dyld " +
	"/private/var/select /etc/resolv.conf /opt/homebrew /opt/local /nix/store"

const (
	sandboxExecPath   = "/usr/bin/sandbox-exec"
	unsupportedAdvice = "on macOS it needs " + sandboxExecPath + ", which does not work inside another sandbox"
)

func candidates() []*Backend { return []*Backend{{Name: SandboxExec}} }

// confine makes the command start sandbox-exec with a profile.
func (*Backend) confine(c *confinement) error {
	tempDir, err := c.makeTempDir()
	if err != nil {
		return err
	}
	proxyAddress, proxyPort := "", 0
	if c.policy.needsProxy() {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return fmt.Errorf("listen for the proxy: %w", err)
		}
		proxy := c.newProxy()
		proxy.serve(listener, proxy.handleHTTP)
		proxyAddress, proxyPort = listener.Addr().String(), listener.Addr().(*net.TCPAddr).Port
	}
	cmd := c.cmd
	profile := seatbeltProfile(c.layout.rules(), c.policy.Grants.AllHosts, proxyPort)
	cmd.Env, cmd.Dir, cmd.ExtraFiles = c.environment(tempDir, proxyAddress), c.workingDir(tempDir), nil
	command := append([]string{cmd.Path}, cmd.Args[1:]...)
	if cmd.Args[0] != cmd.Path {
		// sandbox-exec can't set argv[0], and a shell can.
		command = append([]string{"/bin/bash", "-c", `exec -a "$0" "$@"`, cmd.Args[0]}, command...)
	}
	cmd.Path, cmd.Args = sandboxExecPath, append([]string{sandboxExecPath, "-p", profile}, command...)
	return nil
}
