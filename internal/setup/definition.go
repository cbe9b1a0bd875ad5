package setup

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// A Definition says how to reach a server. Its values are raw: they may hold
// ${VAR}, and secrets that have yet to go to .env.
type Definition struct {
	config.Connection
	OAuth                   map[string]string // not nil for auth: oauth
	Timeout, ConnectTimeout float64           // seconds, or 0
	SecretEnv               []string          // names in Env that are secrets, whatever they look like
}

// connectionKeys are the keys of an entry that a new definition replaces.
const connectionKeys = "command args env cwd url headers transport auth oauth ssl_verify client_cert client_key identity_header"

// Define adds a server or redefines it, and returns the variables in .env that
// took its secrets. An entry's other settings, its filters above all, stay.
func (e *Editor) Define(name string, d Definition) (secrets []string, err error) {
	entry, _ := e.Server(name)
	cfg, err := e.Config()
	if err != nil {
		return nil, err
	}
	v := &vault{server: name, cfg: cfg, values: map[string]string{}}
	for _, other := range e.Servers() {
		if other.Key != name {
			v.taken = append(v.taken, referencesIn(other.Value)...)
		}
	}
	v.own = referencesIn(entry)
	fresh := v.hide(d).entry()
	for key := range strings.FieldsSeq(connectionKeys) {
		if _, stays := fresh.Get(key); !stays {
			entry = entry.Without(key)
		}
	}
	for _, item := range fresh {
		entry = entry.With(item.Key, item.Value)
	}
	secrets = slices.Sorted(maps.Keys(v.values))
	for _, variable := range secrets {
		if err := e.SetEnv(variable, v.values[variable]); err != nil {
			return nil, err
		}
	}
	return secrets, e.SetServer(name, entry)
}

// SetKey sets one key of an entry.
func (e *Editor) SetKey(server, key string, value yamledit.Value) error {
	return e.edit(server, func() error { return e.doc.Set([]string{serversKey, server, key}, value) })
}

// setFilter sets tools.include or tools.exclude.
func (e *Editor) setFilter(server, key string, names []string) error {
	return e.edit(server, func() error { return e.doc.Set([]string{serversKey, server, "tools", key}, names) })
}

func (d Definition) entry() yamledit.Map {
	var entry yamledit.Map
	set := func(wanted bool, key string, value yamledit.Value) {
		if wanted {
			entry = entry.With(key, value)
		}
	}
	set(d.Command != "", "command", d.Command)
	set(len(d.Args) > 0, "args", d.Args)
	set(len(d.Env) > 0, "env", d.Env)
	set(d.Dir != "", "cwd", d.Dir)
	set(d.URL != "", "url", d.URL)
	set(d.Transport == config.SSE, "transport", "sse")
	set(len(d.Headers) > 0, "headers", d.Headers)
	set(d.OAuth != nil, "auth", "oauth")
	var oauth yamledit.Map
	for _, key := range slices.Sorted(maps.Keys(d.OAuth)) {
		oauth = oauth.With(key, d.OAuth[key])
		if port, err := strconv.Atoi(d.OAuth[key]); err == nil && key == "redirect_port" {
			oauth = oauth.With(key, port)
		}
	}
	set(len(oauth) > 0, "oauth", oauth)
	set(d.Timeout > 0, "timeout", d.Timeout)
	set(d.ConnectTimeout > 0, "connect_timeout", d.ConnectTimeout)
	return entry
}

// referencesIn lists the variables that any part of a value reads.
func referencesIn(value yamledit.Value) []config.Reference {
	var refs []config.Reference
	switch value := value.(type) {
	case string:
		refs = config.References(value)
	case []yamledit.Value:
		for _, item := range value {
			refs = append(refs, referencesIn(item)...)
		}
	case yamledit.Map:
		for _, item := range value {
			refs = append(refs, referencesIn(item.Value)...)
		}
	}
	return refs
}

// A Variable is one that an entry reads.
type Variable struct {
	Name string `json:"name"`
	From string `json:"from"`
}

// Where a variable's value comes from.
const (
	FromDotenv      = ".env"
	FromEnvironment = "environment"
	FromDefault     = "default"
	FromNowhere     = "unset"
)

// Variables lists what a server's entry reads, with cfg's values.
func (e *Editor) Variables(cfg *config.Config, server string) []Variable {
	entry, _ := e.Server(server)
	var all []Variable
	for _, ref := range referencesIn(entry) {
		v := Variable{ref.Name, FromNowhere}
		switch set := cfg.Getenv(ref.Name) != ""; {
		case set && cfg.InDotenv(ref.Name):
			v.From = FromDotenv
		case set:
			v.From = FromEnvironment
		case ref.Optional:
			v.From = FromDefault
		}
		if !slices.Contains(all, v) {
			all = append(all, v)
		}
	}
	return all
}

// describe shows an entry's command line or URL as written, with its references.
func (e *Editor) describe(server string) string {
	entry, _ := e.Server(server)
	if address, ok := entry.Get("url"); ok {
		return yamledit.Text(address)
	}
	command, _ := entry.Get("command")
	args, _ := entry.Get("args")
	words := []string{yamledit.Text(command)}
	for _, arg := range yamledit.Items(args) {
		words = append(words, yamledit.Text(arg))
	}
	return CommandLine(words...)
}

// packageVersion matches the end of name@1.2.3, name@latest or name==1.2.3.
var packageVersion = regexp.MustCompile(`\b(@|==)(v?\d[\w.+-]*|latest)( |$)`)

// Identity tells one server from another under the same name, and is empty if
// there is no such entry. A new secret or package version leaves it the same
// server: an upgrade is what pins are for.
func (e *Editor) Identity(server string) string {
	entry, _ := e.Server(server)
	if entry == nil {
		return ""
	}
	folder, _ := entry.Get("cwd")
	return CommandLine(packageVersion.ReplaceAllString(e.describe(server), "$3"), yamledit.Text(folder))
}

// CommandLine joins words for people, quoting those that could be misread.
func CommandLine(words ...string) string {
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}

// A vault takes one server's literal secrets, and gives references for them.
type vault struct {
	server     string
	cfg        *config.Config
	own, taken []config.Reference // what its old entry reads, and what other entries do
	values     map[string]string
}

func (v *vault) hide(d Definition) Definition {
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
func (v *vault) replace(text, key string, where config.Connection) string {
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
	return v.replaceShapes(strings.NewReplacer(swaps...).Replace(text), key)
}

// replaceShapes finds tokens by their shape, where no name gives them away. The
// text around them stays, so that a preview still shows what would run.
func (v *vault) replaceShapes(text, key string) string {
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
func (v *vault) store(key, secret string) string {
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
		free := !stored && !slices.ContainsFunc(v.taken, named) && (v.cfg.Getenv(name) == "" || slices.ContainsFunc(v.own, named))
		if free || now == secret || !stored && v.cfg.Getenv(name) == secret {
			v.values[name] = secret
			return "${" + name + "}"
		}
	}
}
