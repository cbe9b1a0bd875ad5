// Package cli implements the talaria command. [Main] is its entry point.
//
// Each subcommand has a file, in which a method such as callCommand builds its
// [cobra.Command]. The package parses flags, asks questions and prints. It holds no policy: it
// gets the running system from [app], and changes the user's files through [setup].
//
// The commands share load.go (the config and the app), input.go and output.go (the terminal),
// and exit.go (errors and exit statuses). Data goes to stdout, and everything else to stderr.
// A type whose name ends in Report is a command's --json output, so its members must not
// change.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A cli is one run of the program: its streams, environment and global flags.
type cli struct {
	stdin, stdout, stderr *os.File
	environ               []string

	home, profile, configFile string
	project                   string // the value of --project
	verbose, json             bool

	redactor *redact.Redactor // hides the config's secrets; nil, which is usable, until the config is loaded
	input    stdinBuffer      // buffers stdin for every [stdinReader]
	sandbox  sandbox.Detector
}

// Main runs the command line of this process, and returns its exit status.
func Main() int {
	// The first signal is still caught after Main returns, because a client may close stdin and send one
	// straight away. A second signal ends the process at once.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	// Catching SIGPIPE turns a closed stdout into an error, so that servers are still
	// stopped in order. Ignoring it would do that too, but children would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	defer enableEscapes(os.Stdout)()
	defer enableEscapes(os.Stderr)()

	c := &cli{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, environ: os.Environ()}
	root := c.rootCommand()
	root.SetArgs(os.Args[1:])
	cmd, err := root.ExecuteContextC(ctx)
	return c.exitStatus(cmd, err)
}

func (c *cli) rootCommand() *cobra.Command {
	root := groupCommand("talaria", "One MCP gateway for all your servers", c.backgroundGatewayCommand(), c.versionCommand())
	addHelpSection(root, "Set up:",
		c.connectCommand(),
		groupCommand("mcp", "Manage the MCP servers in the config",
			c.mcpListCommand(),
			c.mcpTestCommand(),
			c.mcpConfigureCommand(),
			c.mcpLoginCommand(),
			c.mcpReauthCommand(),
			c.mcpLogoutCommand(),
			c.mcpCredentialCommand(),
			c.mcpAddCommand(),
			c.mcpRemoveCommand(),
			c.mcpSandboxCommand(),
			c.mcpImportCommand(),
			c.mcpCatalogCommand(),
			c.mcpSearchCommand(),
			c.mcpInstallCommand(),
			c.mcpOutdatedCommand(),
			c.mcpUpdateCommand(),
			c.mcpPickerCommand(),
			c.mcpServeCommand(),
		),
		c.withSummary(groupCommand("tools", "See and choose the tools that are offered",
			c.toolsListCommand(),
			c.toolsShowCommand(),
			c.toolsSearchCommand(),
			c.toolsApproveCommand(),
			c.toolsEnableCommand(),
			c.toolsDisableCommand(),
		)),
		c.checkCommand(),
	)
	addHelpSection(root, "Use the tools:", c.serveCommand(), c.callCommand(), c.runCommand(), c.chatCommand())
	addHelpSection(root, "Guard:", c.scanCommand(), c.approvalsCommand(), c.flowCommand(), c.activityCommand(), c.auditCommand())
	addHelpSection(root, "Share with a team:", c.tokenCommand(), c.databaseCommand())
	addHelpSection(root, "Operate:", c.statusCommand(), c.logsCommand(), c.reloadCommand(), c.consoleCommand(), c.stopCommand())
	root.Long = "Talaria connects to the MCP servers in your config.yaml, and offers the tools that you chose to any MCP client."
	root.Version = wire.ProductVersion()
	root.SetVersionTemplate("talaria {{.Version}}\n")
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { cmd.SetContext(store.WithActor(cmd.Context(), c.actor(cmd))) }
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(c.stdin)
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	// By default, the completion command prints its help and succeeds for an unknown shell.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = root.Args, root.RunE
	}

	// By default, the help command prints the nearest group's help for an unknown command.
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, args []string) error {
			topic, rest, err := root.Find(args)
			if err != nil || !topic.HasSubCommands() {
				return err
			}
			return root.Args(topic, rest)
		}
	}

	flags := root.PersistentFlags()
	flags.StringVar(&c.home, "home", "", "the `folder` of config.yaml and .env (default $TALARIA_HOME, $HERMES_HOME or ~/.hermes)")
	flags.StringVar(&c.configFile, "config", "", "read this `file` in place of the home's config.yaml")
	flags.StringVarP(&c.profile, "profile", "p", "", "use the Hermes profile of this `name`")
	flags.StringVar(&c.project, "project", "", "act for the project in this `folder` (default the working folder)")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "log in detail to stderr")
	_ = root.MarkPersistentFlagDirname("home")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	return root
}

// addHelpSection adds commands that the parent's help lists together, under a title.
func addHelpSection(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	parent.AddCommand(commands...)
}

// groupCommand makes a command that only holds subcommands. Run alone, it prints its help.
func groupCommand(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return fmt.Errorf("unknown command %q%s", args[0], didYouMean(firstOrEmpty(cmd.SuggestionsFor(args[0]))))
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// withJSONFlag gives a command the --json flag.
func (c *cli) withJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

// exactArgs returns a validator that accepts exactly the named arguments.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return minimumArgs(names...)(cmd, args)
	}
}

// atMostOneArg accepts one argument, or none.
func atMostOneArg(cmd *cobra.Command, args []string) error {
	return exactArgs()(cmd, args[min(1, len(args)):])
}

// checkExclusiveFlags fails if the flag is given with one of the others.
func checkExclusiveFlags(cmd *cobra.Command, flag string, others ...string) error {
	for _, other := range others {
		if cmd.Flags().Changed(flag) && cmd.Flags().Changed(other) {
			return usageErrorf("--%s can't go with --%s", other, flag)
		}
	}
	return nil
}

// minimumArgs returns a validator that requires the named arguments, and accepts more.
func minimumArgs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s is missing", names[len(args)])
		}
		return nil
	}
}

// firstOrEmpty returns the first word, or "" if there is none.
func firstOrEmpty(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[0]
}

// didYouMean returns the end of an error message that suggests a name, or "" if the name is empty.
func didYouMean(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", name)
}
