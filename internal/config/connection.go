package config

import (
	"net/textproto"
	"net/url"
	"regexp"
	"strings"
)

// readConnection reads how a server is reached, and warns about keys that belong to the other
// transport. A url takes precedence over a command. line is the line of the server's name.
func (s *sectionReader) readConnection(c *Connection, line int, keys map[string]field) {
	s.readProtocol(c, keys["protocol"])
	const want = "stdio, http or sse"
	transport, _ := s.word(keys["transport"], Warning, want)
	blank := func(f field) bool { return f.kind == null || f.kind == scalar && strings.TrimSpace(f.text) == "" }
	var unused string // the keys that this transport ignores
	switch {
	case !blank(keys["url"]):
		s.readRemote(c, keys)
		if transport == "sse" {
			c.Transport = SSE
		}
		unused = "command args env cwd"
	case !blank(keys["command"]):
		s.readProcess(c, keys)
		unused = "headers identity_header client_cert client_key"
	default:
		if s.firstError() == nil {
			s.report(Error, line, "the entry has neither command nor url", "add one of them")
		}
		return
	}

	reason := "url is set"
	if c.Transport == Stdio {
		reason = "there is no url"
	}
	for key := range strings.FieldsSeq(unused) {
		if f := keys[key]; f.kind == scalar && !blank(f) || len(f.children) > 0 {
			s.report(Warning, f.line, key+" is not used, because "+reason, "remove it")
			for _, child := range f.children {
				s.reportMisplacedKey(child, key)
			}
		}
	}
	switch {
	case transport == "":
	case !inWordList(normalizeWord(transport), "stdio sse http streamablehttp"):
		s.reportInvalid(Warning, keys["transport"], want)
	case (transport == "stdio") != (c.Transport == Stdio):
		s.report(Warning, keys["transport"].line, "transport is not used, because "+reason, "remove it")
	}
}

func (s *sectionReader) readProtocol(c *Connection, f field) {
	const want = "auto, legacy or stateless, or a revision of MCP such as 2025-06-18"
	switch word, _ := s.word(f, Warning, want); word {
	case "", "auto":
	case "legacy", "handshake":
		c.Protocol = ProtocolLegacy
	case "stateless", "modern", "2026-07-28":
		c.Protocol = ProtocolStateless
	case "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05":
		c.Protocol = Protocol(word)
	default:
		s.reportInvalid(Warning, f, want)
	}
}

// commandLine matches a command that seems to have its arguments in the same string.
var commandLine = regexp.MustCompile(`^[\w.-]+ +\S`)

// readProcess reads the settings of a stdio server.
func (s *sectionReader) readProcess(c *Connection, keys map[string]field) {
	command := keys["command"]
	c.Command = s.filePath(command)
	if c.Command == "" && s.firstError() == nil {
		s.report(Error, command.line, "command is empty", "name the program to start")
	}
	if commandLine.MatchString(c.Command) {
		s.report(Warning, command.line, "command has spaces, and is taken as one program's name", "move the arguments to args")
	}
	c.Dir = s.filePath(keys["cwd"])
	c.Args = s.readArgs(keys["args"])
	s.secrets.addArgs(c.Args)

	for _, f := range s.entries(keys["env"], Error) {
		if f.key == "" || strings.ContainsAny(f.key, "=\x00") {
			s.report(Error, f.line, "env has a name that no variable can have", "write NAME: value")
		} else if !s.reportMisplacedKey(f, "env") {
			if c.Env == nil {
				c.Env = map[string]string{}
			}
			f.takesCallerSecrets, f.takesLocalSecrets = true, true
			c.Env[f.key] = s.verbatim(f)
			s.secrets.addNamed(f.key, c.Env[f.key])
		}
	}
}

// reportMisplacedKey reports an error, and returns true, if f is a server's restriction that was
// indented into env or headers, where any name is otherwise allowed. Quoting the key of a scalar
// says that the name is intended.
func (s *sectionReader) reportMisplacedKey(f field, parent string) bool {
	if f.quotedKey && f.kind == scalar || !inWordList(f.key, toolsKeys+" "+restrictionKeys) && (f.key != strings.ToLower(f.key) || !isCallPolicy(f)) {
		return false
	}
	s.report(Error, f.line, f.key+" is mis-indented under "+parent, placementHint(f.key)+" (if it is meant to be here, put the name in quotes)")
	return true
}

// verbatim reads a value that is passed on without trimming, and warns if white space surrounds it.
func (s *sectionReader) verbatim(f field) string {
	text, _ := s.text(f, Error, "text")
	if text != strings.TrimSpace(text) {
		s.report(Warning, f.line, f.path+" starts or ends with white space", "remove it unless it is meant")
	}
	return text
}

// readArgs reads a command's arguments, from a list or from a single string.
func (s *sectionReader) readArgs(f field) []string {
	items := f.items()
	if f.kind == scalar {
		var ok bool
		items, ok = splitArgs(f)
		if !ok {
			s.report(Error, f.line, "args has an unclosed quote or bracket", `write it as a list: ["one", "two"]`)
		}
	}
	var args []string
	for _, item := range items {
		// YAML reads ~ and null as no value, but as arguments they are kept as typed.
		if item.kind != scalar && (item.kind != null || item.text == "") {
			s.reportInvalid(Error, item, "text")
			continue
		}
		item.takesLocalSecrets = true
		arg, _ := s.expand(item, Warning)
		args = append(args, arg)
	}
	return args
}

var (
	shellWord   = regexp.MustCompile(`(?:\$\{[^}]*\}|"[^"]*"|'[^']*'|[^\s"'])+`)
	shellQuoted = regexp.MustCompile(`\$\{(?:cmd|file):[^}]*\}|"[^"]*"|'[^']*'`)
)

// splitArgs splits args that were given as one string, which holds either a list in brackets or
// words with shell quotes. Backslashes are kept, because Windows paths contain them. ok is false if
// a quote or bracket is not closed.
func splitArgs(f field) (items []field, ok bool) {
	if strings.HasPrefix(strings.TrimSpace(f.text), "[") {
		root, err := parseYAML("", "args: "+f.text)
		if err != nil {
			return nil, false
		}
		for _, item := range root.children[0].children {
			item.path, item.line = f.path, f.line
			items = append(items, item)
		}
		return items, true
	}
	for _, word := range shellWord.FindAllString(f.text, -1) {
		item := f
		item.text = shellQuoted.ReplaceAllStringFunc(word, func(quoted string) string {
			if quoted[0] == '$' {
				return quoted // The quotes inside a reference belong to its command.
			}
			return quoted[1 : len(quoted)-1]
		})
		items = append(items, item)
	}
	return items, strings.TrimSpace(shellWord.ReplaceAllString(f.text, "")) == ""
}

// readRemote reads the settings of an HTTP server.
func (s *sectionReader) readRemote(c *Connection, keys map[string]field) {
	c.Transport = HTTPStream
	c.URL = s.httpURL(keys["url"])
	c.Headers = s.readHeaders(keys["headers"])
	s.readIdentity(c, keys["identity_header"])
	if len(c.Headers) == 0 {
		c.Headers = nil
	}
	s.readTLS(&c.TLS, keys)
}

// httpURL reads a URL and records the secrets in it. It reports an error unless the URL is http or
// https, and returns the text either way.
func (s *sectionReader) httpURL(f field) string {
	const want = "an http:// or https:// address with a host"
	text, ok := s.text(f, Error, want)
	address := strings.TrimSpace(text)
	s.secrets.addURL(address)
	if u, err := url.Parse(address); ok && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		s.reportInvalid(Error, f, want)
	}
	return address
}

// readHeaders returns the valid headers of a block, by canonical name. The map is never nil.
func (s *sectionReader) readHeaders(block field) map[string]string {
	headers := map[string]string{}
	for _, f := range s.entries(block, Error) {
		if s.reportMisplacedKey(f, "headers") {
			continue
		}
		f.takesCallerSecrets, f.takesLocalSecrets = s.server != "", s.server != ""
		text, _ := s.text(f, Error, "text")
		name, value := textproto.CanonicalMIMEHeaderKey(f.key), strings.Trim(text, " \t")
		s.secrets.addHeader(name, value)
		switch _, duplicate := headers[name]; {
		case !headerName.MatchString(name):
			s.report(Error, f.line, "headers has a name that HTTP does not allow", "write Name: value, with a space after the colon")
		case invalidHeaderChar.MatchString(value):
			s.report(Error, f.line, f.path+" contains a line break or control character", "put the value on one line")
		case duplicate:
			s.report(Error, f.line, f.path+" is set twice, as header names ignore case", "keep one")
		default:
			headers[name] = value
			if unusualSpace.MatchString(value) {
				s.report(Warning, f.line, f.path+" contains a no-break or invisible space", retypeSpacesHint)
			}
		}
	}
	return headers
}

var (
	headerName        = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	invalidHeaderChar = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)
)

// readTLS reads ssl_verify, client_cert and client_key. client_cert may be a path, or a list of
// certificate, key and optional passphrase.
func (s *sectionReader) readTLS(t *TLS, keys map[string]field) {
	if text, ok := s.text(keys["ssl_verify"], Error, "true, false or the path of a CA bundle"); ok {
		if verify, isBool := ParseBool(text); isBool {
			t.SkipVerify = !verify
		} else {
			t.CAFile = s.cfg.environ.expandTilde(strings.TrimSpace(text))
		}
	}

	cert, key := keys["client_cert"], keys["client_key"]
	if cert.kind != list {
		t.CertFile, t.KeyFile = s.filePath(cert), s.filePath(key)
		if t.CertFile == "" && t.KeyFile != "" {
			s.report(Error, key.line, "client_key is set without client_cert", "add client_cert")
		}
		return
	}
	parts := cert.items()
	if len(parts) == 2 || len(parts) == 3 {
		t.CertFile, t.KeyFile = s.filePath(parts[0]), s.filePath(parts[1])
	}
	if len(parts) == 3 {
		t.Passphrase, _ = s.text(parts[2], Error, "text")
		s.secrets.addCredential(t.Passphrase)
	}
	if t.CertFile == "" || t.KeyFile == "" {
		s.reportInvalid(Error, cert, "a path, [cert, key] or [cert, key, passphrase]")
	} else if key.kind != null {
		s.report(Error, key.line, "client_key is set, but the client_cert list names a key too", "keep one")
	}
}
