package setup

import (
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// SetVersion pins the package of a server's entry to a version, and changes nothing else. use is what
// [packages.Find] returned for the loaded entry.
func (e *Editor) SetVersion(server string, use packages.Use, version string) error {
	if !use.Ecosystem.IsVersion(version) {
		return fmt.Errorf("%.40q is not an exact version for %s", version, use.Ecosystem)
	}
	if err := e.checkManagedKey(server, "args"); err != nil {
		return err
	}
	entry, _ := e.Server(server)
	command, _ := entry.Get("command")
	list, _ := entry.Get("args")
	var args []string
	for _, arg := range yamledit.Items(list) {
		args = append(args, yamledit.Text(arg))
	}
	written, err := packages.Find(e.base.Expand(yamledit.Text(command)), args, nil)
	if err != nil || written.Package != use.Package {
		return fmt.Errorf("the args of %q in %s do not spell out %s; if a variable holds the package or its version, change that", server, e.base.Path, use.Package)
	}
	return e.editServer(server, func() error {
		return e.doc.SetItem(e.serversPath(server, "args"), written.Index, written.Argument(version))
	})
}
