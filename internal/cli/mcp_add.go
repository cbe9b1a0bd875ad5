package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

func (c *cli) mcpAddCommand() *cobra.Command {
	var flags addFlags
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a server to the config",
		Example: `  talaria mcp add files --command npx --args -y @modelcontextprotocol/server-filesystem ~/notes
  talaria mcp add wiki --url https://wiki.example/mcp --header "Authorization: Bearer $TOKEN" --yes
  talaria mcp add tracker --url https://tracker.example/mcp --auth oauth`,
		DisableFlagParsing: true, // --args takes the rest of the line
	}
	cmd.RunE = runE(func(ctx context.Context, words []string) error {
		name, err := flags.parse(cmd, words)
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		} else if err := cmp.Or(err, checkProjectFlag(cmd)); err != nil {
			return exitError{err, exitUsage}
		}
		return c.addServer(ctx, name, flags)
	})
	f := cmd.Flags()
	f.StringVar(&flags.url, "url", "", "the `URL` of a remote server")
	f.StringVar(&flags.command, "command", "", "the `program` of a local server")
	f.StringArrayVar(&flags.args, "args", nil, "its `arguments`: the rest of the line")
	f.StringArrayVar(&flags.env, "env", nil, "its variables, as one or more `NAME=VALUE`")
	f.StringArrayVarP(&flags.headers, "header", "H", nil, "send this `\"Name: value\"`; may be repeated")
	f.StringVar(&flags.auth, "auth", "", "how to sign in: `oauth|header|none`, where header is a bearer token")
	f.StringVar(&flags.preset, "preset", "", "the `name` of a known command: codex")
	f.Float64Var(&flags.connectTimeout, "connect-timeout", 0, "`seconds` to wait for it to start")
	f.StringSliceVar(&flags.include, "include", nil, "offer only these `tools`")
	f.StringSliceVar(&flags.exclude, "exclude", nil, "offer all but these `tools`")
	addConfigScopeFlag(cmd, &flags.scope, "add it for every project, which is the default, or for this one: `general|project`")
	f.BoolVarP(&flags.yes, "yes", "y", false, "ask nothing: overwrite, and save a server that fails as disabled")
	f.BoolVar(&flags.noProbe, "no-probe", false, "save without starting or contacting the server")
	return c.withJSONFlag(cmd)
}

// addServer tries a new entry and saves it. A server that does not connect is saved only with
// the person's consent, and then as disabled.
func (c *cli) addServer(ctx context.Context, name string, flags addFlags) error {
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	mayPrompt := c.interactive() && !flags.yes
	if mayPrompt && flags.url == "" && flags.command == "" {
		if err := c.askTarget(ctx, &flags); err != nil {
			return err
		}
	}
	d, err := flags.definition()
	if err != nil {
		return err
	}
	if flags.misplaced != "" {
		c.eprintf("warning: %s goes to the server, since --args takes the rest of the line; put it before --args if it is meant for Talaria", flags.misplaced)
	}
	if usesRelativePath(d.Command, d.Args) { // Record the folder, because clients start Talaria in other ones.
		d.Dir, err = os.Getwd()
		if err != nil {
			return err
		}
		c.eprintf("note: it has a relative path, so its cwd is %s", d.Dir)
	}
	edit := app.ServerEdit{Name: name}
	edit.Project, err = flags.scope.project(cfg)
	if err != nil {
		return err
	}
	existed := cfg.GeneralServer(name) != nil
	if edit.Project != "" {
		server := cfg.Server(name)
		existed = server != nil && server.Project != ""
	}
	if existed {
		if err := c.requireConsent(ctx, flags.yes, fmt.Sprintf("Overwrite the server %s? Its filters stay.", name), false); err != nil {
			return err
		}
	}
	if err := c.chooseAuth(ctx, cfg, name, &d, flags); err != nil {
		return err
	}

	var secrets []string // the variables that the edit writes to .env
	edit.Apply = func(e *setup.Editor) (err error) {
		if e.Identity(name) != "" && !existed && !flags.yes {
			return fmt.Errorf("another command has just added %q; run this one again to overwrite it", name)
		}
		secrets, err = e.Define(name, d)
		if err != nil {
			return err
		}
		if err := e.Narrow(name, flags.include, flags.exclude); err != nil {
			return err
		}
		return e.SetKey(name, "enabled", true)
	}
	t := &trial{cfg: cfg, edit: edit}
	if err := c.tryServer(ctx, t, !flags.noProbe); err != nil {
		return err
	}
	if t.failure != nil {
		c.eprintf("talaria: %v", t.failure)
		if !mayPrompt && !flags.yes {
			return errors.Join(errors.New("nothing was saved; --yes saves it as disabled, and --no-probe as it is"), c.printJSONIfRequested(c.describeTrial(t)))
		}
		err = c.requireConsent(ctx, flags.yes, "Save it anyway, disabled?", false)
	} else {
		err = c.reviewTools(ctx, t, mayPrompt)
	}
	if err == nil {
		err = c.saveServer(ctx, t, t.failure == nil)
	}
	if err != nil {
		return err
	}
	if len(secrets) > 0 {
		c.printf("Saved %s in %s.", strings.Join(secrets, ", "), cfg.DotenvPath())
	}
	if err := c.printJSONIfRequested(c.describeTrial(t)); err != nil || t.failure == nil {
		return err
	}
	return fmt.Errorf("%q is disabled, since it did not connect; once that is fixed, run: talaria tools enable %[1]s", name)
}

// askTarget asks for the server's URL or command, and stores the answer in flags.
func (c *cli) askTarget(ctx context.Context, flags *addFlags) error {
	answer, err := c.ask(ctx, "The server's URL, or the command that starts it: ")
	words, closed := config.SplitWords(answer)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil || answer == "":
		return errUnchanged
	case !closed || len(words) == 0:
		return errors.New("the command has a quote that is not closed")
	case strings.Contains(words[0], "://"):
		flags.url = answer
	default:
		flags.command, flags.args = words[0], words[1:]
	}
	return nil
}

// chooseAuth decides whether a remote server uses OAuth, a bearer token or neither, and
// updates d to match. Where the flags do not say, it probes the server and then asks the
// person.
func (c *cli) chooseAuth(ctx context.Context, cfg *config.Config, name string, d *setup.Definition, flags addFlags) (err error) {
	needsToken := flags.auth == "header" && len(d.Headers) == 0
	mayPrompt := c.interactive() && !flags.yes
	if flags.auth == "" && d.IsAnonymous() {
		if !flags.noProbe {
			// A server that can't be reached is reported by the probe.
			if oauth, _ := setup.RequiresOAuth(ctx, d.Connection); oauth {
				d.OAuth = map[string]string{}
				return nil
			}
		}
		if mayPrompt {
			needsToken, err = c.confirm(ctx, "Does the server need a token?", true)
			if err != nil {
				return errUnchanged
			}
		}
	}
	if !needsToken {
		return nil
	}
	variable := catalog.KeyVariable(name)
	token := cfg.Getenv(variable)
	if mayPrompt {
		prompt := "Token"
		if token != "" {
			prompt = "Token, or Enter for " + variable
		}
		typed, err := c.askSecret(ctx, prompt)
		if err != nil {
			return err
		} else if typed != "" {
			token = typed
		}
	}
	if scheme, rest, _ := strings.Cut(token, " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(rest)
	}
	if token == "" {
		return usageErrorf("there is no token; set %s, or pass --header or --auth none", variable)
	}
	d.Headers["Authorization"] = "Bearer " + token
	return nil
}
