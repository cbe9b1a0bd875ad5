package interop

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// requirements are the scenarios that the suite requires of a revision.
type requirements struct{ Server, Client []string }

func required(t *testing.T, era string) (r requirements) {
	t.Helper()
	data, err := os.ReadFile(npmFile(t, "conformance/requirements/"+era+".yaml"))
	must(t, err)
	must(t, yaml.Unmarshal(data, &r))
	return r
}

type check struct{ ID, Status, Description, ErrorMessage string }

// runSuite runs the official conformance suite, and returns each scenario's checks.
func runSuite(t *testing.T, mode string, args ...string) map[string][]check {
	t.Helper()
	out := t.TempDir()
	cmd := node(stepContext(t), append([]string{npmFile(t, "conformance/dist/index.js"), mode, "--output-dir", out}, args...)...)
	cmd.Stdout = newTranscript(t, "output of the suite")
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Errorf("the suite failed: %v", err)
	}
	resultFile := regexp.MustCompile(`^(.+)-\d{4}-\d\d-\d\dT[^/]+/checks\.json$`)
	results, files := map[string][]check{}, os.DirFS(out)
	must(t, fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if match := resultFile.FindStringSubmatch(path); match != nil {
			data, err := fs.ReadFile(files, path)
			must(t, err)
			results[strings.TrimPrefix(match[1], mode+"-")] = decode[[]check](t, data)
		}
		return err
	}))
	return results
}

// wantPassed also refuses a scenario without checks, which the suite calls a
// pass. It returns the number of checks that passed. Warnings are left to the
// suite, which fails a client for them, and not a server.
func wantPassed(t *testing.T, scenario string, checks []check) (passed int) {
	t.Helper()
	for _, c := range checks {
		switch c.Status {
		case "SUCCESS":
			passed++
		case "FAILURE":
			t.Errorf("%s: %s %s: %s: %s", scenario, c.Status, c.ID, c.Description, c.ErrorMessage)
		case "WARNING", "SKIPPED":
			t.Logf("%s: %s %s: %s", scenario, c.Status, c.ID, c.ErrorMessage)
		}
	}
	if passed == 0 {
		t.Errorf("%s: no check passed", scenario)
	}
	return passed
}

// The suite gives some answers under a second, so it gets the machine to itself.
func TestConformanceAsServer(t *testing.T) {
	for _, revision := range []struct {
		era      string
		required int
		optional []string // those that the server behind Talaria has the tools for
	}{
		{handshakeEra, 30, []string{"server-session-lifecycle", "json-schema-2020-12"}},
		{statelessEra, 37, []string{"http-header-validation", "http-custom-header-server-validation", "json-schema-2020-12"}},
	} {
		for _, upstream := range []string{"stdio", "http"} {
			t.Run(revision.era+"/"+upstream, func(t *testing.T) {
				scenarios := required(t, revision.era).Server
				wantEqual(t, "the number of required scenarios", len(scenarios), revision.required)
				url := openGateway(t, newHome(t, goServer(t, upstream, revision.era)))
				results := runSuite(t, "server", "--url", url, "--requirements", revision.era)
				checks := 0
				for _, scenario := range scenarios {
					checks += wantPassed(t, scenario, results[scenario])
				}
				t.Logf("%d checks passed in %d required scenarios", checks, len(scenarios))
				for _, scenario := range revision.optional {
					wantPassed(t, scenario, results[scenario])
				}
			})
		}
	}
}

// The suite runs this test binary as its client: see runScenario.
func TestConformanceAsClient(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	optional := map[string][]string{handshakeEra: {"auth/client-credentials-basic"}}
	for era, count := range map[string]int{handshakeEra: 18, statelessEra: 32} {
		scenarios := required(t, era).Client
		wantEqual(t, "the number of required scenarios of "+era, len(scenarios), count)
		for _, scenario := range append(scenarios, optional[era]...) {
			t.Run(era+"/"+scenario, func(t *testing.T) {
				t.Parallel()
				results := runSuite(t, "client", "--command", `"`+filepath.ToSlash(self)+`"`, "--scenario", scenario, "--spec-version", era, "--force", "--timeout", "90000")
				t.Logf("%d checks passed", wantPassed(t, scenario, results[scenario]))
			})
		}
	}
}
