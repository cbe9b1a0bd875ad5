package setup

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// However identical servers are merged, no tool is offered that one of them
// hides, none is lost where only names are used, and a second run changes nothing.
func TestImportNeverWidensARestriction(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 11))
	tools := []string{"get_a", "get_b", "set_a", "set_b", "drop"}
	fits := func(globs []string, tool string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool { return config.Pattern{Text: glob}.Match(tool) })
	}
	cfg, err := config.Load(config.Home{Dir: t.TempDir()}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	for round := range 300 {
		words, onlyNames := tools, round%2 == 0
		if !onlyNames {
			words = append([]string{"get_*", "*_a", "?et_b", "[gs]et_*"}, tools...)
		}
		some := func() []string {
			if random.IntN(2) == 0 {
				return nil
			}
			return slices.DeleteFunc(slices.Clone(words), func(string) bool { return random.IntN(2) == 0 })
		}
		var sources []*clientconfig.Server
		off := false
		for _, name := range []string{"a", "b", "c"} {
			s := &clientconfig.Server{Name: name, Command: "run", Include: some(), Exclude: some()}
			if random.IntN(8) == 0 {
				s.Off, off = "it is disabled", true
			}
			sources = append(sources, s)
		}
		e, err := Preview(cfg)
		if err != nil {
			t.Fatal(err)
		}
		importing := func(sources []*clientconfig.Server) string {
			if _, err := e.Import(sources, ImportOptions{}); err != nil {
				t.Fatal(err)
			}
			return e.doc.String()
		}
		importing(sources[:random.IntN(3)])
		text := importing(sources)
		if again := importing(sources); again != text {
			t.Fatalf("a second run changed\n%s\nto\n%s", text, again)
		}
		server, err := e.resolvedServer("a")
		if err != nil || len(e.Servers()) != 1 || (server.Off != nil) != off {
			t.Fatalf("%v, off %v:\n%s", err, off, text)
		}
		r := e.restrictionsOf(server)
		for _, tool := range tools {
			offered := fits(r.include, tool) || r.include == nil && !fits(r.exclude, tool)
			allowed := !slices.ContainsFunc(sources, func(s *clientconfig.Server) bool {
				return fits(s.Exclude, tool) || s.Include != nil && !fits(s.Include, tool)
			})
			if offered && !allowed || onlyNames && offered != allowed {
				t.Fatalf("%s: offered %v, allowed %v:\n%s", tool, offered, allowed, text)
			}
		}
	}
}
