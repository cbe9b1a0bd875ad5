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

// A secretExtractor replaces the literal secrets in one server's definition with ${VAR} references,
// and collects the variables that must be written to .env.
type secretExtractor struct {
	server    string
	cfg       *config.Config
	ownRefs   []config.Reference // the variables that the server's old entry refers to
	otherRefs []config.Reference // the variables that other entries refer to
	values    map[string]string  // the extracted secrets, by variable
}

func (e *Editor) newSecretExtractor(server string) (*secretExtractor, error) {
	cfg, err := e.Config()
	if err != nil {
		return nil, err
	}
	entry, _ := e.Server(server)
	return &secretExtractor{server: server, cfg: cfg, ownRefs: referencesIn(entry), otherRefs: e.referencesOutside(server), values: map[string]string{}}, nil
}

// extract returns a copy of d in which each secret is replaced with a reference.
func (x *secretExtractor) extract(d Definition) Definition {
	args := slices.Clone(d.Args)
	for i, arg := range d.Args {
		pair := d.Args[max(0, i-1) : i+1]
		// The variable is named after the argument's flag, if it has one.
		key := "ARG"
		if flag, _, joined := strings.Cut(arg, "="); joined && len(flag) < 40 && !strings.Contains(flag, ":") {
			key = flag
		} else if strings.HasPrefix(pair[0], "--") && !strings.Contains(pair[0], "=") {
			key = pair[0]
		}
		// The previous argument is kept only if it is a flag, whose name may mark this one as a
		// secret.
		if !strings.HasPrefix(pair[0], "-") || strings.Contains(pair[0], "=") {
			pair = pair[len(pair)-1:]
		}
		args[i] = x.replace(arg, key, config.Connection{Args: pair})
	}
	d.Args, d.Env, d.Headers, d.OAuth = args, maps.Clone(d.Env), maps.Clone(d.Headers), maps.Clone(d.OAuth)
	for _, name := range slices.Sorted(maps.Keys(d.Env)) {
		if value := d.Env[name]; value != "" && slices.Contains(d.SecretEnv, name) {
			d.Env[name] = x.store(name, value)
		} else {
			d.Env[name] = x.replace(value, name, config.Connection{Env: map[string]string{name: value}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		key := name
		if strings.EqualFold(name, "Authorization") {
			key = "API_KEY"
		}
		d.Headers[name] = x.replace(d.Headers[name], key, config.Connection{Headers: map[string]string{name: d.Headers[name]}})
	}
	d.URL = x.replace(d.URL, "URL_SECRET", config.Connection{URL: d.URL})
	if secret := d.OAuth["client_secret"]; secret != "" && len(config.References(secret)) == 0 {
		d.OAuth["client_secret"] = x.store("CLIENT_SECRET", secret)
	}
	return d
}

// replace replaces the secrets in text with references. where is a connection that contains only
// text, so that [config.Connection.LiteralSecrets] can judge it in context. key is the base of the
// variables' names.
func (x *secretExtractor) replace(text, key string, where config.Connection) string {
	var swaps []string
	for _, ref := range config.References(text) {
		swaps = append(swaps, "${"+ref.Name, "${"+ref.Name) // Replacing a reference with itself keeps a secret from matching inside its name.
	}
	references := len(swaps)
	rest := text
	secrets := where.LiteralSecrets()
	if scheme, token, _ := strings.Cut(text, " "); key == "API_KEY" && where.Headers != nil && references == 0 && scheme != "" && token != "" {
		secrets = []string{token} // An Authorization token is a secret even if it looks like an ordinary word.
	}
	for _, secret := range secrets {
		if strings.Contains(rest, secret) {
			rest = strings.ReplaceAll(rest, secret, "")
			swaps = append(swaps, secret, x.store(key, secret))
		}
	}
	return x.replacePatterns(strings.NewReplacer(swaps...).Replace(text), key)
}

// replacePatterns replaces the tokens that the redactor recognizes by their pattern alone. The text
// around them is kept, so that a preview still shows what would run.
func (x *secretExtractor) replacePatterns(text, key string) string {
	var redactor *redact.Redactor // A nil Redactor finds only the well-known patterns.
	plain := strings.Split(redactor.String(text), "[REDACTED]")
	if len(plain) == 1 {
		return text
	}
	// The redactor does not say what it removed, so recover the secrets by matching the parts that
	// it left.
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
			secret = x.store(key, secret)
		}
		out.WriteString(secret)
	}
	return out.String() + plain[len(plain)-1]
}

// store assigns a secret to a variable, and returns the reference. It adds a number to the name if
// necessary, so that no value that something else uses is changed.
func (x *secretExtractor) store(key, secret string) string {
	base := clientconfig.VariableFor(x.server, key)
	if key == "API_KEY" {
		base = catalog.KeyVariable(x.server)
	}
	if strings.ContainsFunc(secret, func(r rune) bool { return r > unicode.MaxASCII }) {
		base += "_VALUE" // Characters outside ASCII are removed from a *_KEY or *_TOKEN when .env is read.
	}
	for n, name := 2, base; ; n, name = n+1, fmt.Sprintf("%s_%d", base, n) {
		named := func(ref config.Reference) bool { return ref.Name == name }
		now, stored := x.values[name]
		free := !stored && !slices.ContainsFunc(x.otherRefs, named) && (x.cfg.Getenv(name) == "" || slices.ContainsFunc(x.ownRefs, named))
		if free || now == secret || !stored && x.cfg.Getenv(name) == secret {
			x.values[name] = secret
			return "${" + name + "}"
		}
	}
}
