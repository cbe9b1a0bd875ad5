package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// startsItself reports whether the connection runs talaria serve on this
// config. Hermes and Talaria share the file, so such an entry is normal.
func (c *Config) startsItself(conn Connection) bool {
	if conn.Transport != Stdio || !IsTalaria(conn.Command) {
		return false
	}
	words, flags := splitCommand(conn.Args)
	if _, attaches := flags["--attach"]; attaches || !slices.Equal(words, []string{"serve"}) && !slices.Equal(words, []string{"mcp", "serve"}) {
		return false
	}
	locate := func(path string) string {
		if path = c.environ.expandTilde(path); path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(conn.Dir, path)
	}
	if file := flags["--config"]; file != "" {
		return sameFile(locate(file), c.Path)
	}
	dir := locate(cmp.Or(flags["--home"], conn.Env["TALARIA_HOME"]))
	hermes := locate(conn.Env["HERMES_HOME"])
	profile := cmp.Or(flags["--profile"], flags["-p"])
	if dir == "" && hermes == "" && profile == "" {
		return true
	}
	home, err := FindHome(dir, profile, []string{"HERMES_HOME=" + cmp.Or(hermes, c.Home.Dir)})
	return err == nil && (sameFile(home.Dir, c.Home.Dir) || sameFile(filepath.Join(home.Dir, configName), c.Path))
}

func IsTalaria(command string) bool {
	if strings.TrimSuffix(strings.ToLower(filepath.Base(command)), ".exe") == "talaria" {
		return true
	}
	self, err := os.Executable()
	return err == nil && (command == filepath.Base(self) || sameFile(command, self))
}

// splitCommand separates a talaria command line into subcommand words and flags.
func splitCommand(args []string) (words []string, flags map[string]string) {
	flags = map[string]string{}
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			words = append(words, args[i])
			continue
		}
		name, value, joined := strings.Cut(args[i], "=")
		if !joined && i+1 < len(args) {
			next := args[i+1]
			if inWordList(name, "--home --config --profile -p --toolsets") || !strings.HasPrefix(next, "-") && !inWordList(next, "mcp serve") {
				value = next
				i++
			}
		}
		flags[name] = value
	}
	return words, flags
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return filepath.Clean(a) == filepath.Clean(b)
	}
	return os.SameFile(infoA, infoB)
}
