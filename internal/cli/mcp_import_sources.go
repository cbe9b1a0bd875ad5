package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

func clientNames() []string {
	var names []string
	for _, client := range clientconfig.All() {
		names = append(names, string(client))
	}
	return names
}

// machine describes this computer, from which [clientconfig] works out where the clients'
// files are.
func (c *cli) machine() (clientconfig.Machine, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return clientconfig.Machine{}, fmt.Errorf("finding the clients' files: %w", err)
	}
	dir, err := config.ProjectFolder(cmp.Or(c.project, "."), c.environ)
	return clientconfig.Machine{OS: runtime.GOOS, Home: home, Dir: dir, Getenv: c.getenv}, err
}

// readSource reads the servers to import. The source is a client's name, "-" for stdin, a file
// or a pasted snippet of config. An empty source means every client. name is the value of --name,
// for a snippet that does not name its server.
func (c *cli) readSource(ctx context.Context, source, name string) (*clientconfig.Config, error) {
	m, err := c.machine()
	if err != nil {
		return nil, err
	}
	client, isClient := clientconfig.Named(source)
	_, statErr := os.Stat(source)
	switch {
	case source == "":
		return m.ReadAll(), nil
	case isClient:
		return m.Read(client), nil
	case source == "-":
		if isTerminal(c.stdin) {
			c.eprintf("Paste the snippet, and end it with Ctrl-D on a line of its own.")
		}
		data, err := c.readAll(ctx, clientconfig.MaxFileBytes)
		if err != nil {
			return nil, err
		}
		return m.Parse("stdin", data, name)
	case statErr == nil:
		return m.ReadFile(source, name)
	case strings.ContainsAny(source, "{\n"):
		return m.Parse("the snippet", []byte(source), name)
	}
	return nil, usageErrorf("%q is neither a file nor one of %s%s", source, strings.Join(clientNames(), ", "), didYouMean(config.Suggest(source, clientNames())))
}

// projectsOf returns the folders of the projects that have one of the servers, or restrict one.
func projectsOf(servers []*clientconfig.Server) []string {
	var folders []string
	for _, s := range servers {
		if s.IsTalaria() {
			continue
		}
		folders = slices.AppendSeq(folders, maps.Keys(s.Narrowings()))
		if s.Place.Project != "" {
			folders = append(folders, s.Place.Project)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// chooseImports applies --only and --all-projects. On a terminal it offers --projects, and sets
// that flag if the person agrees.
func (c *cli) chooseImports(ctx context.Context, servers []*clientconfig.Server, flags *importFlags) ([]*clientconfig.Server, error) {
	for _, name := range flags.only {
		if !slices.ContainsFunc(servers, func(s *clientconfig.Server) bool { return s.Name == name }) {
			return nil, unknownErrorf("the source has no server %q", name)
		}
	}
	servers = slices.DeleteFunc(servers, func(s *clientconfig.Server) bool { return flags.only != nil && !slices.Contains(flags.only, s.Name) })
	folders := projectsOf(servers)
	mayAsk := c.interactive() && !flags.yes && !flags.dryRun
	if mayAsk && !flags.projects && len(folders) > 0 {
		c.eprintf("These projects have servers or restrictions of their own: %s", strings.Join(folders, ", "))
		agreed, err := c.confirm(ctx, "Keep them to their projects, instead of applying them everywhere?", true)
		if err != nil {
			return nil, cmp.Or(ctx.Err(), errUnchanged)
		}
		flags.projects = agreed
	}
	if flags.projects {
		return servers, nil
	}
	servers = slices.DeleteFunc(servers, func(s *clientconfig.Server) bool {
		if s.InOtherProject && !flags.allProjects {
			c.eprintf("note: %q belongs to the project %s; --all-projects imports it too", s.Name, s.Place.Project)
			return true
		}
		return false
	})
	if folders := projectsOf(servers); len(folders) > 0 && !mayAsk {
		c.eprintf("warning: the servers and restrictions of %s will apply in every project; pass --projects to keep them to their own", strings.Join(folders, ", "))
	}
	return servers, nil
}
