package registry

import (
	"errors"
	"fmt"
	"strings"
)

// A Registration says who adds a built-in tool, and with what right.
type Registration struct {
	Plugin      string // its namespace; empty for the program itself
	MayOverride bool   // the program lets that namespace replace others' tools
	Override    bool   // it means to
}

// ErrNameTaken is a tool that the override policy refuses.
var ErrNameTaken = errors.New("the name is taken")

// Check applies the override policy to a name, which a built-in may have already.
func (c Registration) Check(name string, taken bool) error {
	// A built-in hides an MCP tool of its name, whichever came first.
	contested := taken || c.Plugin != "" && strings.HasPrefix(name, "mcp_")
	switch {
	case !contested:
		return nil
	case c.Plugin == "":
		return fmt.Errorf("tool %q: %w, and only an admitted plugin may replace a tool", name, ErrNameTaken)
	case !c.MayOverride:
		return fmt.Errorf("tool %q: %w, and plugin %q is not admitted to replace tools", name, ErrNameTaken, c.Plugin)
	case !c.Override:
		return fmt.Errorf("tool %q: %w, and plugin %q did not ask to override it", name, ErrNameTaken, c.Plugin)
	}
	return nil
}
