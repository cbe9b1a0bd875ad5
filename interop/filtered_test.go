package interop

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// fourServers is a home that filters four npm servers, each in its own way.
type fourServers struct{ home, files string }

func newFourServers(t *testing.T) fourServers {
	t.Helper()
	files, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.WriteFile(filepath.Join(files, "note.txt"), []byte("winged sandals ☤\n"), 0o600))
	return fourServers{files: files, home: newHome(t,
		"  everything:\n"+npmServer(t, "server-everything")+
			"    tools: {include: [echo, get-sum], exclude: [echo], prompts: false}\n"+
			"  files:\n"+npmServer(t, "server-filesystem", files)+
			"    tools: {include: [read_text_file, \"list_*\"]}\n"+
			"  memory:\n"+npmServer(t, "server-memory")+
			"    env: {MEMORY_FILE_PATH: '"+filepath.Join(files, "memory.jsonl")+"'}\n"+
			"    tools: {exclude: [\"delete_*\"], resources: false}\n"+
			"  github:\n"+npmServer(t, "server-github")+
			"    tools: {include: [create_issue, list_issues]}\n")}
}

func filteredTools() []string {
	return []string{
		"mcp_everything_echo", "mcp_everything_get_sum", "mcp_everything_list_resources", "mcp_everything_read_resource",
		"mcp_files_list_allowed_directories", "mcp_files_list_directory", "mcp_files_list_directory_with_sizes", "mcp_files_read_text_file",
		"mcp_github_create_issue", "mcp_github_list_issues",
		"mcp_memory_add_observations", "mcp_memory_create_entities", "mcp_memory_create_relations",
		"mcp_memory_open_nodes", "mcp_memory_read_graph", "mcp_memory_search_nodes",
	}
}

// listAndCall calls each server but github, whose tools would leave the machine.
func (s fourServers) listAndCall(t *testing.T, c client) {
	t.Helper()
	wantEqual(t, "tools", toolNames(t, c), filteredTools())
	wantText(t, call(t, c, "mcp_everything_get_sum", object{"a": 19, "b": 23}), "42")
	wantText(t, call(t, c, "mcp_files_read_text_file", object{"path": filepath.Join(s.files, "note.txt")}), "winged sandals ☤")
	call(t, c, "mcp_memory_create_entities", object{"entities": []object{{"name": "Hermes", "entityType": "god", "observations": []string{"is swift"}}}})
	stored, err := os.ReadFile(filepath.Join(s.files, "memory.jsonl"))
	must(t, err)
	wantText(t, string(stored), "is swift")
}

func (s fourServers) callHidden(t *testing.T, c client) {
	t.Helper()
	unwanted := filepath.Join(s.files, "unwanted.txt")
	for _, name := range []string{"mcp_files_write_file", "write_file"} {
		result, err := c.request(t, "tools/call", object{"name": name, "arguments": object{"path": unwanted, "content": "x"}})
		if err == nil {
			t.Fatalf("the hidden tool %s answered %s", name, result)
		}
		wantText(t, err.Error(), "Unknown tool: "+name)
	}
	if _, err := os.Stat(unwanted); !os.IsNotExist(err) {
		t.Errorf("a hidden tool wrote %s (%v)", unwanted, err)
	}
}

func TestSDKClientsUseExactlyTheFilteredTools(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, string, target) client{
		"TypeScript": func(t *testing.T, era string, to target) client { return startTypeScript(t, era, to, nil) },
		"Go":         func(t *testing.T, era string, to target) client { return startGoSDK(t, era, to) },
	} {
		for _, era := range []string{handshakeEra, statelessEra} {
			t.Run(name+"/"+era, func(t *testing.T) {
				t.Parallel()
				overBothTransports(t, func(t *testing.T, serve gatewayFunc) {
					servers := newFourServers(t)
					c := start(t, era, serve(t, servers.home))
					servers.listAndCall(t, c)
					servers.callHidden(t, c)
				})
			})
		}
	}
}

func TestInspectorUsesExactlyTheFilteredTools(t *testing.T) {
	t.Parallel()
	for _, era := range []string{handshakeEra, statelessEra} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			overBothTransports(t, func(t *testing.T, serve gatewayFunc) {
				servers := newFourServers(t)
				servers.listAndCall(t, startInspector(t, era, serve(t, servers.home)))
			})
		})
	}
}

func TestCommandsUseExactlyTheFilteredTools(t *testing.T) {
	t.Parallel()
	servers := newFourServers(t)
	run := func(args ...string) []byte {
		cmd := command(stepContext(t), program("talaria"), append([]string{"--home", servers.home}, args...)...)
		cmd.Stderr = newTranscript(t, "stderr of talaria "+args[0])
		out, err := cmd.Output()
		must(t, err)
		return out
	}
	wantEqual(t, "tools", sortedNames(decode[struct{ Tools []named }](t, run("tools", "list", "--json")).Tools), filteredTools())
	wantText(t, string(run("call", "mcp_everything_get_sum", `{"a":19,"b":23}`)), "42")
}

// server-filesystem swaps its folders for the client's roots, if it gets them.
func TestRootsReplaceFoldersOnlyWhenOffered(t *testing.T) {
	t.Parallel()
	confined, root := t.TempDir(), t.TempDir()
	home := newHome(t, "  closed:\n"+npmServer(t, "server-filesystem", confined)+"  open:\n    roots: true\n"+npmServer(t, "server-filesystem", confined))
	uri := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(root))}
	c := startTypeScript(t, handshakeEra, overStdio(t, home), object{"roots/list": object{"roots": []object{{"uri": uri.String()}}}})
	folder := func(server string) string {
		return filepath.Base(strings.TrimSpace(call(t, c, "mcp_"+server+"_list_allowed_directories", object{})))
	}
	// The server checks new roots in its own time.
	for deadline := time.Now().Add(waitTimeout); folder("open") != filepath.Base(root); {
		if time.Now().After(deadline) {
			t.Fatal("the server with roots: true never took the client's")
		}
	}
	wantEqual(t, "the confined server's folder", folder("closed"), filepath.Base(confined))
}
