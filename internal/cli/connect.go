package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// trackedReason is why connect leaves an entry in a file that git tracks.
const trackedReason = "git tracks its file, which other people use too; --edit-tracked changes it all the same"

type connectFlags struct {
	name, scope, attach, url           string
	toolsets, passEnv                  []string
	wrap, replace, undo, print         bool
	shared, toolSearch, scripts        bool
	editTracked, ignoreHooks, keepBoth bool
	yes, noVerify                      bool

	offersReplace bool                   // ask about --replace, since the command line did not decide it
	given         func(flag string) bool // reports whether the command line has a flag
}

// A clientEntry is a server in the client's own config.
type clientEntry struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Reason string `json:"reason,omitempty"` // why it is left
	Off    string `json:"off,omitempty"`    // why the client does not run it

	source *clientconfig.Server
}

func newClientEntry(s *clientconfig.Server) clientEntry {
	return clientEntry{Name: s.Name, File: s.Place.Path, Off: s.Off, source: s}
}

func (c *cli) connectCommand() *cobra.Command {
	var flags connectFlags
	cmd := &cobra.Command{
		Use:   "connect CLIENT",
		Short: "Put Talaria between an MCP client and its servers",
		Long:  "CLIENT is one of " + strings.Join(clientNames(), ", ") + ".",
		Example: "  talaria connect claude-code --wrap\n  talaria connect claude-code --undo\n" +
			"  talaria connect cursor --replace --shared\n  talaria connect codex --attach http://127.0.0.1:8080/mcp",
		Args:      exactArgs("CLIENT"),
		ValidArgs: clientNames(),
	}
	cmd.RunE = runE(func(ctx context.Context, args []string) error {
		client, ok := clientconfig.Named(args[0])
		if !ok {
			return usageErrorf("%q is not one of %s%s", args[0], strings.Join(clientNames(), ", "), didYouMean(config.Suggest(args[0], clientNames())))
		}
		flags.given = cmd.Flags().Changed
		if err := flags.check(cmd); err != nil {
			return err
		}
		switch {
		case flags.undo:
			return c.disconnect(ctx, client)
		case flags.wrap:
			flags.shared = flags.shared || !flags.given("shared")
			return c.wrap(ctx, client, flags)
		}
		flags.offersReplace = !flags.given("replace") && !flags.yes && c.interactive()
		return c.connect(ctx, client, flags)
	})
	f := cmd.Flags()
	f.BoolVar(&flags.wrap, "wrap", false, "import the client's servers, and put Talaria behind each of its entries, with no name changed")
	f.BoolVar(&flags.replace, "replace", false, "remove the client's entries for the servers that Talaria has")
	f.BoolVar(&flags.undo, "undo", false, "remove Talaria's entries, and restore those that were wrapped or removed")
	f.BoolVar(&flags.print, "print", false, "print what would be written, and change nothing")
	f.BoolVar(&flags.shared, "shared", false, "use the background gateway, as --wrap does by default")
	f.StringSliceVarP(&flags.toolsets, "toolsets", "t", nil, "let the entry offer only these `toolsets`")
	f.BoolVar(&flags.toolSearch, "tool-search", false, "let the entry offer tool search in place of all tools")
	f.BoolVar(&flags.scripts, "scripts", false, "let the entry offer tool search and scripts in place of all tools")
	f.StringVar(&flags.attach, "attach", "", "use the running gateway at this `URL`, through stdio")
	f.StringVar(&flags.url, "url", "", "write an HTTP entry for the running gateway at this `URL`")
	f.StringVar(&flags.scope, "scope", string(clientconfig.User), "whose file gets the entry: `user|project`")
	f.StringVar(&flags.name, "name", "talaria", "the entry's `name`")
	f.BoolVar(&flags.editTracked, "edit-tracked", false, "also change the project's files that git tracks")
	f.BoolVar(&flags.ignoreHooks, "ignore-hooks", false, "with --replace: also remove entries that the client's hooks or permissions refer to")
	f.BoolVar(&flags.keepBoth, "keep-both", false, "with --wrap: add a server although the config has its name, command or URL with other settings")
	f.StringSliceVar(&flags.passEnv, "pass-env", nil, "with --wrap: give the local servers these `variables` from the client's environment")
	f.BoolVarP(&flags.yes, "yes", "y", false, "ask nothing, and copy the variables that servers need from this shell to .env")
	f.BoolVar(&flags.noVerify, "no-verify", false, "don't start the entries first")
	return c.withJSONFlag(cmd)
}

// check returns a usage error if the flags contradict each other or have wrong values. It completes
// the value of --url.
func (f *connectFlags) check(cmd *cobra.Command) error {
	view := []string{"shared", "toolsets", "tool-search", "scripts"}
	err := cmp.Or(
		checkExclusiveFlags(cmd, "undo", append(view, "replace", "print", "attach", "url", "wrap")...),
		checkExclusiveFlags(cmd, "print", "replace"),
		checkExclusiveFlags(cmd, "wrap", "replace", "attach", "url", "scope", "name", "toolsets", "tool-search", "scripts", "ignore-hooks"),
		checkExclusiveFlags(cmd, "attach", append(view, "url")...),
		checkExclusiveFlags(cmd, "url", view...),
	)
	scope := clientconfig.ConfigScope(f.scope)
	switch {
	case err != nil:
		return err
	case scope != clientconfig.User && scope != clientconfig.Project:
		return usageErrorf("--scope must be user or project")
	case !f.wrap && (f.keepBoth || f.passEnv != nil):
		return usageErrorf("--keep-both and --pass-env need --wrap")
	case slices.ContainsFunc(f.passEnv, func(name string) bool { return !variableName.MatchString(name) }):
		return usageErrorf("--pass-env takes the names of variables, such as AWS_PROFILE")
	case f.given("toolsets") && len(f.toolsets) == 0:
		// An empty value, as from an unset shell variable, must not select every toolset.
		return usageErrorf("--toolsets names no toolset")
	case f.given("attach"):
		if _, err := attach.ParseURL(f.attach); err != nil {
			return exitError{err, exitUsage}
		}
	case f.given("url"):
		address, err := attach.ParseURL(f.url)
		if err != nil {
			return usageErrorf("--url needs the URL of a running gateway, such as http://127.0.0.1:8080/mcp")
		}
		f.url = address.String()
	}
	return nil
}

// printLeft warns about the entries that still bypass Talaria.
func (c *cli) printLeft(left []clientEntry) {
	for _, entry := range left {
		if entry.Off == "" {
			c.eprintf("warning: unprotected: %q in %s bypasses Talaria: %s", entry.Name, entry.File, entry.Reason)
		} else {
			c.eprintf("warning: unprotected: %q in %s bypasses Talaria wherever it is on (%s): %s", entry.Name, entry.File, entry.Off, entry.Reason)
		}
	}
}

// printPortableNote explains what an entry in a file that git tracks depends on.
func (c *cli) printPortableNote(cfg *config.Config, file string) {
	c.eprintf("note: git tracks %s, so it runs plain \"talaria\" on the default home. Everyone who uses the file needs talaria on their PATH, and the servers in their config", file)
	if c.home != "" || c.profile != "" || c.configFile != "" {
		c.eprintf("warning: the entries in %s do not name %s; start the client with TALARIA_HOME set to its folder", file, cfg.Path)
	}
}
