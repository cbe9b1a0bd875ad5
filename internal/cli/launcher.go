package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// tokenVariable holds the token for a running gateway.
const tokenVariable = "TALARIA_TOKEN"

// defaultApprovalWait is the --approval-wait of an entry. Many clients give up on a call after a minute.
const defaultApprovalWait = "45"

// approvalWaitArgs returns the --approval-wait of an entry. It keeps the value in the arguments of the
// entry that it overwrites.
func approvalWaitArgs(earlier []string) []string {
	const flag = "--approval-wait"
	seconds := defaultApprovalWait
	for i, arg := range earlier {
		if value, joined := strings.CutPrefix(arg, flag+"="); joined {
			seconds = value
		} else if arg == flag && i+1 < len(earlier) {
			seconds = earlier[i+1]
		}
	}
	return []string{flag, seconds}
}

// joinedToolsets matches the --toolsets flag with its value in the same word.
var joinedToolsets = regexp.MustCompile(`^(?:--toolsets=|-t=?)(.+)`)

// A launcher holds an entry that connect writes to a client's config, and the
// environment in which a client that was opened from the desktop would start it.
type launcher struct {
	entry clientconfig.Launch
	// trial is the entry as connect tries it. It has this machine's paths and no client's variable,
	// and never --shared, which would leave a background gateway running.
	trial    clientconfig.Launch
	files    []string // the trial's --home, --config and --project arguments
	toolsets []string // the toolsets that the entry offers; nil for all
	maxName  int      // its --max-name, which leaves room for the client's own prefix
	remote   bool     // whether it leads to a running gateway

	environ []string                     // the variables that a desktop program has
	dir     string                       // the client's working folder
	missing map[string]string            // why the entry does not offer a server, by the server's name
	renamed map[string]map[string]string // the offered names of each server's tools, by their own names
}

// launcherFor returns a launcher for an entry at place that runs talaria serve with args. A portable
// entry names nothing of this machine, so that it can be in a file that git tracks.
func (c *cli) launcherFor(cfg *config.Config, m clientconfig.Machine, place clientconfig.Place, portable bool, args ...string) (*launcher, error) {
	binary, err := executablePath()
	if err != nil {
		return nil, err
	}
	l := &launcher{
		files: []string{"--home", cfg.Home.Dir}, dir: cmp.Or(place.Project, m.Dir),
		missing: map[string]string{}, renamed: map[string]map[string]string{},
	}
	if c.configFile != "" {
		l.files = append(l.files, "--config", cfg.Path)
	}
	l.entry = clientconfig.Launch{Command: "talaria", Args: append([]string{"serve"}, args...), Env: map[string]string{}}
	l.trial = clientconfig.Launch{Command: binary, Env: map[string]string{}}
	l.trial.Args = slices.Concat(slices.DeleteFunc(slices.Clone(l.entry.Args), func(arg string) bool { return arg == "--shared" }), l.files)
	l.remote = slices.Contains(args, "--attach")
	// A desktop launcher lacks this shell's variables, and the administrator's layer would be lost.
	if !l.remote && strings.TrimSpace(c.getenv(config.ManagedDirVariable)) != "" {
		l.trial.Env[config.ManagedDirVariable] = cfg.Home.ManagedDir
	}
	if !portable {
		l.entry.Command, l.entry.Args, l.entry.Env = binary, append(l.entry.Args, l.files...), maps.Clone(l.trial.Env)
	}
	if project := place.ProjectArgument(portable); project != "" && !l.remote {
		l.entry.Args = append(l.entry.Args, "--project", project)
	}
	if !place.TellsProject() {
		l.dir = m.Home
	}
	l.environ = proc.SafeEnv(c.environ, nil)
	return l, nil
}

// newLauncher builds the one entry that offers all servers. The arguments of the entry that it
// overwrites are in earlier, and it keeps their choices unless the flags make others.
func (c *cli) newLauncher(cfg *config.Config, m clientconfig.Machine, place clientconfig.Place, portable bool, flags connectFlags, earlier []string) (*launcher, error) {
	// Clients add a prefix to tool names, and Claude Code's is the longest.
	maxName := registry.DefaultMaxName - len("mcp__"+flags.name+"__")
	if flags.name == "" || maxName < registry.MinMaxName {
		return nil, usageErrorf("--name must be short enough to leave room for tools' names, and not empty")
	}
	flags.keep(earlier)
	args := []string{"--max-name", strconv.Itoa(maxName)}
	if flags.shared {
		args = slices.Insert(args, 0, "--shared")
	}
	if flags.toolsets != nil {
		args = append(args, "--toolsets", strings.Join(flags.toolsets, ","))
	}
	if flags.toolSearch {
		args = append(args, "--tool-search")
	}
	if flags.scripts {
		args = append(args, "--scripts")
	}
	if flags.toolSearch || flags.scripts {
		// Without it, a client that runs only read-only tools could call none.
		args = append(args, "--read-only-call")
	}
	args = append(args, approvalWaitArgs(earlier)...)
	if gateway := cmp.Or(flags.attach, flags.url); gateway != "" {
		if flags.toolsets != nil {
			return nil, errors.New("the present entry has --toolsets, which can't go with --attach or --url; remove that first, or choose another --name")
		}
		args = []string{"--attach", gateway}
	}
	l, err := c.launcherFor(cfg, m, place, portable, args...)
	if err != nil {
		return nil, err
	}
	l.maxName, l.toolsets = maxName, flags.toolsets
	if err := l.noteUnselected(cfg); err != nil {
		return nil, err
	}
	if !l.remote {
		l.trial.Env["PATH"] = cleanPATH(c.getenv("PATH"))
		// Goose does not let an entry set PATH.
		if !portable && place.Client != clientconfig.Goose {
			l.entry.Env["PATH"] = l.trial.Env["PATH"]
		}
	}
	if runtime.GOOS != "windows" {
		l.environ = []string{"HOME=" + m.Home, "USER=" + c.getenv("USER"), "PATH=/usr/bin:/bin"}
	}
	if flags.url != "" {
		l.entry = clientconfig.Launch{URL: flags.url}
		if token := cfg.Getenv(tokenVariable); token != "" {
			l.entry.TokenVariable, l.trial.Env[tokenVariable] = tokenVariable, token
		}
		if err := place.Client.CheckURL(l.entry); err != nil {
			return nil, usageErrorf("%w; use --attach in place of --url", err)
		}
	}
	// Approvals can be turned on at any time, so there is always room for one.
	for _, server := range cfg.Servers {
		if server.Off == nil && l.missing[server.Name] == "" {
			l.entry.Timeout = max(l.entry.Timeout, server.Timeout+approval.Lifetime)
		}
	}
	return l, nil
}

// keep takes the choices that the command line did not make from the arguments of an earlier entry.
func (f *connectFlags) keep(earlier []string) {
	if !f.given("shared") {
		f.shared = slices.Contains(earlier, "--shared")
	}
	if !f.given("tool-search") {
		f.toolSearch = slices.Contains(earlier, "--tool-search")
	}
	if !f.given("scripts") {
		f.scripts = slices.Contains(earlier, "--scripts")
	}
	if f.given("toolsets") {
		return
	}
	for i, arg := range earlier {
		if (arg == "--toolsets" || arg == "-t") && i+1 < len(earlier) {
			f.toolsets = append(f.toolsets, strings.Split(earlier[i+1], ",")...)
		} else if m := joinedToolsets.FindStringSubmatch(arg); m != nil {
			f.toolsets = append(f.toolsets, strings.Split(m[1], ",")...)
		}
	}
}

// noteUnselected records in l.missing the servers that the entry's --toolsets leave out.
func (l *launcher) noteUnselected(cfg *config.Config) error {
	if l.toolsets == nil {
		return nil
	}
	selects, err := app.SelectToolsets(cfg, l.toolsets)
	if err != nil {
		return fmt.Errorf("the entry's --toolsets: %w", err)
	}
	for _, server := range cfg.Servers {
		if selects != nil && !selects(server) {
			l.missing[server.Name] = "the --toolsets of Talaria's entry leave it out"
		}
	}
	return nil
}

// executablePath returns the absolute path of this program. It prefers the path by which the
// program was started, because a package manager's link stays valid after an upgrade and its
// target does not.
func executablePath() (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	if typed, err := exec.LookPath(os.Args[0]); err == nil {
		a, errA := os.Stat(typed)
		b, errB := os.Stat(binary)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			binary = typed
		}
	}
	if strings.Contains(binary, string(filepath.Separator)+"go-build") {
		return "", errors.New("this binary is go run's, which does not last; first run: go install ./cmd/talaria")
	}
	return filepath.Abs(binary)
}

// cleanPATH returns a PATH without its relative, missing and repeated folders.
func cleanPATH(path string) string {
	var dirs []string
	for _, dir := range filepath.SplitList(path) {
		if _, err := os.Stat(dir); err == nil && filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}

// saveShellVariables offers to copy to .env the variables that the entry needs and that only
// this shell has. It returns the config as it is afterwards.
func (c *cli) saveShellVariables(ctx context.Context, cfg *config.Config, l *launcher, flags connectFlags) (*config.Config, error) {
	e, err := setup.Preview(cfg)
	if err != nil {
		return nil, err
	}
	var names []string
	if flags.attach != "" && !cfg.InDotenv(tokenVariable) && cfg.Getenv(tokenVariable) != "" {
		names = append(names, tokenVariable)
	}
	needs := map[string][]string{} // the variables by server
	for _, server := range cfg.Servers {
		for _, v := range e.InProject(server.Project).Variables(cfg, server.Name) {
			given := v.Name == "PWD" || slices.ContainsFunc(l.environ, func(pair string) bool { return strings.HasPrefix(pair, v.Name+"=") })
			if !l.remote && server.Off == nil && v.From == setup.FromEnvironment && !given {
				names = append(names, v.Name)
				needs[server.Name] = append(needs[server.Name], v.Name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 0 {
		return cfg, nil
	}
	list := strings.Join(names, ", ")
	agreed := flags.yes
	if !agreed && c.interactive() {
		agreed, err = c.confirm(ctx, "A desktop launcher won't have this shell's "+list+". Copy to "+cfg.DotenvPath()+"?", true)
		if err != nil {
			return nil, errUnchanged
		}
	}
	if !agreed {
		c.eprintf("warning: a desktop launcher won't have this shell's %s; --yes copies that to %s", list, cfg.DotenvPath())
		for server, variables := range needs {
			l.missing[server] = "Talaria's server needs " + strings.Join(variables, ", ") + " from this shell"
		}
		return cfg, nil
	}
	err = setup.Edit(ctx, cfg, func(e *setup.Editor) (err error) {
		for _, name := range names {
			err = errors.Join(err, e.SetEnv(name, cfg.Getenv(name)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.eprintf("Copied %s to %s, whose values beat the shell's from now on.", list, cfg.DotenvPath())
	return c.loadConfig()
}
