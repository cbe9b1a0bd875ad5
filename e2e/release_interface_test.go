package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// interfaceLists are the text files in a release's folder, each with the function
// that lists the same facts about the present program. A line is one fact.
var interfaceLists = map[string]func(*testing.T) []string{
	"commands.txt": listCommands,
	"json.txt":     listJSONMembers,
	"go-api.txt":   listGoAPI,
	"tools.txt":    listBuiltinTools,
	"http.txt":     listRoutesAndMetrics,
}

func TestAReleasesInterfaceIsKept(t *testing.T) {
	t.Parallel()
	for file, list := range interfaceLists {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			present := list(t)
			eachRelease(t, func(t *testing.T, dir string) {
				for _, line := range readLines(t, filepath.Join(dir, file)) {
					if !slices.Contains(present, line) {
						t.Errorf("this is missing or has changed: %s", line)
					}
				}
			})
		})
	}
}

func readLines(t *testing.T, path string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(readFile(t, path)), "\n")
}

// The file settings.yaml of a release sets each key that its check command knows.
func TestAReleasesSettingsAreAccepted(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, dir string) {
		listener := httptest.NewServer(http.NotFoundHandler())
		t.Cleanup(listener.Close)
		h := newHome(t).setenv("ADDRESS", listener.Listener.Addr().String())
		h.withTelegram("TALARIA_")
		h.write("config.yaml", readFile(t, filepath.Join(dir, "settings.yaml")))
		pair := newKeyPair(t)
		h.write("example.pem", pair.certPEM+pair.keyPEM(t, ""))
		h.setenv("PROGRAM", talaria).setenv("PEM_FILE", h.path("example.pem"))
		report := value(h.run("check", "--json").want(0).stdout)
		for _, problem := range report.at("problems").items() {
			if problem.str("severity") != "note" {
				t.Errorf("line %s: %s", problem.str("line"), problem.str("message"))
			}
		}
		wantEqual(t, "the servers' statuses", fmt.Sprint(slices.Compact(report.at("servers").each("status"))), "[enabled]")
	})
}

// listBuiltinTools lists the messaging tools, the search tools, and the wrappers
// for resources and prompts, with their arguments.
func listBuiltinTools(t *testing.T) []string {
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{}, Prompts: []string{"greet"}, Resources: []string{"file:///a"}})
	h := newHome(t, entry("example", server))
	var lines []string
	for _, flags := range [][]string{{"--toolsets", "messaging,all"}, {"--tool-search"}} {
		for _, tool := range h.connect(overStdio, flags...).request("tools/list", "").result().at("tools").items() {
			name, schema := tool.str("name"), tool.at("inputSchema")
			// All required arguments are on one line, because one more would break a caller.
			var required []string
			for _, argument := range schema.at("required").items() {
				required = append(required, argument.str())
			}
			slices.Sort(required)
			lines = append(lines, fmt.Sprintf("%s requires %s", name, required))
			for argument, property := range membersOf(t, schema.at("properties")) {
				prefix := name + " takes " + argument
				lines = append(lines, prefix)
				types := property.at("type").items()
				if len(types) == 0 && property.at("type") != "" {
					types = []value{property.at("type")}
				}
				for _, typeName := range types {
					lines = append(lines, prefix+" as "+typeName.str())
				}
				for _, choice := range property.at("enum").items() {
					lines = append(lines, prefix+" = "+string(choice))
				}
			}
		}
	}
	return lines
}

// routePaths are the paths at which listRoutesAndMetrics looks for a route.
const routePaths = `/mcp /mcp/ /healthz /readyz /metrics
	/.well-known/oauth-protected-resource /.well-known/oauth-protected-resource/mcp
	/ /sign-in /sign-out /new-link /tools /tool /findings /approvals /activity /pulse
	/restart /switch-server /switch-tool /login /login-answer /login-cancel /approve /decide /revoke
	/.well-known/oauth-authorization-server /authorize /clients /oauth/register /oauth/token /oauth/revoke`

// listRoutesAndMetrics lists the routes of serve --http, and Talaria's metrics with their labels.
func listRoutesAndMetrics(t *testing.T) []string {
	token := strings.Repeat("owner", 8)
	oidc := fmt.Sprintf("talaria: {http: {public_url: 'https://localhost/mcp', sign_in: tokens, oidc: {issuer: %q, scopes: {use: all}}}}", mcptest.NewProvider(t).URL)
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}})), oidc).setenv("TALARIA_TOKEN", token)
	gateway := h.serveHTTP()
	gateway.connect(clientMode{header: http.Header{"Authorization": {"Bearer " + token}}}).call("mcp_a_echo", `{}`).wantText()

	var lines []string
	browser := gateway.newBrowser()
	for path := range strings.FieldsSeq(routePaths) {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			status := browser.request(method, strings.TrimPrefix(path, "/"), nil).status
			if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
				lines = append(lines, "route "+path+" "+method)
			}
		}
	}
	metrics := browser.request(http.MethodGet, "metrics", nil, "Authorization", "Bearer "+token).html
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (talaria_.*)$`).FindAllStringSubmatch(metrics, -1) {
		lines = append(lines, "metric "+match[1])
	}
	labelName := regexp.MustCompile(`(\w+)="`)
	for _, sample := range regexp.MustCompile(`(?m)^(talaria_\w+)\{(.*)\}`).FindAllStringSubmatch(metrics, -1) {
		for _, label := range labelName.FindAllStringSubmatch(sample[2], -1) {
			lines = append(lines, "metric "+sample[1]+" label "+label[1])
		}
	}
	return lines
}
