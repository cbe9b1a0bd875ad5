package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// completeVariables adds to values each of a manifest's variables that was not given as a flag. It fails if a
// required one is still empty.
func (c *cli) completeVariables(ctx context.Context, cfg *config.Config, m *catalog.Manifest, values map[string]string, mayPrompt bool) (err error) {
	for _, v := range m.Auth.Env {
		if _, given := values[v.Name]; !given {
			if installed := cfg.GeneralServer(m.Name); installed != nil && !v.IsSecret() && m.Registry == nil {
				// Installing again must not move the server's data to a newer manifest's default place.
				v.Default = cmp.Or(installed.Connection.Env[v.Name], v.Default)
			}
			values[v.Name], err = c.askVariable(ctx, cfg, m, v, mayPrompt)
			if err != nil {
				return err
			}
		}
		value := values[v.Name]
		isRelativePath := value == "." || value == ".." || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../")
		switch {
		case value == "" && v.IsRequired() && m.Registry != nil:
			return usageErrorf("%s needs %s; pass it as --env NAME=VALUE", m.Name, v.Name)
		case value == "" && v.IsRequired():
			return usageErrorf("%s needs %s; pass it as --env %[2]s=VALUE, or set that variable", m.Name, v.Name)
		case !v.IsSecret() && isRelativePath:
			// Make the path absolute, because clients start Talaria in other folders.
			values[v.Name], err = filepath.Abs(value)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// askVariable returns the value of a manifest's variable. The default comes from the
// environment or the manifest. If mayPrompt is set it prompts, and repeats that while a required
// value is empty. Of the variables of a registry's entry, it prompts only for the required ones.
func (c *cli) askVariable(ctx context.Context, cfg *config.Config, m *catalog.Manifest, v catalog.Variable, mayPrompt bool) (string, error) {
	defaultValue := cmp.Or(m.ExistingValue(cfg, v), v.Default)
	prompt := cmp.Or(v.Prompt, v.Name)
	if m.Registry != nil {
		// The publisher's text must not read as a question of Talaria's.
		prompt = fmt.Sprintf("%s for %s", v.Name, m.Registry.Name)
		mayPrompt = mayPrompt && v.IsRequired()
	}
	for mayPrompt {
		var answer string
		var err error
		switch {
		case v.IsSecret() && defaultValue != "":
			answer, err = c.askSecret(ctx, prompt+", or Enter to keep it")
		case v.IsSecret():
			answer, err = c.askSecret(ctx, prompt)
		case defaultValue != "":
			answer, err = c.ask(ctx, prompt+" ["+defaultValue+"]: ")
		default:
			answer, err = c.ask(ctx, prompt+": ")
		}
		if err != nil {
			return "", cmp.Or(ctx.Err(), errUnchanged)
		}
		answer = cmp.Or(answer, defaultValue)
		if answer != "" || !v.IsRequired() {
			return answer, nil
		}
	}
	return defaultValue, nil
}
