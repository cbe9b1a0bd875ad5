package sandbox

import (
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// This file writes the profile for macOS's sandbox-exec. It is built on every system, so that it is
// tested on every system.

// seatbeltBase is what any process needs. The two security services are for checking TLS certificates.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow ipc-posix-sem)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"
  "com.apple.trustd.agent" "com.apple.SecurityServer"))
`

// seatbeltNetwork opens the network, and the one Unix socket through which names are looked up.
const seatbeltNetwork = `(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"))
`

// seatbeltProfile returns the profile for the rules. proxyPort is 0 if there is no proxy. In a profile the
// last rule that matches wins, so deeper rules win.
func seatbeltProfile(rules []helper.Rule, allHosts bool, proxyPort int) string {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	for _, r := range rules {
		path := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(r.Path) + `"`
		switch r.Kind {
		case helper.Read:
			fmt.Fprintf(&profile, "(allow file-read* file-map-executable (subpath %s))\n", path)
		case helper.Write:
			// The folder itself must stay where it is, since it may be above a hidden one.
			fmt.Fprintf(&profile, "(allow file-read* file-write* file-map-executable (subpath %[1]s))\n(deny file-write-unlink (literal %[1]s))\n", path)
		case helper.Hide:
			// Metadata stays readable, because the private home is found through the hidden folder above it.
			fmt.Fprintf(&profile, "(deny file-read* file-write* (subpath %[1]s))\n(allow file-read-metadata (subpath %[1]s))\n", path)
		case helper.Link:
		}
	}
	if allHosts {
		profile.WriteString(seatbeltNetwork)
	} else if proxyPort != 0 {
		fmt.Fprintf(&profile, "(allow network-outbound (remote ip \"localhost:%d\"))\n", proxyPort)
	}
	return profile.String()
}
