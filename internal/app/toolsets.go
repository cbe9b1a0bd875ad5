package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// SelectToolsets returns the [Options.Selects] for a list of toolset names, which
// [config.Config.ResolveToolset] resolves. An empty list selects every server. A built-in
// toolset selects none.
func SelectToolsets(cfg *config.Config, names []string) (func(*config.Server) bool, error) {
	var chosen []string
	for _, name := range names {
		name = strings.TrimSpace(name)
		if toolset, ok := cfg.ResolveToolset(name); ok {
			chosen = append(chosen, toolset.Name)
		} else if name != "" {
			return nil, unknownToolsetError(cfg, name)
		}
	}
	all := len(names) == 0 || slices.Contains(chosen, config.AllToolsets)
	return func(server *config.Server) bool { return all || slices.Contains(chosen, server.Toolset()) }, nil
}

func unknownToolsetError(cfg *config.Config, name string) error {
	known := BuiltinToolsets()
	for _, server := range cfg.Servers {
		known = append(known, server.Toolset())
	}
	fullName := "mcp-" + strings.TrimPrefix(name, "mcp-")
	if meant := cmp.Or(config.Suggest(name, BuiltinToolsets()), config.Suggest(fullName, known)); meant != "" {
		return fmt.Errorf("there is no toolset %q; did you mean %q?", name, meant)
	}
	return fmt.Errorf("there is no toolset %q; talaria mcp list shows the servers in %s", name, cfg.Path)
}
