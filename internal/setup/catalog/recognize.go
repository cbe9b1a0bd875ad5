package catalog

import (
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// Recognize returns the built-in manifest of the server that a command line starts or that a URL
// names, or nil. A package is recognized in any version, and a hosted server by its host.
func Recognize(command string, args []string, address string) *Manifest {
	name, host := packageOf(append([]string{command}, args...)), hostOf(address)
	paths, _ := fs.Glob(builtIn, builtInPattern) // Only a malformed pattern fails.
	for _, path := range paths {
		m, err := read(builtIn, path)
		if err != nil {
			continue // Load reports it.
		}
		t := m.Transport
		if name != "" && name == packageOf(append([]string{t.Command}, t.Args...)) || host != "" && host == hostOf(t.URL) {
			return m
		}
	}
	return nil
}

// hostOf returns the host of an https URL, or "".
func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), ":443")
}

// packageSpec matches an npm package with an optional version, range or tag. It does not match an
// alias or a repository, which may hold any code.
var packageSpec = regexp.MustCompile(`^((?:@[\w.-]+/)?[\w.-]+)(?:@[\w^~*][\w.+*-]*)?$`)

// packageOf returns the name of the npm package that a command line runs, or "".
func packageOf(words []string) string {
	if len(words) < 2 {
		return ""
	}
	args := words[1:]
	// The flags that are usual before a package take no value, and --package takes the package.
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--package=")
	})
	switch packages.ProgramName(words[0]) {
	case "cmd", "sh", "bash", "zsh":
		i := slices.IndexFunc(args, func(arg string) bool { return strings.EqualFold(arg, "/c") || arg == "-c" || arg == "-lc" })
		line := strings.Join(args[i+1:], " ")
		if i < 0 || strings.ContainsAny(line, "&|;\n") {
			return ""
		}
		if len(args[i+1:]) == 1 {
			return packageOf(strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(line)))
		}
		return packageOf(args[i+1:])
	case "npx", "bunx", "pnpx":
	case "npm", "pnpm", "yarn", "bun":
		if len(operands) == 0 || !slices.Contains([]string{"dlx", "exec", "x"}, operands[0]) {
			return ""
		}
		operands = operands[1:]
	default:
		return ""
	}
	if len(operands) == 0 {
		return ""
	}
	if m := packageSpec.FindStringSubmatch(strings.TrimPrefix(operands[0], "--package=")); m != nil {
		return m[1]
	}
	return ""
}
