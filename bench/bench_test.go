package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/cli"
	"github.com/talaria-mcp/talaria/internal/testutil/racetest"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// TestMain lets the test binary be each program that the benchmark starts: the
// stub, the relays, and Talaria, whose first argument is --home unless it is the
// background gateway.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "--home" || os.Args[1] == app.GatewayCommand) {
		os.Exit(cli.Main())
	}
	if len(os.Args) > 1 && roles()[os.Args[1]] != nil {
		main()
		return
	}
	m.Run()
}

func TestEveryRowIsMeasured(t *testing.T) {
	t.Setenv("GORACE", racetest.Options(t))
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	lab, err := newRunner(t.Context(), self)
	if err != nil {
		t.Fatal(err)
	}
	defer lab.close()
	other, err := lab.startFresh(setup{servers: 1}, "http")
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"-talaria", lab.talaria, "-rounds", "1", "-for", "1ms", "-soak", "1ms", "-shrink", "10", "-gateway", "other=" + other.url.String()}

	t.Setenv("BENCH_TOKEN", other.token)
	var out bytes.Buffer
	var r report
	if err := run(append(args, "-json", "-modes", "http,stdio-stateless"), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &r); err != nil || len(r.Rows) < len(workloads()) {
		t.Fatalf("%v: %s", err, &out)
	}
	for i, w := range workloads() {
		want, got := "floor control talaria other", ""
		if w.needsManyTools {
			want = "floor control talaria"
		}
		for _, c := range r.Rows[i].Cells {
			got += strings.Repeat(" "+c.Gateway, len(c.Rounds))
		}
		if r.Rows[i].Title != "http: "+w.title || strings.TrimSpace(got) != want {
			t.Errorf("%s: got rounds of %q, want %q", w.key, got, want)
		}
	}

	checkSharingRows(t, r.Rows)
	if _, err := new(sandbox.Detector).Backend(t.Context()); err == nil && !strings.Contains(out.String(), "Sandbox: Start to first list") {
		t.Error("the sandbox was not measured")
	}
	if runtime.GOOS == "linux" && !strings.Contains(out.String(), "10 callers with their own accounts") {
		t.Error("the row of accounts is missing")
	}
	for _, variant := range []string{"schema", "under", "guarded"} {
		if !strings.Contains(out.String(), `"gateway":"`+variant+`"`) {
			t.Errorf("the rows of rules lack %q", variant)
		}
	}

	if !strings.Contains(out.String(), "An empty script") {
		t.Error("the rows of scripts are missing")
	}

	out.Reset()
	if err := run(append(args, "-modes", "http-stateless,stdio", "-only", "latency,scale"), &out, io.Discard); err != nil || !strings.Contains(out.String(), "Median call") {
		t.Errorf("%v: %s", err, &out)
	}

	if refused := (endpoint{url: other.url, token: "wrong"}); refused.inspect(false) == nil {
		t.Error("a refusal counts as an answer")
	}
}

// checkSharingRows checks that each arrangement was measured, and that all of its processes were found.
func checkSharingRows(t *testing.T, rows []row) {
	got := map[string][]float64{}
	for _, r := range rows {
		if title, isSharing := strings.CutPrefix(r.Title, "4 stubs: "); isSharing {
			for _, c := range r.Cells {
				got[title] = append(got[title], c.Median)
			}
		}
	}
	titles := []string{"A further client's start to its list (ms)", "Median call, 1 caller (ms)"}
	if runtime.GOOS == "linux" {
		titles = append(titles, "Memory of 5 clients, PSS (MB)")
		const gateway = 1 + 4 + 4 // with its servers and their watcher shells
		if diff := cmp.Diff([]float64{5 * gateway, 5 + gateway, 5*4 + gateway}, got["Processes of 5 clients"]); diff != "" {
			t.Errorf("processes (-want +got):\n%s", diff)
		}
	}
	for _, title := range titles {
		if len(got[title]) != len(arrangements()) {
			t.Errorf("%s: got the figures %v", title, got[title])
		}
	}
}

func TestRatiosPairRounds(t *testing.T) {
	got := newCell("g", []float64{10, 2, 300, 8, 5}, []float64{10, 1, 100, 2, 1})
	if diff := cmp.Diff(&spread{2, 3, 4}, got.Ratio); diff != "" || got.Median != 8 || median([]float64{4, 1}) != 2.5 {
		t.Errorf("median %v (-want +got):\n%s", got.Median, diff)
	}
}

func TestGatewaysMustBeOnLoopback(t *testing.T) {
	for value, want := range map[string]bool{
		"a=http://127.0.0.1:1/mcp": true, "a=http://[::1]:1": true,
		"a=http://192.0.2.1:1/mcp": false, "a=http://example.com:1": false, "a=https://127.0.0.1:1": false, "http://127.0.0.1:1": false,
	} {
		if _, err := parseGateway(value, ""); (err == nil) != want {
			t.Errorf("%s: %v", value, err)
		}
	}
}
