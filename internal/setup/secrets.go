package setup

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// A secretExtractor takes one server's literal secrets, and gives references for them.
type secretExtractor struct {
	server             string
	cfg                *config.Config
	ownRefs, otherRefs []config.Reference // what its old entry reads, and what other entries do
	values             map[string]string
}

func (v *secretExtractor) extract(d Definition) Definition {
	args := slices.Clone(d.Args)
	for i, arg := range d.Args {
		pair := d.Args[max(0, i-1) : i+1]
		key := "ARG"
		if flag, _, joined := strings.Cut(arg, "="); joined && len(flag) < 40 && !strings.Contains(flag, ":") {
			key = flag
		} else if strings.HasPrefix(pair[0], "--") && !strings.Contains(pair[0], "=") {
			key = pair[0]
		}
		// The word before is only there to say what this one is.
		if !strings.HasPrefix(pair[0], "-") || strings.Contains(pair[0], "=") {
			pair = pair[len(pair)-1:]
		}
		args[i] = v.replace(arg, key, config.Connection{Args: pair})
	}
	d.Args, d.Env, d.Headers, d.OAuth = args, maps.Clone(d.Env), maps.Clone(d.Headers), maps.Clone(d.OAuth)
	for _, name := range slices.Sorted(maps.Keys(d.Env)) {
		if value := d.Env[name]; value != "" && slices.Contains(d.SecretEnv, name) {
			d.Env[name] = v.store(name, value)
		} else {
			d.Env[name] = v.replace(value, name, config.Connection{Env: map[string]string{name: value}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		key := name
		if strings.EqualFold(name, "Authorization") {
			key = "API_KEY"
		}
		d.Headers[name] = v.replace(d.Headers[name], key, config.Connection{Headers: map[string]string{name: d.Headers[name]}})
	}
	d.URL = v.replace(d.URL, "URL_SECRET", config.Connection{URL: d.URL})
	if secret := d.OAuth["client_secret"]; secret != "" && len(config.References(secret)) == 0 {
		d.OAuth["client_secret"] = v.store("CLIENT_SECRET", secret)
	}
	return d
}

// replace swaps the secrets in text, which is the one value of where, for references.
func (v *secretExtractor) replace(text, key string, where config.Connection) string {
	var swaps []string
	for _, ref := range config.References(text) {
		swaps = append(swaps, "${"+ref.Name, "${"+ref.Name) // A secret must not be found inside a name.
	}
	references, rest := len(swaps), text
	secrets := where.LiteralSecrets()
	if scheme, token, _ := strings.Cut(text, " "); key == "API_KEY" && where.Headers != nil && references == 0 && scheme != "" && token != "" {
		secrets = []string{token} // however everyday it looks
	}
	for _, secret := range secrets {
		if strings.Contains(rest, secret) {
			rest = strings.ReplaceAll(rest, secret, "")
			swaps = append(swaps, secret, v.store(key, secret))
		}
	}
	return v.replacePatterns(strings.NewReplacer(swaps...).Replace(text), key)
}

// replacePatterns finds tokens by their shape, where no name gives them away. The
// text around them stays, so that a preview still shows what would run.
func (v *secretExtractor) replacePatterns(text, key string) string {
	var shapes *redact.Redactor
	plain := strings.Split(shapes.String(text), "[REDACTED]")
	if len(plain) == 1 {
		return text
	}
	quoted := make([]string, len(plain))
	for i, part := range plain {
		quoted[i] = regexp.QuoteMeta(part)
	}
	pattern, err := regexp.Compile("(?s)^" + strings.Join(quoted, "(.+?)") + "$")
	if err != nil || !pattern.MatchString(text) {
		return text
	}
	var out strings.Builder
	for i, secret := range pattern.FindStringSubmatch(text)[1:] {
		out.WriteString(plain[i])
		before := out.String()
		if inReference := strings.LastIndex(before, "${") > strings.LastIndex(before, "}"); !inReference && !strings.Contains(secret, "${") {
			secret = v.store(key, secret)
		}
		out.WriteString(secret)
	}
	return out.String() + plain[len(plain)-1]
}

// store picks a variable for a secret, without changing one that something else reads.
func (v *secretExtractor) store(key, secret string) string {
	base := clientconfig.VariableFor(v.server, key)
	if key == "API_KEY" {
		base = catalog.KeyVariable(v.server)
	}
	if strings.ContainsFunc(secret, func(r rune) bool { return r > unicode.MaxASCII }) {
		base += "_VALUE" // Readers of .env drop such characters from a *_KEY or *_TOKEN.
	}
	for n, name := 2, base; ; n, name = n+1, fmt.Sprintf("%s_%d", base, n) {
		named := func(ref config.Reference) bool { return ref.Name == name }
		now, stored := v.values[name]
		free := !stored && !slices.ContainsFunc(v.otherRefs, named) && (v.cfg.Getenv(name) == "" || slices.ContainsFunc(v.ownRefs, named))
		if free || now == secret || !stored && v.cfg.Getenv(name) == secret {
			v.values[name] = secret
			return "${" + name + "}"
		}
	}
}
