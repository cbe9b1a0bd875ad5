package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// startsItself reports whether conn would run talaria serve on this same config. Such an entry is
// normal, because Hermes shares the file and uses the entry to start Talaria.
func (c *Config) startsItself(conn Connection) bool {
	if conn.Transport != Stdio || !IsTalaria(conn.Command) {
		return false
	}
	words, flags := splitCommand(conn.Args)
	_, attaches := flags["--attach"]
	serves := slices.Equal(words, []string{"serve"}) || slices.Equal(words, []string{"mcp", "serve"})
	if attaches || !serves {
		return false
	}
	resolvePath := func(path string) string {
		path = c.environ.expandTilde(path)
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(conn.Dir, path)
	}
	if file := flags["--config"]; file != "" {
		return sameFile(resolvePath(file), c.Path)
	}
	dir := resolvePath(cmp.Or(flags["--home"], conn.Env["TALARIA_HOME"]))
	hermes := resolvePath(conn.Env["HERMES_HOME"])
	profile := cmp.Or(flags["--profile"], flags["-p"])
	if dir == "" && hermes == "" && profile == "" {
		return true
	}
	home, err := FindHome(dir, profile, []string{"HERMES_HOME=" + cmp.Or(hermes, c.Home.Dir)})
	return err == nil && (sameFile(home.Dir, c.Home.Dir) || sameFile(home.ConfigPath(), c.Path))
}

// IsTalaria reports whether command starts this program, or another one named talaria.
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
			// The listed flags always take a value. For other flags, such as --shared, the next word
			// counts as the value unless it is a flag or a subcommand.
			if inWordList(name, "--home --config --profile -p --toolsets --project --server") || !strings.HasPrefix(next, "-") && !inWordList(next, "mcp serve") {
				value = next
				i++
			}
		}
		flags[name] = value
	}
	return words, flags
}

// sameFile reports whether two paths name the same file. If either does not exist, it compares the
// paths.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return filepath.Clean(a) == filepath.Clean(b)
	}
	return os.SameFile(infoA, infoB)
}
