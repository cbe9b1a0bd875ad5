package registry

import (
	"errors"
	"fmt"
	"strings"
)

// A Registration says who is adding a built-in tool, and whether that tool may replace another.
// The zero value stands for the program itself, which never replaces a tool.
type Registration struct {
	Plugin      string // the plugin's namespace, or "" for the program itself
	MayOverride bool   // whether the program allows this plugin to replace tools
	Override    bool   // whether the plugin asks to replace a tool of the same name
}

// ErrNameTaken is wrapped by the errors of [Registration.Check].
var ErrNameTaken = errors.New("the name is taken")

// Check returns an error if the registration may not add a tool with this name. The argument taken
// says whether another built-in tool already has the name.
func (r Registration) Check(name string, taken bool) error {
	// A built-in tool hides a server's tool of the same name, even one that is listed later. So a
	// plugin's name that starts with mcp_ is treated as taken.
	overrides := taken || r.Plugin != "" && strings.HasPrefix(name, "mcp_")
	switch {
	case !overrides:
		return nil
	case r.Plugin == "":
		return fmt.Errorf("tool %q: %w, and only an admitted plugin may replace a tool", name, ErrNameTaken)
	case !r.MayOverride:
		return fmt.Errorf("tool %q: %w, and plugin %q is not admitted to replace tools", name, ErrNameTaken, r.Plugin)
	case !r.Override:
		return fmt.Errorf("tool %q: %w, and plugin %q did not ask to override it", name, ErrNameTaken, r.Plugin)
	}
	return nil
}
