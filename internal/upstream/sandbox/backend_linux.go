package sandbox

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// systemPaths are what any program may read. The files of /etc are named because they may be links to
// other places.
const systemPaths = "/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /etc/hosts /etc/localtime /var/cache/fontconfig " +
	"/sys/devices/system/cpu /opt/google /opt/microsoft /nix/store /home/linuxbrew/.linuxbrew"

const unsupportedAdvice = "it needs Linux 5.13 or later, with user namespaces or Landlock; " + allowNamespaces

// candidates returns the back ends to try, the strongest first.
func candidates() []*Backend {
	abi := helper.LandlockABI()
	namespaces := &Backend{Name: Namespaces, abi: abi}
	if abi < helper.ABIRename {
		namespaces.abi = 0 // The first version forbids every move to another folder, and the mounts are enough.
	}
	return []*Backend{namespaces, {Name: Landlock, abi: abi}}
}

// confine makes the command start the helper, which is this program, with a plan of what to set up.
func (b *Backend) confine(c *confinement) (err error) {
	cmd := c.cmd
	p := helper.Plan{Namespaces: b.Name == Namespaces, ABI: b.abi, AllHosts: c.policy.Grants.AllHosts, Program: cmd.Path}
	tempDir, proxyAt := "/tmp", ""
	cmd.ExtraFiles = nil
	if p.Namespaces {
		enterNamespaces(c, !p.AllHosts)
	} else {
		tempDir, err = c.makeTempDir()
		if err != nil {
			return err
		}
	}
	if p.Namespaces && c.policy.needsProxy() {
		proxyAt = proxyAddress
		if err := c.awaitListeners(&p); err != nil {
			return err
		}
	}
	p.Rules, p.Dir = c.layout.rules(), c.workingDir(tempDir)
	p.Apply(cmd, c.environment(tempDir, proxyAt))
	return nil
}

// enterNamespaces makes the command start in new namespaces, as the same user, and with the capabilities
// that the helper needs in them.
func enterNamespaces(c *confinement, ownNetwork bool) {
	if c.cmd.SysProcAttr == nil {
		c.cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	attr := c.cmd.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	if ownNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
}
