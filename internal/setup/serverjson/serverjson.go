// Package serverjson reads server.json, the MCP registry's description of a server. [Entry.Manifest] turns
// one into a manifest, which is installed like those of the catalog.
//
// Anyone can publish an entry, so its text is not trusted. It never becomes an option of npx, uvx or
// docker, or a reference to one of the user's variables.
package serverjson

import (
	"regexp"
	"slices"
	"strings"
)

// An Entry is one version of a server, as a registry returns it.
type Entry struct {
	Server Server `json:"server"`
	Meta   struct {
		Official struct {
			Status Status `json:"status"`
		} `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`
}

// A Status is what the registry says about an entry's upkeep.
type Status string

// The statuses. A registry's moderators also use Deleted for malware and spam.
const (
	Active     Status = "active"
	Deprecated Status = "deprecated"
	Deleted    Status = "deleted"
)

// Status returns the entry's status. One that is missing or unknown counts as [Active].
func (e *Entry) Status() Status {
	if status := e.Meta.Official.Status; status == Deprecated || status == Deleted {
		return status
	}
	return Active
}

// A Server is the part of server.json that Talaria uses.
type Server struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Version     string `json:"version"`
	Repository  struct {
		URL string `json:"url"`
	} `json:"repository"`
	Packages []packageEntry `json:"packages"`
	Remotes  []transport    `json:"remotes"`
}

type packageEntry struct {
	RegistryType     Kind      `json:"registryType"`
	RegistryBaseURL  string    `json:"registryBaseUrl"`
	Identifier       string    `json:"identifier"`
	Version          string    `json:"version"`
	Transport        transport `json:"transport"`
	RuntimeArguments []input   `json:"runtimeArguments"`
	PackageArguments []input   `json:"packageArguments"`
	Environment      []input   `json:"environmentVariables"`
}

type transport struct {
	Type      string           `json:"type"`
	URL       string           `json:"url"`
	Headers   []input          `json:"headers"`
	Variables map[string]input `json:"variables"`
}

// An input is an argument, an environment variable, a header, or a {placeholder} in the value of one.
type input struct {
	Type        string           `json:"type"` // of an argument: positional or named
	Name        string           `json:"name"`
	ValueHint   string           `json:"valueHint"`
	Description string           `json:"description"`
	Value       string           `json:"value"`
	Default     string           `json:"default"`
	Choices     []string         `json:"choices"`
	IsRequired  bool             `json:"isRequired"`
	IsSecret    bool             `json:"isSecret"`
	Variables   map[string]input `json:"variables"`
}

// A Kind is a way to run or reach a server.
type Kind string

// The kinds that Talaria can install.
const (
	NPM    Kind = "npm"
	PyPI   Kind = "pypi"
	OCI    Kind = "oci"
	Remote Kind = "remote"
)

// Kinds returns the kinds that Talaria can install, in order of preference.
func Kinds() []Kind { return []Kind{NPM, PyPI, OCI, Remote} }

// Kinds returns those of [Kinds] that the server is published as.
func (s *Server) Kinds() []Kind {
	return slices.DeleteFunc(Kinds(), func(kind Kind) bool {
		if kind == Remote {
			return len(s.Remotes) == 0
		}
		return !slices.ContainsFunc(s.Packages, func(p packageEntry) bool { return p.RegistryType == kind })
	})
}

var serverName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]*/[a-zA-Z0-9._-]+$`)

// IsName reports whether text has the form of a name in the registry, such as io.github.user/weather.
func IsName(text string) bool { return len(text) <= 200 && serverName.MatchString(text) }

// Publisher returns the GitHub account or the domain of the name's namespace. The official registry
// checks that the publisher controls it.
func (s *Server) Publisher() string {
	namespace, _, _ := strings.Cut(s.Name, "/")
	if account, ok := strings.CutPrefix(namespace, "io.github."); ok {
		return "github.com/" + account
	}
	labels := strings.Split(namespace, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}
