package setup

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
)

// A Definition says how to reach a server. Its values are raw: they may contain ${VAR}, and secrets
// that [Editor.Define] has not yet moved to .env.
type Definition struct {
	config.Connection
	OAuth                   map[string]string // not nil for auth: oauth
	Timeout, ConnectTimeout float64           // seconds, or 0
	SecretEnv               []string          // names in Env that are secrets, whatever they look like
}

// connectionKeys are the keys of an entry that a new definition replaces.
const connectionKeys = "command args env cwd url headers transport auth oauth ssl_verify client_cert client_key identity_header"

// Define adds a server, or replaces its connection settings. The entry's other settings, such as
// its filters, are kept. Literal secrets are moved to .env, and their variables' names are
// returned.
func (e *Editor) Define(name string, d Definition) (secrets []string, err error) {
	entry, _ := e.Server(name)
	extractor, err := e.newSecretExtractor(name)
	if err != nil {
		return nil, err
	}
	fresh := extractor.extract(d).entry()
	if err := cmp.Or(e.checkOwnServer(name), e.checkUnmanaged([]string{serversKey, name}, fresh), e.checkUnmanaged(e.serversPath(name), fresh)); err != nil {
		return nil, err
	}
	for key := range strings.FieldsSeq(connectionKeys) {
		if _, stays := fresh.Get(key); !stays {
			entry = entry.Without(key)
		}
	}
	for _, item := range fresh {
		entry = entry.With(item.Key, item.Value)
	}
	secrets = slices.Sorted(maps.Keys(extractor.values))
	for _, variable := range secrets {
		if err := e.SetEnv(variable, extractor.values[variable]); err != nil {
			return nil, err
		}
	}
	return secrets, e.SetServer(name, entry)
}

// SetKey sets one key of an entry.
func (e *Editor) SetKey(server, key string, value yamledit.Value) error {
	return e.set(server, []string{key}, value)
}

// setFilter sets tools.include or tools.exclude.
func (e *Editor) setFilter(server, key string, names []string) error {
	return e.set(server, []string{"tools", key}, names)
}

// entry converts d to an entry of mcp_servers, without the keys that are not set.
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

// A Variable is an environment variable that an entry refers to.
type Variable struct {
	Name string `json:"name"`
	From string `json:"from"` // one of the From constants
}

// These say where a variable's value comes from.
const (
	FromDotenv      = ".env"
	FromEnvironment = "environment"
	FromDefault     = "default"
	FromNowhere     = "unset"
)

// Variables lists the variables that a server's entry refers to, and where cfg finds each.
func (e *Editor) Variables(cfg *config.Config, server string) []Variable {
	entry, _ := e.Server(server)
	var all []Variable
	for _, ref := range referencesIn(entry) {
		if config.HasSourceReference("${" + ref.Name) {
			continue
		}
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

// rawTarget returns an entry's command line or URL as written, without filling in variables.
func (e *Editor) rawTarget(server string) string {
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

// Identity returns a string that distinguishes different servers that have had the same name, or ""
// if there is no such entry. A new secret or package version does not change it, so that a server's
// pins still apply after an upgrade.
func (e *Editor) Identity(server string) string {
	entry, _ := e.Server(server)
	if entry == nil || e.project.Folder != "" && !e.defines(server) {
		return ""
	}
	folder, _ := entry.Get("cwd")
	return CommandLine(packageVersion.ReplaceAllString(e.rawTarget(server), "$3"), yamledit.Text(folder))
}

// CommandLine joins words for display, and quotes those that are empty or contain white space.
func CommandLine(words ...string) string {
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
