package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/store"
)

func (c *cli) tokenCommand() *cobra.Command {
	return groupCommand("token", "Give people and agents their own access over HTTP",
		c.tokenCreateCommand(),
		c.withJSONFlag(&cobra.Command{
			Use: "list", Aliases: []string{"ls"}, Short: "Show the tokens, without their secrets", Args: exactArgs(),
			RunE: runE(func(ctx context.Context, _ []string) error {
				return c.withStore(func(s *store.Store) error { return c.listTokens(ctx, s) })
			}),
		}),
		c.withJSONFlag(&cobra.Command{
			Use: "revoke NAME", Short: "End a token, with its open calls and streams", Args: exactArgs("NAME"),
			RunE: runE(func(ctx context.Context, args []string) error {
				return c.withStore(func(s *store.Store) error { return c.revokeToken(ctx, s, args[0]) })
			}),
		}),
		c.tokenClientsCommand(),
		c.tokenSignOutCommand(),
	)
}

// tokenFlags holds the flags of token create. Some are bound directly to the token's fields,
// and createToken converts the rest.
type tokenFlags struct {
	auth.Token
	scope   auth.ScopeRequest
	expires string
}

func (c *cli) tokenCreateCommand() *cobra.Command {
	var flags tokenFlags
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print its secret once", Args: exactArgs("NAME"),
		Long: "Make a token, and print its secret once.\n\nWithout --toolsets or --tools it covers every toolset but messaging, now and later.",
		Example: `  talaria token create ci --toolsets github --read-only --expires 30d
  talaria token create triage --tools 'github:list_*' --tools github:create_issue --rate 60`,
	}
	cmd.RunE = runE(func(ctx context.Context, args []string) error {
		// An empty flag, as from an unset shell variable, must not mean "no limit".
		for name, empty := range map[string]bool{"toolsets": len(flags.scope.Toolsets) == 0, "expires": flags.expires == "", "rate": flags.Rate < 1} {
			if empty && cmd.Flags().Changed(name) {
				return usageErrorf("--%s is empty or zero; leave it out to set no limit", name)
			}
		}
		flags.Name = args[0]
		return c.createToken(ctx, &flags)
	})
	set := cmd.Flags()
	set.StringSliceVarP(&flags.scope.Toolsets, "toolsets", "t", nil, "cover these `toolsets`, such as github, messaging or all")
	set.StringArrayVar(&flags.scope.Tools, "tools", nil, "of this server, cover only these tools: `SERVER:GLOB`, which may be repeated")
	set.BoolVar(&flags.scope.ReadOnly, "read-only", false, "cover only the tools that are marked read-only")
	set.StringVar(&flags.expires, "expires", "", "end after this `time`, such as 90m, 12h or 30d")
	set.IntVar(&flags.Rate, "rate", 0, "allow `N` calls a minute (default talaria.limits.calls_per_minute)")
	set.BoolVar(&flags.Admin, "admin", false, "open the console and /metrics too")
	set.BoolVar(&flags.scope.Approvals, "allow-approvals", false, "with the messaging toolset: may allow other callers' waiting calls")
	set.BoolVar(&flags.scope.OwnApprovals, "allow-own-approvals", false, "its client may ask its own user about calls that wait for a person")
	_ = cmd.RegisterFlagCompletionFunc("toolsets", c.completeServers)
	return c.withJSONFlag(cmd)
}

// createToken stores a new token, and prints its secret.
func (c *cli) createToken(ctx context.Context, flags *tokenFlags) error {
	if !regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]{0,63}$`).MatchString(flags.Name) {
		return usageErrorf("a token's name is up to 64 letters, digits and _ . @ -, and starts with a letter or digit")
	}
	if flags.expires != "" {
		lifetime, err := parseDuration(flags.expires)
		if err != nil {
			return usageErrorf("--expires: %v", err)
		}
		flags.Expires = time.Now().Add(lifetime).Truncate(time.Millisecond)
	}
	cfg, err := c.loadConfig()
	if err != nil {
		return err
	}
	flags.Scope, err = flags.scope.Resolve(cfg)
	if _, unknown := errors.AsType[*config.UnknownServerError](err); unknown {
		return err
	} else if err != nil {
		return exitError{err, exitUsage}
	}
	c.noteAmbiguousToolsets(cfg, flags.scope.Toolsets)
	c.noteAmbiguousRules(cfg, flags.scope.Tools)
	s := app.OpenStore(cfg)
	defer s.Close()
	secret, err := auth.CreateToken(ctx, s, &flags.Token)
	if errors.Is(err, store.ErrNameTaken) {
		return fmt.Errorf("there is a token %q already; choose another name, or run: talaria token revoke %[1]s", flags.Name)
	} else if err != nil {
		return err
	}
	c.eprintf("The token %q covers %s. Its secret is shown only now.", flags.Name, flags.Summary())
	if c.json {
		toUTC(&flags.Created, &flags.Expires)
		return c.printJSON(struct {
			auth.Token
			Secret string `json:"secret"`
		}{flags.Token, secret})
	}
	_, err = fmt.Fprintln(c.stdout, secret)
	return err
}

// parseDuration parses a positive duration, in the units of [time.ParseDuration] or in whole days,
// such as "30d".
func parseDuration(text string) (time.Duration, error) {
	span, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		span = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || span <= 0 {
		return 0, errors.New("it must be a time such as 90m, 12h or 30d")
	}
	return span, nil
}

func (c *cli) listTokens(ctx context.Context, s *store.Store) error {
	tokens, err := auth.ListTokens(ctx, s)
	switch {
	case err != nil:
		return err
	case c.json:
		for i := range tokens {
			toUTC(&tokens[i].Created, &tokens[i].Expires)
		}
		return c.printJSON(struct {
			Tokens []auth.Token `json:"tokens"`
		}{tokens})
	case len(tokens) == 0:
		c.eprintf("There are no tokens. To make one: talaria token create NAME")
		return nil
	}
	rows := [][]string{{"NAME", "CREATED", "EXPIRES", "COVERS"}}
	for _, t := range tokens {
		expires := "never"
		if t.Expired() {
			expires = "expired"
		} else if !t.Expires.IsZero() {
			expires = t.Expires.Format("2006-01-02 15:04")
		}
		rows = append(rows, []string{t.Name, t.Created.Format(time.DateOnly), expires, t.Summary()})
	}
	c.printTable(rows)
	return nil
}

func (c *cli) revokeToken(ctx context.Context, s *store.Store, name string) error {
	err := auth.RevokeToken(ctx, s, name)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("there is no token %q; see talaria token list", name)
	} else if err != nil {
		return err
	}
	c.eprintf("Revoked. Its calls and streams end within two seconds, and any accounts that its holder has connected are deleted.")
	return c.printJSONIfRequested(revokeReport{name})
}
