package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/servicetest"
)

// published returns a server.json with further members, given as JSON text.
func published(name, version, members string) string {
	return fmt.Sprintf(`{"name":%q,"version":%q,"description":"Weather \u001b[2J forecasts",%s}`, name, version, members)
}

// packaged returns the member of a server.json for one stdio package with further members.
func packaged(kind, identifier, version string, members ...string) string {
	head := fmt.Sprintf(`"registryType":%q,"identifier":%q,"version":%q,"transport":{"type":"stdio"}`, kind, identifier, version)
	return `"packages":[{` + strings.Join(append([]string{head}, members...), ",") + `}]`
}

func TestSearchFindsServersInTheCatalogAndTheRegistry(t *testing.T) {
	t.Parallel()
	npm := packaged("npm", "weather", "1.0.0")
	services := servicetest.New(t, servicetest.Spec{
		Servers: []string{
			published("io.github.ada/git-weather", "1.0.0", npm), published("io.github.ada/git-weather", "2.0.0", npm),
			published("com.example/git-old", "1.0.0", npm), published("com.example/git-spam", "1.0.0", npm),
		},
		Status: map[string]string{"com.example/git-old": "deprecated", "com.example/git-spam": "deleted"},
	})
	h := newHome(t, services.Settings())
	names := func(args ...string) string {
		found := h.run(append([]string{"mcp", "search", "--json"}, args...)...).want(0).stdout
		return fmt.Sprint(value(found).at("servers").each("name"), value(found).at("more"))
	}
	wantEqual(t, "one word", names("GIT"), "[git github io.github.ada/git-weather com.example/git-old]false")
	wantEqual(t, "a word of the description", names("forecasts", "old"), "[com.example/git-old]false")
	wantEqual(t, "a limit", names("git-", "--limit", "1"), "[io.github.ada/git-weather]true")
	wantEqual(t, "no match", names("nothing-like-it"), "[]false")
	wantLacks(t, h.run("mcp", "search", "git").want(0, "2.0.0", "registry (npm, deprecated)").all(), "\x1b")

	services.AnswerAll(http.StatusOK, `{"servers":[],"metadata":{"nextCursor":"again"}}`)
	wantEqual(t, "endless pages", names("nothing-like-it"), "[]true")
	services.AnswerAll(http.StatusOK, `{"error":"quota"}`)
	h.run("mcp", "search", "nothing-like-it").want(1, "answered with an error")
	services.AnswerAll(http.StatusBadGateway, "<html>")
	h.run("mcp", "search", "github").want(1, "Read repositories", "502", "talaria.services.registry")
}

func TestAMistakeInAServiceSettingContactsNobody(t *testing.T) {
	t.Parallel()
	services := servicetest.New(t, servicetest.Spec{})
	h := newHome(t, strings.Replace(services.Settings(), "pypi:", "pipy:", 1))
	h.run("mcp", "search", "github").want(0, "only the catalog was searched", "unknown key talaria.services.pipy")
	h.run("check").want(1, "the registries and OSV are not contacted")
	h.configure(strings.Replace(services.Settings(), "services:", "service:", 1))
	h.run("mcp", "search", "github").want(0, "only the catalog was searched", "talaria.service is misspelt")
	wantEqual(t, "requests", len(services.Requests()), 0)
	h.configure("talaria: {services: {registry: off}}")
	h.run("mcp", "search", "github").want(0, "talaria.services.registry is off")
}

func TestInstallWritesEachKindOfRegistryEntry(t *testing.T) {
	t.Parallel()
	const token = `"environmentVariables":[{"name":"TOKEN","isRequired":true,"isSecret":true},{"name":"UNITS","default":"metric"},{"name":"EXTRA"}]`
	services := servicetest.New(t, servicetest.Spec{Servers: []string{
		published("io.github.ada/node", "1.0.0", packaged("npm", "@ada/node", "1.0.0")),
		published("io.github.ada/node", "2.0.0", packaged("npm", "@ada/node", "2.0.0")),
		published("com.example/python", "1", packaged("pypi", "py-weather", "0.5", token,
			`"packageArguments":[{"type":"named","name":"--city","isRequired":true},{"type":"named","name":"--port"},{"type":"positional","value":"a: #b"}]`)),
		published("com.example/image", "1", packaged("oci", "ghcr.io/ada/image:1.2", "", token,
			`"runtimeArguments":[{"type":"named","name":"-v","value":"/:/host"},{"type":"named","name":"-e","value":"MODE=stdio"}]`)),
		published("com.hosted/mcp", "1", `"remotes":[{"type":"sse","url":"https://{tenant}.example.test/sse","variables":{"tenant":{"isRequired":true}},
			"headers":[{"name":"Authorization","value":"Bearer {key}","isRequired":true,"isSecret":true},{"name":"X-Extra","value":"a {b}","variables":{"b":{}}}]}]`),
	}})
	h := newHome(t, services.Settings())
	h.write(".env", "TOKEN=the-users-own\nMCP_PYTHON_TOKEN=another-of-theirs\n")
	install := func(args ...string) output {
		return h.run(append([]string{"mcp", "install", "--yes", "--no-probe", "--no-sandbox"}, args...)...)
	}
	install("io.github.ada/node@1.0.0").want(0, "publisher: github.com/ada", "npx -y @ada/node@1.0.0", "OSV does not list @ada/node@1.0.0")
	install("io.github.ada/node").want(1, `already has a server "node"`)
	install("io.github.ada/node", "--name", "node").want(0, "@ada/node@2.0.0", "replaces:")
	install("io.github.ada/node", "--kind", "oci").want(1, "not published as oci")
	install("io.github.ada/node@3.0.0").want(3, "mcp search")

	install("com.example/python", "--env", "CITY=Oslo").want(2, "python needs TOKEN")
	install("com.example/python", "--env", "CITY=Oslo", "--env", "TOKEN=typed-1").want(0, "publisher: example.com")
	install("com.example/image", "--env", "TOKEN=typed-2").want(0, "omits:     -v /:/host", "OSV could not be asked")
	install("com.hosted/mcp", "--env", "TENANT=blue", "--env", "KEY=typed-3").want(0)

	wantEqual(t, "targets", strings.Join(value(h.run("mcp", "list", "--json").want(0).stdout).at("servers").each("target"), "\n"),
		"npx -y @ada/node@2.0.0\nuvx py-weather@0.5 --city Oslo a: #b\n"+
			"docker run -i --rm -e TOKEN -e UNITS -e EXTRA -e MODE ghcr.io/ada/image:1.2\nhttps://blue.example.test/sse")
	wantContains(t, h.configText(), "${MCP_PYTHON_TOKEN_2}", "UNITS: metric", "transport: sse", "Bearer ${MCP_HOSTED_KEY}")
	wantLacks(t, h.configText(), "typed-", "${TOKEN}", "EXTRA:", "X-Extra")
	wantContains(t, readFile(t, h.path(".env")), "TOKEN=the-users-own\nMCP_PYTHON_TOKEN=another-of-theirs\n", "MCP_PYTHON_TOKEN_2=typed-1")
}

func TestInstallAsksOSV(t *testing.T) {
	t.Parallel()
	services := servicetest.New(t, servicetest.Spec{
		Servers: []string{published("a.b/bad", "1", packaged("pypi", "Bad_Name", "1.0")), published("a.b/good", "1", packaged("npm", "good", "1.0.0"))},
		Records: map[string][]string{"PyPI/bad-name@1.0": {"GHSA-1", "MAL-2026-7"}, "npm/good@1.0.0": {"GHSA-2", "MAL-2026-8!"}},
	})
	h := newHome(t, services.Settings())
	h.run("mcp", "install", "fetch", "--dry-run").want(0)
	h.run("mcp", "list").want(0)
	wantEqual(t, "requests", len(services.Requests()), 0)
	install := func(name string) output {
		return h.run("mcp", "install", name, "--yes", "--no-probe", "--no-sandbox", "--json")
	}
	install("a.b/bad").want(1, "as malware", "MAL-2026-7")
	wantLacks(t, h.configText(), "Bad_Name")
	install("a.b/good").want(0, `"asked": true`)
	for body, status := range map[string]int{
		"": http.StatusOK, "null": http.StatusOK, `{"vulns":7}`: http.StatusOK, `{"next_page_token":"again"}`: http.StatusOK,
		`{"a":"` + strings.Repeat("a", 16<<20) + `"}`: http.StatusOK, `{"code":14}`: http.StatusServiceUnavailable,
	} {
		services.AnswerAll(status, body)
		install("fetch").want(0, "OSV could not be asked", `"asked": false`, `"written": true`)
	}
}

func TestOutdatedListsNewerAndUnpinnedPackages(t *testing.T) {
	t.Parallel()
	services := servicetest.New(t, servicetest.Spec{NPM: map[string]string{"@a/b": "1.10.0", "odd": "--flag"}, PyPI: map[string]string{"py": "2.0"}})
	servers := []string{
		rawEntry("old", "command: npx", `args: [-y, "@a/b@1.9.0"]`),
		rawEntry("current", "command: uvx", "args: [py==2.0.0]"),
		rawEntry("ahead", "command: npx", `args: ["@a/b@2.0.0-rc.1"]`),
		rawEntry("loose", "command: uvx", "args: [py]"),
		rawEntry("private", "command: npx", "args: [--registry, 'https://npm.example.test', secret-name@1.0.0]"),
		rawEntry("other", "command: node"),
	}
	h := newHome(t, append(servers, services.Settings())...)
	listed := value(h.run("mcp", "outdated", "--json").want(0).stdout).at("servers")
	wantEqual(t, "servers", fmt.Sprint(listed.each("server"), listed.each("status")), "[old loose private] [outdated unpinned unknown]")
	wantLacks(t, fmt.Sprint(services.Requests()), "secret-name")

	h.configure(servers[0], rawEntry("gone", "command: npx", "args: [gone@1.0.0]"), rawEntry("odd", "command: npx", "args: [odd@1.0.0]"), services.Settings())
	h.run("mcp", "outdated").want(1, "1.10.0", "npm has no package gone", "which is not a version")
}
