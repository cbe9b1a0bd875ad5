package serverjson

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// maxCandidates limits the packages and remotes of an entry that are tried.
const maxCandidates = 20

// Manifest returns the manifest for the first package or remote that Talaria can install. If kind is not
// empty, it takes only one of that kind. name is the server's name in the config, or "" for a default.
func (e *Entry) Manifest(kind Kind, name string) (*catalog.Manifest, error) {
	s := &e.Server
	if e.Status() == Deleted {
		return nil, fmt.Errorf("the registry has deleted %s, which it also does with malware and spam", s.Name)
	}
	var candidates []func(*builder) error
	for _, k := range s.Kinds() {
		if kind != "" && k != kind {
			continue
		}
		for _, p := range s.Packages {
			if p.RegistryType == k && k != Remote {
				candidates = append(candidates, func(b *builder) error { return b.setPackage(p) })
			}
		}
		if k == Remote {
			for _, remote := range s.Remotes {
				candidates = append(candidates, func(b *builder) error { return b.setRemote(remote) })
			}
		}
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("%s is not published as %s; talaria mcp search shows what it is published as", s.Name, cmp.Or(kind, "npm, pypi, oci or remote"))
	}
	var reasons []string
	for _, fill := range candidates[:min(len(candidates), maxCandidates)] {
		b := &builder{Manifest: e.emptyManifest(name)}
		err := fill(b)
		err = cmp.Or(err, b.err, b.Check())
		if err == nil {
			return b.Manifest, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, fmt.Errorf("%s can't be installed: %s; if you trust it, set it up with talaria mcp add", s.Name, strings.Join(slices.Compact(reasons), "; "))
}

func (e *Entry) emptyManifest(name string) *catalog.Manifest {
	s := &e.Server
	return &catalog.Manifest{
		Version: 1, Name: cmp.Or(name, s.defaultName()),
		Description: cmp.Or(redact.OneLine(s.Description, MaxDescription), s.Name), Source: redact.OneLine(s.Repository.URL, MaxDescription),
		Registry: &catalog.Origin{
			Name: s.Name, Version: redact.OneLine(s.Version, MaxDescription), Publisher: s.Publisher(), Deprecated: e.Status() == Deprecated,
		},
	}
}

// defaultName returns the part of the name after the slash, or the namespace's last label if that part
// is only a word such as "mcp".
func (s *Server) defaultName() string {
	namespace, name, _ := strings.Cut(s.Name, "/")
	name = strings.Trim(strings.ReplaceAll(name, ".", "-"), "-_")
	if slices.Contains([]string{"", "mcp", "server", "mcp-server"}, name) {
		return strings.Trim(namespace[strings.LastIndex(namespace, ".")+1:], "-")
	}
	return name
}

func (b *builder) setPackage(p packageEntry) (err error) {
	if p.Transport.Type != "stdio" {
		return fmt.Errorf("its %s package does not use stdio", p.RegistryType)
	}
	t := &b.Transport
	t.Type, t.Env = "stdio", map[string]string{}
	for _, variable := range slices.Concat(p.Environment, b.sortRuntimeArguments(p)) {
		b.addEnv(variable)
	}
	switch p.RegistryType {
	case NPM:
		t.Command, t.Args = "npx", []string{"-y"}
		err = b.addPinned(p, packages.NPM, "https://registry.npmjs.org")
	case PyPI:
		t.Command = "uvx"
		err = b.addPinned(p, packages.PyPI, "https://pypi.org")
	default:
		err = b.addImage(p)
	}
	for _, argument := range p.PackageArguments {
		b.addArgument(argument)
	}
	return err
}

// sortRuntimeArguments returns the variables that the publisher sets with docker's -e. No argument for the
// launcher is passed on, because one could run another package or mount the user's files. Those that are
// not the usual ones are noted for the person.
func (b *builder) sortRuntimeArguments(p packageEntry) (variables []input) {
	for _, argument := range p.RuntimeArguments {
		name, value, hasValue := strings.Cut(argument.Value, "=")
		text := strings.TrimSpace(argument.Name + " " + argument.Value)
		switch {
		case p.RegistryType == OCI && (argument.Name == "-e" || argument.Name == "--env") && name != "":
			if hasValue || !slices.ContainsFunc(p.Environment, func(v input) bool { return v.Name == name }) {
				argument.Name, argument.Value = name, value
				variables = append(variables, argument)
			}
		case slices.Contains([]string{"", "-y", "--yes", "run", "-i", "--interactive", "--rm"}, text):
		case b.count():
			b.Registry.Omitted = append(b.Registry.Omitted, redact.OneLine(text, MaxDescription))
		}
	}
	return variables
}

// addPinned adds the argument that names a package of npm or PyPI, and suggests a sandbox.
func (b *builder) addPinned(p packageEntry, ecosystem packages.Ecosystem, publicURL string) error {
	switch base := strings.TrimSuffix(strings.TrimRight(p.RegistryBaseURL, "/"), "/simple"); {
	case base != "" && base != publicURL:
		return fmt.Errorf("its %s package is in another registry, %.80q", ecosystem, base)
	case !ecosystem.IsName(p.Identifier):
		return fmt.Errorf("%.80q is not the name of a package of %s", p.Identifier, ecosystem)
	case !ecosystem.IsVersion(p.Version):
		return fmt.Errorf("%.80q is not an exact version of %s", p.Version, p.Identifier)
	}
	b.Transport.Args = append(b.Transport.Args, p.Identifier+"@"+p.Version)
	b.Transport.Version = p.Version
	// An entry does not say which hosts its server needs.
	b.Sandbox = &config.RawSandbox{Network: []string{"all"}}
	return nil
}

// imageReference matches a container image. Its groups are the tag and the digest.
var imageReference = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*(?::\d+/[a-z0-9][\w.-]*)?(?:/[a-z0-9][\w.-]*)*(?::(\w[\w.-]{0,127}))?(@sha256:[0-9a-f]{64})?$`)

// addImage sets the command line of docker, up to the image.
func (b *builder) addImage(p packageEntry) error {
	image := p.Identifier
	// Older entries give the host and the tag apart from the image's name.
	if host := strings.Trim(strings.TrimPrefix(p.RegistryBaseURL, "https://"), "/"); host != "" && !strings.HasPrefix(image, host+"/") {
		image = host + "/" + image
	}
	if m := imageReference.FindStringSubmatch(image); m != nil && m[1]+m[2] == "" && p.Version != "" {
		image += ":" + p.Version
	}
	m := imageReference.FindStringSubmatch(image)
	if m == nil || len(image) > maxValueBytes {
		return fmt.Errorf("%.80q is not the name of a container image", image)
	} else if m[2] == "" && (m[1] == "" || m[1] == "latest") {
		return fmt.Errorf("its image %.80q is not pinned to a version", image)
	}
	t := &b.Transport
	t.Command, t.Args, t.Version = "docker", []string{"run", "-i", "--rm"}, m[1]
	for _, name := range b.envNames {
		t.Args = append(t.Args, "-e", name)
	}
	t.Args = append(t.Args, image)
	return nil
}

func (b *builder) setRemote(remote transport) error {
	if remote.Type != "streamable-http" && remote.Type != "sse" {
		return fmt.Errorf("its remote has the unknown transport %.40q", remote.Type)
	} else if !strings.HasPrefix(remote.URL, "https://") {
		return errors.New("its remote's address does not begin with https://")
	}
	t := &b.Transport
	t.Type, t.SSE, t.Headers = "http", remote.Type == "sse", map[string]string{}
	t.URL = b.text(input{Value: remote.URL, Variables: remote.Variables, IsRequired: true})
	for _, header := range remote.Headers {
		if !headerName.MatchString(header.Name) {
			return fmt.Errorf("%.80q is not the name of a header", header.Name)
		}
		t.Headers[header.Name] = b.text(header)
	}
	return nil
}
