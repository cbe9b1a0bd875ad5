package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
)

type addFlags struct {
	url, command, auth, preset string
	args, env, headers         []string
	include, exclude           []string
	connectTimeout             float64
	scope                      configScope
	yes, noProbe               bool
	misplaced                  string // a flag of mcp add that stands after --args, probably by mistake
}

// parse parses the command line as Hermes does, and returns NAME. Everything after --args or
// -- belongs to the server, and --env takes several values.
func (f *addFlags) parse(cmd *cobra.Command, words []string) (string, error) {
	var rest []string
	startsRest := func(word string) bool { return word == "--args" || word == "--" || strings.HasPrefix(word, "--args=") }
	if i := slices.IndexFunc(words, startsRest); i >= 0 {
		marker := words[i]
		words, rest = words[:i], words[i+1:]
		if first, joined := strings.CutPrefix(marker, "--args="); joined {
			rest = append([]string{first}, rest...)
		} else if marker == "--args" && len(rest) > 0 && rest[0] == "--" {
			rest = rest[1:]
		} else if marker == "--args" {
			f.misplaced = misplacedFlag(rest)
		}
	}
	cmd.DisableFlagParsing = false
	if err := cmd.ParseFlags(words); err != nil {
		return "", err
	}
	var names []string
	for _, word := range cmd.Flags().Args() {
		if len(f.env) > 0 && strings.Contains(word, "=") {
			f.env = append(f.env, word)
		} else {
			names = append(names, word)
		}
	}
	f.args = rest
	hasTarget := f.command != "" || f.url != ""
	switch {
	case f.preset != "" && f.preset != "codex":
		return "", fmt.Errorf("there is no preset %q, only codex; see also talaria mcp catalog", f.preset)
	case !hasTarget && f.preset != "":
		f.command, f.args = "codex", append([]string{"mcp-server"}, rest...)
	case !hasTarget && len(rest) > 0:
		f.command, f.args = rest[0], rest[1:]
	}
	if err := exactArgs("NAME")(cmd, names); err != nil {
		return "", err
	}
	if strings.TrimSpace(names[0]) == "" {
		return "", errors.New("NAME is empty")
	}
	return names[0], nil
}

// misplacedFlag returns a flag among a server's arguments that was probably meant for mcp add, or
// "". Servers and their launchers have --yes and --json too, so those count only at the end.
func misplacedFlag(args []string) string {
	for i, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		switch flag {
		case "--include", "--exclude", "--no-probe", "--connect-timeout":
			return flag
		case "--scope":
			if arg == "--scope=project" || i+1 < len(args) && args[i+1] == "project" {
				return flag
			}
		case "--yes", "-y", "--json":
			if i == len(args)-1 {
				return flag
			}
		}
	}
	return ""
}

// usesRelativePath reports whether a command line names a file by a relative path.
func usesRelativePath(command string, args []string) bool {
	isHere := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil && !filepath.IsAbs(path)
	}
	if filepath.Base(command) != command && isHere(command) {
		return true
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		_, value, _ := strings.Cut(arg, "=")
		// A bare word such as "run" may match a folder by chance.
		return strings.ContainsAny(arg, `./\`) && (isHere(arg) || isHere(value))
	})
}

// definition checks the flags, and returns the server's entry that they describe.
func (f addFlags) definition() (d setup.Definition, err error) {
	address, parseErr := url.Parse(f.url)
	isHTTP := parseErr == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	switch {
	case (f.url == "") == (f.command == ""):
		return d, usageErrorf("give either --url or --command")
	case f.url != "" && len(f.args)+len(f.env) > 0:
		return d, usageErrorf("--args and --env go with --command; a remote server takes --header")
	case f.url == "" && (len(f.headers) > 0 || f.auth != "" && f.auth != "none"):
		return d, usageErrorf("--header and --auth go with --url; a local server takes --env")
	case f.url != "" && !strings.Contains(f.url, "${") && !isHTTP:
		return d, usageErrorf("--url must be an http:// or https:// address")
	case !slices.Contains([]string{"", "none", "header", "oauth"}, f.auth):
		return d, usageErrorf("--auth must be oauth, header or none")
	case f.include != nil && f.exclude != nil:
		return d, usageErrorf("give either --include or --exclude")
	case f.connectTimeout < 0:
		return d, usageErrorf("--connect-timeout must be above 0")
	}
	d.Connection = config.Connection{Command: f.command, Args: f.args, URL: f.url, Env: map[string]string{}, Headers: map[string]string{}}
	d.ConnectTimeout = f.connectTimeout
	if f.auth == "oauth" {
		d.OAuth = map[string]string{}
	}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return d, usageErrorf("--env takes NAME=VALUE")
		}
		d.Env[name] = value
	}
	for _, header := range f.headers {
		i := strings.IndexAny(header, ":=")
		if i <= 0 {
			return d, usageErrorf(`--header takes "Name: value"`)
		}
		d.Headers[strings.TrimSpace(header[:i])] = strings.TrimSpace(header[i+1:])
	}
	return d, nil
}
