package config

import (
	"maps"
	"net/textproto"
	"slices"
	"strings"
)

// This file has helpers for server definitions that are not in the config yet, such as those that
// are imported from another client.

// ReadDotenv reads the variables of a file in .env syntax. It skips lines that can't be parsed.
func ReadDotenv(path string) (map[string]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	values, _ := parseDotenv(path, text, nil)
	return values, nil
}

// InDotenv reports whether .env sets a variable.
func (c *Config) InDotenv(name string) bool {
	_, ok := c.dotenv[envKey(name)]
	return ok
}

// A Reference is one ${VAR} in a value.
type Reference struct {
	Name     string
	Optional bool // it has a default
}

// References lists the variables that a value reads, apart from the built-in ones.
func References(raw string) []Reference {
	var refs []Reference
	for _, ref := range variableRef.FindAllString(raw, -1) {
		name, _, optional := strings.Cut(ref[2:len(ref)-1], ":-")
		name = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "env:"))
		if !inWordList(name, "userHome pathSeparator / workspaceFolder workspaceFolderBasename") {
			refs = append(refs, Reference{name, optional})
		}
	}
	return refs
}

// LiteralSecrets returns what looks like a credential in a connection's values, longest first.
func (c Connection) LiteralSecrets() []string {
	found := secretSet{}
	found.addArgs(c.Args)
	found.addURL(c.URL)
	for name, value := range c.Env {
		found.addNamed(name, value)
		// A password such as "admin" is too common a word to redact, but it is still a credential.
		if strings.HasSuffix(strings.ToUpper(name), "PASSWORD") && value != "" && !variableRef.MatchString(value) {
			found[value] = true
		}
	}
	for name, value := range c.Headers {
		found.addHeader(name, value)
	}
	// Of "Bearer TOKEN" and "TOKEN", keep only the token.
	maps.DeleteFunc(found, func(secret string, _ bool) bool {
		m := authScheme.FindStringSubmatch(secret)
		return m != nil && found[m[2]]
	})
	return found.longestFirst()
}

// SameTarget reports whether server has the same command line and folder, or the same URL, as raw.
// The variables in raw are not filled in yet.
func (c *Config) SameTarget(raw Connection, server *Server) bool {
	existing := server.Connection
	return existing.Command == c.ExpandPath(raw.Command) && existing.Dir == c.ExpandPath(raw.Dir) && existing.URL == strings.TrimSpace(c.Expand(raw.URL)) &&
		slices.EqualFunc(raw.Args, existing.Args, func(typed, arg string) bool { return c.Expand(typed) == arg })
}

// FindEquivalent returns a server that has the same target, env and headers as raw, or nil. If
// there are several, it returns the one named preferred, or else the first.
func (c *Config) FindEquivalent(raw Connection, preferred string) *Server {
	env, headers := map[string]string{}, map[string]string{}
	for name, value := range raw.Env {
		env[name] = c.Expand(value)
	}
	for name, value := range raw.Headers {
		headers[textproto.CanonicalMIMEHeaderKey(name)] = strings.Trim(c.Expand(value), " \t")
	}
	var found *Server
	for _, s := range c.Servers {
		same := c.SameTarget(raw, s) && maps.Equal(s.Connection.Env, env) && maps.Equal(s.Connection.Headers, headers)
		if same && (found == nil || s.Name == preferred) {
			found = s
		}
	}
	return found
}

// SplitWords splits a command line at white space outside quotes, and reports whether all quotes are closed.
func SplitWords(line string) (words []string, ok bool) {
	items, ok := splitArgs(field{text: line})
	for _, item := range items {
		words = append(words, item.text)
	}
	return words, ok
}
