package serverjson

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// This file turns an entry's arguments, environment variables and headers into a manifest's texts and
// variables.

// Each of these has a row in docs/limits.md.
const (
	// MaxDescription is how many characters of a description or a prompt are kept.
	MaxDescription = 200
	maxValueBytes  = 2048
	maxInputs      = 200
)

var (
	envName     = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)
	headerName  = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,127}$`)
	placeholder = regexp.MustCompile(`\{[^{}]+\}`)
	notInName   = regexp.MustCompile(`\W+`)
	// launcherVariable matches the variables with which a launcher would fetch or run other code than the
	// package that the person was shown.
	launcherVariable = regexp.MustCompile(`(?i)^(?:(?:npm_config|uv|pip|docker|ld|dyld|xdg|git_config|git_ssh|ssl_cert|bash_func)_.*|(?:https?|all)_proxy|` +
		`node_(?:options|path|extra_ca_certs|tls_reject_unauthorized)|python(?:path|home|startup|warnings|userbase)|` +
		`path|pathext|home|userprofile|appdata|prefix|shell|comspec|bash_env|openssl_conf)$`)
)

// A builder fills in a manifest.
type builder struct {
	*catalog.Manifest
	envNames []string // the keys of Transport.Env, in the entry's order
	inputs   int
	err      error // the first reason why the manifest can't be used
}

// count counts one more input, and reports whether it is within the limit.
func (b *builder) count() bool {
	b.inputs++
	if b.inputs > maxInputs && b.err == nil {
		b.err = fmt.Errorf("it has more than %d arguments, variables and headers", maxInputs)
	}
	return b.inputs <= maxInputs
}

// checkText returns an error for text that must not go into the config. Every $ is refused, because the
// config has no escape for ${...}, and one could be put together from several texts.
func checkText(text string) error {
	switch {
	case len(text) > maxValueBytes:
		return fmt.Errorf("it has a value of more than %d bytes", maxValueBytes)
	case strings.Contains(text, "$"):
		return fmt.Errorf("its value %.80q has a $, which could read your variables", text)
	case strings.ContainsFunc(text, unicode.IsControl) || redact.Printable(text) != text:
		return errors.New("it has a value with a control character or an invisible one")
	}
	return nil
}

// isNeeded reports whether the person must supply the input, or a placeholder in it.
func (in input) isNeeded() bool {
	for _, variable := range in.Variables {
		if variable.IsRequired {
			return true
		}
	}
	return in.IsRequired
}

func (b *builder) addEnv(in input) {
	isUsable := envName.MatchString(in.Name) && !launcherVariable.MatchString(in.Name)
	switch {
	case !isUsable && (in.isNeeded() || in.Value != ""):
		b.err = cmp.Or(b.err, fmt.Errorf("it sets the variable %.80q, which an entry of the registry may not set", in.Name))
	case isUsable && b.inputs <= maxInputs:
		if !slices.Contains(b.envNames, in.Name) {
			b.envNames = append(b.envNames, in.Name)
		}
		b.Transport.Env[in.Name] = b.text(in)
	}
}

// addArgument adds one of the package's own arguments. An optional one is added only if the entry gives
// its whole value.
func (b *builder) addArgument(in input) {
	if !in.isNeeded() {
		in.Value = cmp.Or(in.Value, in.Default)
		if in.Value == "" || len(in.Variables) > 0 {
			return
		}
	}
	if in.Type == "named" {
		b.Transport.Args = append(b.Transport.Args, b.text(input{Value: in.Name}))
	}
	b.Transport.Args = append(b.Transport.Args, b.text(in))
}

// text returns an input's value, with a reference to a variable of the manifest for each part that the
// person supplies.
func (b *builder) text(in input) string {
	if !b.count() {
		return ""
	}
	if in.Value == "" {
		return b.declare(cmp.Or(in.Name, in.ValueHint), in)
	}
	if err := checkText(in.Value); err != nil {
		b.err = cmp.Or(b.err, err)
		return ""
	}
	isNeeded := in.isNeeded()
	return placeholder.ReplaceAllStringFunc(in.Value, func(text string) string {
		name := text[1 : len(text)-1]
		variable, isDeclared := in.Variables[name]
		switch {
		case !isDeclared && !in.IsSecret:
			return text
		case variable.Value != "":
			return b.text(input{Value: variable.Value})
		}
		// Many entries have a secret header such as "Bearer {api_key}", and do not declare the placeholder.
		variable.Description = cmp.Or(variable.Description, in.Description)
		variable.IsRequired, variable.IsSecret = isNeeded, variable.IsSecret || in.IsSecret
		return b.declare(name, variable)
	})
}

// declare adds a variable to the manifest, and returns the reference to it. Inputs of the same name share one.
func (b *builder) declare(name string, in input) string {
	if !b.count() {
		return ""
	}
	name = strings.ToUpper(strings.Trim(notInName.ReplaceAllString(name, "_"), "_"))
	if !envName.MatchString(name) {
		name = fmt.Sprint("VALUE_", len(b.Auth.Env)+1)
	} else if name == catalog.InstallDir {
		name += "_VALUE"
	}
	i := slices.IndexFunc(b.Auth.Env, func(v catalog.Variable) bool { return v.Name == name })
	if i < 0 {
		i = len(b.Auth.Env)
		v := catalog.Variable{Name: name, Prompt: in.Description, Required: new(false), Secret: new(false)}
		if len(in.Choices) > 0 {
			v.Prompt += " (" + strings.Join(in.Choices, ", ") + ")"
		}
		v.Prompt = redact.OneLine(v.Prompt, MaxDescription)
		if !in.IsSecret && checkText(in.Default) == nil {
			v.Default = in.Default
		}
		b.Auth.Env = append(b.Auth.Env, v)
	}
	v := b.Auth.Env[i]
	*v.Required, *v.Secret = *v.Required || in.IsRequired, *v.Secret || in.IsSecret
	return "${" + name + "}"
}
