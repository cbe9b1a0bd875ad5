package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/safefile"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A checkReport is the result of talaria check, and its JSON.
type checkReport struct {
	OK         bool             `json:"ok"`
	Home       string           `json:"home"`
	HomeSource string           `json:"home_source"`
	Profile    string           `json:"profile,omitempty"`
	Config     string           `json:"config"`
	Project    string           `json:"project,omitempty"` // the project whose servers are listed
	SafeMode   bool             `json:"safe_mode"`
	Servers    []serverReport   `json:"servers"`
	Problems   []config.Problem `json:"problems"`
}

func (c *cli) checkCommand() *cobra.Command {
	return c.withJSONFlag(&cobra.Command{
		Use:   "check",
		Short: "Look for mistakes in the config",
		Args:  exactArgs(),
		RunE:  runE(func(ctx context.Context, _ []string) error { return c.check(ctx) }),
	})
}

// check reports the config's problems, and fails if one is an error. A file that can't be
// parsed is reported as a problem too.
func (c *cli) check(ctx context.Context) error {
	home, err := c.findHome()
	if err != nil {
		return err
	}
	report := checkReport{Home: home.Dir, HomeSource: home.Source, Profile: home.Profile, Servers: []serverReport{}, Problems: []config.Problem{}}
	cfg, projects, err := c.loadWithProjects(cmp.Or(c.project, "."))
	if problem, ok := errors.AsType[config.Problem](err); ok {
		report.Config, report.Problems = problem.File, append(report.Problems, problem)
	} else if err != nil {
		return err
	} else {
		c.collectProblems(ctx, cfg, &report)
		report.addProjectProblems(cfg, projects, c.projectSandboxProblems(ctx, projects))
	}
	for i, p := range report.Problems {
		report.Problems[i].Message, report.Problems[i].Hint = c.redactor.String(p.Message), c.redactor.String(p.Hint)
	}
	report.OK = report.countProblems(config.Error) == 0
	if c.json {
		if err := c.printJSON(report); err != nil {
			return err
		}
	} else {
		c.printCheck(report)
	}
	if cfg != nil {
		c.printHintIfNoServers(cfg)
	}
	if !report.OK {
		return errReported
	}
	return nil
}

// collectProblems fills in the report for a config that could be loaded. It also checks the chat
// platforms' settings, the disk and the database.
func (c *cli) collectProblems(ctx context.Context, cfg *config.Config, report *checkReport) {
	report.Config, report.Project, report.SafeMode = cfg.Path, cfg.Project, cfg.SafeMode
	if !cfg.Found && len(cfg.Servers) == 0 { // The administrator's file may be the only one.
		report.Problems = append(report.Problems, config.Problem{Severity: config.Error, File: cfg.Path, Message: "the file does not exist"})
	}
	report.Problems = append(report.Problems, cfg.Problems...)
	report.Problems = append(report.Problems, c.emptyIncludeNotes(ctx, cfg)...)
	report.Problems = append(report.Problems, filterWarnings(cfg)...)
	report.Problems = append(report.Problems, app.MessagingProblems(ctx, cfg)...)
	// A problem with the database is attributed to the SQLite file, or to the config that names
	// PostgreSQL.
	path := setup.DatabasePath(cfg.Home)
	if cfg.Database.Shared() {
		path = cfg.Path
	}
	if cfg.Database.URL != "" && cfg.Database.Key == "" {
		report.Problems = append(report.Problems, config.Problem{Severity: config.Warning, File: path, Message: "serve --http and OAuth will not work: " + store.ErrNoKey.Error()})
	}
	if err := app.CheckCertificate(cfg); err != nil {
		report.Problems = append(report.Problems, config.Problem{Severity: config.Warning, File: cfg.Path, Message: "serve --http will not start: " + err.Error()})
	}
	if err := safefile.CheckSpace(cfg.Home.Dir); err != nil {
		report.Problems = append(report.Problems, config.Problem{
			Severity: config.Error, File: cfg.Home.Dir, Message: "nothing can be saved here: " + err.Error(), Hint: "free some space on its disk",
		})
	}
	// Checking an SQLite database that does not exist yet would create it.
	if cfg.Database.URL != "" || !cfg.Database.Shared() && fileExists(path) {
		s := app.OpenStore(cfg)
		defer s.Close()
		if err := s.CheckWritable(ctx); err != nil {
			report.Problems = append(report.Problems, config.Problem{Severity: config.Error, File: path, Message: err.Error()})
		}
	}
	for _, server := range cfg.Servers {
		described, problems := c.describeWithSandbox(ctx, cfg, server)
		report.Servers, report.Problems = append(report.Servers, described), append(report.Problems, problems...)
	}
}

// projectSandboxProblems returns what this system shows about the sandboxes of the projects' servers.
func (c *cli) projectSandboxProblems(ctx context.Context, projects []*config.Config) (found []config.Problem) {
	for _, project := range projects {
		for _, server := range project.Servers {
			_, problems := c.describeWithSandbox(ctx, project, server)
			found = append(found, problems...)
		}
	}
	return found
}

// addProjectProblems adds those that were found, the problems of each project, and the restrictions that
// do not bind a Hermes that uses the config. A problem that several projects share is added once.
func (r *checkReport) addProjectProblems(cfg *config.Config, projects []*config.Config, found []config.Problem) {
	for i, project := range cfg.Projects {
		if !fileExists(project.Folder) {
			file, line := cfg.Locate(project.Line)
			found = append(found, config.Problem{
				Severity: config.Warning, File: file, Line: line, Project: project.Folder,
				Message: "the project " + project.Folder + " does not exist, so its settings apply nowhere", Hint: "correct the folder, or remove the project",
			})
		}
		found = append(found, projects[i].Problems...)
		found = append(found, filterWarnings(projects[i])...)
	}
	if cfg.UsedByHermes() {
		for _, view := range append(projects, cfg) {
			found = append(found, view.HermesNotes()...)
		}
	}
	reported := map[config.Problem]bool{}
	for _, p := range r.Problems {
		reported[p] = true
	}
	for _, p := range found {
		if !reported[p] {
			reported[p] = true
			r.Problems = append(r.Problems, p)
		}
	}
}

func (r checkReport) countProblems(severity config.Severity) int {
	n := 0
	for _, p := range r.Problems {
		if p.Severity == severity {
			n++
		}
	}
	return n
}

func (c *cli) printCheck(r checkReport) {
	c.printf("Home:   %s (%s)\nConfig: %s", r.Home, r.HomeSource, r.Config)
	if r.Project != "" {
		c.printf("Project: %s", r.Project)
	}
	if r.SafeMode {
		c.printf("note: HERMES_SAFE_MODE is set, so every server is off")
	}
	for _, s := range r.Servers {
		if s.Sandbox != nil {
			c.printf("Server %q is %s.", s.Name, s.Sandbox)
		}
	}
	for _, p := range r.Problems {
		c.printf("%s: %s", p.Severity, p)
	}
	on := len(slices.DeleteFunc(slices.Clone(r.Servers), func(s serverReport) bool { return s.Status != "enabled" }))
	c.printf("%s, %d of them on; %s, %s.", pluralize(len(r.Servers), "server"), on, pluralize(r.countProblems(config.Error), "error"), pluralize(r.countProblems(config.Warning), "warning"))
}

// filterWarnings returns a warning for each entry of include, exclude, approve and overrides that does not
// name a tool or an argument as its server last listed them. It starts no server, so it has only a note for
// the overrides of one that has never listed.
func filterWarnings(cfg *config.Config) []config.Problem {
	var warnings []config.Problem
	snapshot := registry.Build(app.CachedSources(cfg), nil, registry.DefaultMaxName)
	for _, server := range cfg.Servers {
		if server.Off == nil && len(server.Overrides) > 0 && !snapshot.HasListed(server.ID()) {
			file, line := cfg.Locate(server.Overrides[0].Line)
			warnings = append(warnings, config.Problem{
				Severity: config.Note, File: file, Line: line, Server: server.Name,
				Message: fmt.Sprintf("server %q has not listed its tools yet, so the names in its overrides are not checked", server.Name),
				Hint:    "run talaria mcp test " + redact.ShellWord(server.Name),
			})
		}
	}
	for _, n := range snapshot.Notices {
		if n.Level >= slog.LevelWarn && n.Line != 0 {
			file, line := cfg.Locate(n.Line)
			warnings = append(warnings, config.Problem{
				Severity: config.Warning, File: file, Line: line, Server: n.Server, Message: fmt.Sprintf("server %q: %s", n.Server, n.Message),
			})
		}
	}
	return warnings
}

// emptyIncludeNotes returns a note for each "include: []" that says how many tools it hides,
// because some people read it as "no filter". A server is started only if its listing is not
// cached.
func (c *cli) emptyIncludeNotes(ctx context.Context, cfg *config.Config) []config.Problem {
	emptied := *cfg
	emptied.Servers = nil
	for _, server := range cfg.Servers {
		if server.Off == nil && server.Tools.HasInclude && len(server.Tools.Include) == 0 {
			lazy := *server
			lazy.Lazy = true
			emptied.Servers = append(emptied.Servers, &lazy)
		}
	}
	if emptied.Servers == nil {
		return nil
	}
	a := c.openApp(&emptied, app.Options{})
	defer a.Close()
	ctx, cancel := context.WithTimeout(ctx, cfg.Limits.FirstListWait)
	defer cancel()
	_ = c.awaitServers(ctx, a.Hub, nil) // After a timeout, the note just lacks the number.

	var notes []config.Problem
	for _, server := range emptied.Servers {
		hidden := "all of its tools"
		if listing := a.Hub.Listing(server.Name); listing != nil {
			hidden = fmt.Sprintf("all %d of its tools", len(listing.Items[registry.Tool]))
		}
		file, line := cfg.Locate(server.Tools.EmptyIncludeLine)
		notes = append(notes, config.Problem{
			Severity: config.Note, File: file, Line: line, Server: server.Name,
			Message: fmt.Sprintf("server %q: include: [] hides %s", server.Name, hidden), Hint: "delete that line to restore them",
		})
	}
	return notes
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
