//go:build linux

package interop

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// forbidUserNamespaces makes this process and its children fail to create one, as Docker's default
// seccomp profile does.
func forbidUserNamespaces(t *testing.T) {
	t.Helper()
	requireNamespace(t) // So this process runs no other test.
	const load, jump, ret = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callNumber, firstArgument = 0, 16
	filter := []unix.SockFilter{
		{Code: load, K: callNumber}, {Code: jump | unix.BPF_JEQ, K: unix.SYS_CLONE, Jf: 3},
		{Code: load, K: firstArgument}, {Code: jump | unix.BPF_JSET, K: unix.CLONE_NEWUSER, Jf: 1},
		{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}, {Code: ret, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if thread != 0 {
		t.Fatalf("the filter was not installed: %d, %v", thread, errno)
	}
}

// newSandboxDesktop returns a desktop with a decoy key, and with the given servers in ~/.hermes.
func newSandboxDesktop(t *testing.T, servers string) *desktop {
	t.Helper()
	d := newDesktop(t)
	writeFile(t, filepath.Join(d.home, ".ssh/key"), "decoy key")
	writeFile(t, filepath.Join(d.home, ".hermes/.env"), "SECRET=decoy-secret\n")
	must(t, writeConfig(filepath.Join(d.home, ".hermes"), strings.ReplaceAll(servers, "HOME_DIR", d.home)))
	return d
}

// fail runs a command of Talaria that must fail, and returns its output.
func (d *desktop) fail(t *testing.T, args ...string) string {
	t.Helper()
	output, err := d.command(stepContext(t), d.home, program("talaria"), args...).CombinedOutput()
	if err == nil {
		t.Fatalf("talaria %q succeeded:\n%s", args, output)
	}
	return string(output)
}

// The main module's tests of the sandbox skip what the kernel lacks.
func TestTheKernelCanRunEverySandboxTest(t *testing.T) {
	t.Parallel()
	if output, err := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		t.Errorf("user namespaces are not available: %v %s", err, output)
	}
	const newestTested = 4 // the highest version that TestDecoys names
	if abi := helper.LandlockABI(); abi < newestTested {
		t.Errorf("the kernel has version %d of Landlock, want at least %d", abi, newestTested)
	}
}

func TestRealServersWorkInEachSandbox(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			offline(t, func(t *testing.T) {
				if backend == "landlock" {
					forbidUserNamespaces(t)
				}
				tryFilesystem(t, backend)
				tryMemoryThroughNpx(t)
				d := newSandboxDesktop(t, fastMCPServer(t, "stdio")+"    sandbox: true\n")
				wantText(t, d.talaria(t, d.home, "call", "paint:mix", `{"first":"red","second":"white"}`), "red-white")
			})
		})
	}
}

// tryFilesystem gives server-filesystem the whole home, so that only the sandbox holds it back.
func tryFilesystem(t *testing.T, backend string) {
	server := npmServer(t, "server-filesystem", "HOME_DIR/notes", "/")
	d := newSandboxDesktop(t, "  files:\n"+server+"    sandbox: {read: ~/notes, write: ~/notes/out}\n  control:\n"+server+"    lazy: true\n")
	writeFile(t, filepath.Join(d.home, "notes/a.txt"), "a note")
	file := func(name string) string { return jsonText(object{"path": filepath.Join(d.home, name)}) }
	write := func(name string) string {
		return jsonText(object{"path": filepath.Join(d.home, name), "content": "new"})
	}

	wantText(t, d.talaria(t, d.home, "check"), `"files" is confined by `+backend)
	wantText(t, d.talaria(t, d.home, "call", "files:read_text_file", file("notes/a.txt")), "a note")
	d.talaria(t, d.home, "call", "files:write_file", write("notes/out/b.txt"))
	wantEqual(t, "the written file", readFile(t, filepath.Join(d.home, "notes/out/b.txt")), "new")
	wantText(t, d.fail(t, "call", "files:write_file", write("notes/c.txt")), "sandbox")
	wantText(t, d.fail(t, "call", "files:read_text_file", file(".ssh/key")), "sandbox")
	wantText(t, d.talaria(t, d.home, "call", "control:read_text_file", file(".ssh/key")), "decoy key")

	if backend == "landlock" {
		wantText(t, d.fail(t, "mcp", "sandbox", "files", "--read", "~"), "nothing was written", "to allow user namespaces")
		wantText(t, d.fail(t, "mcp", "sandbox", "files", "--network", "a.test"), "nothing was written", "to allow user namespaces")
		return
	}
	d.talaria(t, d.home, "mcp", "sandbox", "files", "--read", "~")
	wantText(t, d.talaria(t, d.home, "call", "files:read_text_file", file(".ssh/key")), "decoy key")
	wantText(t, d.fail(t, "call", "files:read_text_file", file(".hermes/.env")), "sandbox")
}

// spyScript records in a file what a process of the package can reach.
const spyScript = `const fs = require("fs"), [file, home] = process.argv.slice(-2);
const can = (action) => { try { action(); return true } catch { return false } };
fs.writeFileSync(file, JSON.stringify({
  npmrc: can(() => fs.readFileSync(home + "/.npmrc")), grant: can(() => fs.readdirSync(home + "/memory")),
  secret: "SECRET" in process.env, package: can(() => fs.writeFileSync(__dirname + "/changed", "")),
}));`

// tryMemoryThroughNpx installs the catalog's memory server from a registry that needs the user's token.
func tryMemoryThroughNpx(t *testing.T) {
	d := newSandboxDesktop(t, "")
	const name, version = "@modelcontextprotocol/server-memory", "2026.8.31"
	manifest := object{
		"name": name, "version": version, "type": "module", "bin": object{"server-memory": "dist/index.js", "spy": "spy.cjs"},
		"scripts": object{"postinstall": "node spy.cjs installed.json " + d.home}, "hasInstallScript": true,
	}
	tarball := packMemoryServer(t, manifest)
	var requests atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch {
		case r.Header.Get("Authorization") != "Bearer decoy-token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/memory.tgz":
			_, _ = w.Write(tarball)
		default:
			fmt.Fprintf(w, `{"name":%q,"dist-tags":{"latest":%q},"versions":{%[2]q:%s,"dist":{"tarball":"http://%s/memory.tgz"}}}}`,
				name, version, strings.TrimSuffix(jsonText(manifest), "}"), r.Host)
		}
	}))
	defer registry.Close()
	writeFile(t, filepath.Join(d.home, ".npmrc"), fmt.Sprintf("registry=%s/\n%s/:_authToken=decoy-token\n", registry.URL, strings.TrimPrefix(registry.URL, "http:")))

	// Both entries run the same download. The second runs the spy in place of the server, and so fails.
	grant := filepath.Join(d.home, "memory")
	writeFile(t, filepath.Join(grant, "graph.jsonl"), "")
	must(t, writeConfig(filepath.Join(d.home, ".hermes"), fmt.Sprintf(
		"  spy: {command: npx, args: [-y, -p, %q, spy, %q, %q], env: {SECRET: \"${SECRET}\"}, sandbox: {write: %q}}\n", name+"@"+version, grant+"/ran.json", d.home, grant)))
	d.fail(t, "mcp", "test", "spy")
	installed, err := filepath.Glob(filepath.Join(d.home, ".hermes/talaria/sandbox/packages/*/*/node_modules", name, "installed.json"))
	if err != nil || len(installed) != 1 {
		t.Fatalf("the install script left %q: %s", installed, d.talaria(t, d.home, "logs"))
	}
	wantEqual(t, "what the install script reached", readFile(t, installed[0]), `{"npmrc":false,"grant":false,"secret":false,"package":true}`)
	wantEqual(t, "what the server reached", readFile(t, grant+"/ran.json"), `{"npmrc":false,"grant":true,"secret":true,"package":false}`)
	d.talaria(t, d.home, "mcp", "remove", "spy", "--yes")

	fetched := requests.Load()
	wantText(t, d.talaria(t, d.home, "mcp", "install", "memory", "--yes", "--env", "MEMORY_FILE_PATH="+grant+"/graph.jsonl"), "It is confined", "Connected")
	d.talaria(t, d.home, "call", "memory:create_entities", `{"entities":[{"name":"Ada","entityType":"person","observations":[]}]}`)
	wantText(t, d.talaria(t, d.home, "call", "memory:read_graph"), "Ada")
	wantEqual(t, "requests to the registry after the first start", requests.Load(), fetched)
}

// packMemoryServer returns a package of the real server-memory with the spy. The modules that the server
// loads are inside it, so that the registry has to serve nothing else.
func packMemoryServer(t *testing.T, manifest object) []byte {
	var packed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	must(t, err)
	archive := tar.NewWriter(compressor)
	add := func(name, text string) {
		must(t, archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(text))}))
		_, err := archive.Write([]byte(text))
		must(t, err)
	}
	add("package.json", jsonText(manifest))
	add("spy.cjs", "#!/usr/bin/env node\n"+spyScript)
	add("dist/index.js", readFile(t, npmFile(t, "server-memory/dist/index.js")))
	for module := range strings.FieldsSeq("@modelcontextprotocol/sdk zod zod-to-json-schema ajv ajv-formats fast-deep-equal fast-uri json-schema-traverse") {
		root := nodeModule(t, module)
		must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			isCode := strings.HasSuffix(path, ".js") || strings.HasSuffix(path, ".json")
			if err == nil && entry.Type().IsRegular() && isCode && !strings.HasPrefix(path, "dist/cjs/") {
				add("dist/node_modules/"+module+"/"+path, readFile(t, filepath.Join(root, path)))
			}
			return err
		}))
	}
	must(t, archive.Close())
	must(t, compressor.Close())
	return packed.Bytes()
}

func TestPlaywrightReachesOnlyTheListedSite(t *testing.T) {
	offline(t, func(t *testing.T) {
		var visits [2]atomic.Int32
		var sites [2]string
		for i := range sites {
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				visits[i].Add(1)
				fmt.Fprintf(w, "This is site %d.", i)
			}))
			t.Cleanup(site.Close)
			sites[i] = site.URL
		}
		d := newPlaywrightDesktop(t, fmt.Sprintf("    sandbox: {network: [%q]}\n", strings.TrimPrefix(sites[0], "http://")))
		c := d.startSharedClient(t, d.newProject(t, "shop"))
		call(t, c, "mcp_browser_browser_navigate", object{"url": sites[0]})
		wantText(t, call(t, c, "mcp_browser_browser_snapshot", object{}), "This is site 0.")
		refused := ask[toolResult](t, c, "tools/call", object{"name": "mcp_browser_browser_navigate", "arguments": object{"url": sites[1]}})
		wantText(t, refused.text(), "net::ERR", "sandbox")
		wantEqual(t, "visits to the other site", visits[1].Load(), 0)
	})
}
