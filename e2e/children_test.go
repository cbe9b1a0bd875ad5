package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/racetest"
)

func TestAChildGetsOnlyTheSafeEnvironmentAndItsOwn(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}),
		"env:", "  PLAIN: typed", "  PORT: 007", "  FROM_FILE: ${IN_FILE}", "  FROM_SHELL: x${IN_SHELL}", "  FALLBACK: ${UNSET:-spare}", "  LANG: mine"))
	h.write(".env", "IN_FILE=file-value\nUNUSED_IN_FILE=1\n")
	h.setenv("IN_SHELL", "shell-value").setenv("CLOUD_SECRET_KEY", "1").setenv("TALARIA_TOKEN", "1").setenv("LANG", "C").setenv("XDG_DATA_HOME", "data")
	env := value(h.connect(overStdio).call("mcp_s_env", "").wantText())
	for name, want := range map[string]string{
		"PLAIN": "typed", "PORT": "007", "FROM_FILE": "file-value", "FROM_SHELL": "xshell-value", "FALLBACK": "spare", "LANG": "mine",
		"HOME": h.dir, "XDG_DATA_HOME": "data",
		"IN_FILE": "", "UNUSED_IN_FILE": "", "IN_SHELL": "", "CLOUD_SECRET_KEY": "", "TALARIA_TOKEN": "", "TALARIA_HOME": "",
	} {
		wantEqual(t, name, env.str(name), want)
	}
	wantContains(t, env.str("PATH"), os.Getenv("PATH"))
}

func TestAChildRunsInItsCwd(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("default", s), entry("tilde", s, "cwd: ~/my work"), entry("lost", s, "cwd: ~/nowhere"))
	h.write("my work/file", "")
	c := h.connect(overStdio)
	for server, dir := range map[string]string{"default": h.dir, "tilde": h.path("my work")} {
		got, err := os.Stat(c.call("mcp_"+server+"_cwd", "").wantText())
		must(t, err)
		want, err := os.Stat(dir)
		must(t, err)
		wantEqual(t, server+" runs in "+dir, os.SameFile(got, want), true)
	}
	h.run("mcp", "test", "lost").want(1, "nowhere")
}

func TestNoProcessOutlivesTalaria(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*client){
		"stdin ends": func(c *client) { c.stdin.Close(); wantEqual(c.t, "exit status", c.wait(), 0) },
		"interrupt":  func(c *client) { c.stop() },
		"killed":     func(c *client) { c.kill() },
	}, func(t *testing.T, end func(*client)) {
		c := newHome(t, entry("polite", mcptest.Stdio(t, mcptest.Spec{})), entry("stubborn", mcptest.Stdio(t, mcptest.Spec{IgnoresShutdown: true}))).connect(overStdio)
		var pids []int
		for _, server := range []string{"mcp_polite_", "mcp_stubborn_"} {
			pids = append(pids, c.call(server+"pid", "").wantNumber(), c.call(server+"spawn", "").wantNumber(), c.call(server+"spawn", `{"detach":true}`).wantNumber())
		}
		for _, pid := range pids {
			wantEqual(t, "alive beforehand", mcptest.Alive(pid), true)
		}
		end(c)
		for i, pid := range pids {
			eventually(t, fmt.Sprintf("the end of process %d of %v", i, pids), func() bool { return !mcptest.Alive(pid) })
		}
	})
}

func TestAChildIsFirstAskedToEndByClosingItsStdin(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	newHome(t, entry("s", s)).run("call", "mcp_s_echo").want(0)
	wantEqual(t, "clean ends", s.Count(mcptest.Ended), 1)
}

func TestClientsShareOneProcessThatStartsOnce(t *testing.T) {
	t.Parallel()
	start := newGate(t)
	s := mcptest.Stdio(t, mcptest.Spec{StartAfter: start.path})
	p := newHome(t, entry("s", s), "talaria: {limits: {first_list_seconds: 60}}").serveHTTP()
	var calls []pending
	for range 4 {
		calls = append(calls, p.connect(overHTTP).startCall("mcp_s_pid", ""), p.dial(overStatelessHTTP).startCall("mcp_s_pid", ""))
	}
	start.open()
	for _, call := range calls {
		wantEqual(t, "pid", call.await().wantNumber(), s.Journal(mcptest.Started)[0].PID)
	}
	wantEqual(t, "starts", s.Count(mcptest.Started), 1)
}

func TestServersStartSideBySideAndLatecomersAreAnnounced(t *testing.T) {
	t.Parallel()
	start := newGate(t)
	slow := mcptest.Spec{Tools: []string{"a"}, StartAfter: start.path}
	first, second := mcptest.Stdio(t, slow), mcptest.Stdio(t, slow)
	c := newHome(t, entry("first", first), entry("second", second), entry("quick", mcptest.HTTP(t, mcptest.Spec{Tools: slow.Tools})),
		"talaria: {limits: {first_list_seconds: 0.1}}").connect(overStdio)
	awaitCount(t, first, mcptest.Started, 1)
	awaitCount(t, second, mcptest.Started, 1)
	c.awaitTools("mcp_quick_a")
	c.call("mcp_quick_a", "").wantText()
	announced := len(c.unread("notifications/tools/list_changed"))
	start.open()
	eventually(t, "an announcement", func() bool { return len(c.unread("notifications/tools/list_changed")) > announced })
	c.awaitTools("mcp_first_a", "mcp_second_a", "mcp_quick_a")
}

func TestABrokenServerCostsOnlyItsOwnToolsAndSaysWhy(t *testing.T) {
	t.Parallel()
	var stderr strings.Builder
	for i := range 300 {
		fmt.Fprintf(&stderr, "trace line %d.\n", i)
	}
	hangsUp := mcptest.Wrap(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	page := mcptest.Wrap(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<html>Welcome</html>") })
	h := newHome(t,
		rawEntry("missing", "command: "+toJSON(filepath.Join(t.TempDir(), "no-such-program"))),
		entry("dies", mcptest.Stdio(t, mcptest.Spec{Stderr: stderr.String() + "fatal: no database", ExitAtStart: true})),
		entry("mute", mcptest.Stdio(t, mcptest.Spec{On: map[string]mcptest.Reaction{"initialize": mcptest.Silence}, OnUnknown: mcptest.Silence}), "connect_timeout: 0.3"),
		entry("listless", mcptest.HTTP(t, mcptest.Spec{On: map[string]mcptest.Reaction{"tools/list": mcptest.Silence}}), "connect_timeout: 0.3"),
		entry("garbled", mcptest.Stdio(t, mcptest.Spec{On: map[string]mcptest.Reaction{"tools/list": `"result":{"tools":7}`}})),
		entry("rude", mcptest.HTTP(t, mcptest.Spec{}, hangsUp)),
		entry("website", mcptest.HTTP(t, mcptest.Spec{}, page)),
		rawEntry("misconfigured", "args: [x]"),
		entry("sound", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"a"}})),
	)
	c := h.connect(overStdio)
	c.wantTools("mcp_sound_a")
	c.call("mcp_sound_a", "").wantText()
	c.awaitLog("no-such-program", "fatal: no database", "server=rude")
	c.stop()
	for server, reason := range map[string]string{
		"missing": "no-such-program", "mute": "connect_timeout", "listless": "connect_timeout", "garbled": "not a list", "website": "MCP endpoint",
	} {
		h.run("mcp", "test", server).want(1, reason)
	}
	wantLacks(t, h.run("mcp", "test", "dies").want(1, "trace line 299.", "fatal: no database").all(), "trace line 0.")
}

func TestAServerThatWasBrokenIsTriedAgain(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{ExitAtStart: true})
	c := newHome(t, entry("s", s)).connect(overStdio)
	c.wantTools()
	s.SetSpec(mcptest.Spec{Tools: []string{"a"}})
	c.awaitTools("mcp_s_a")
}

func TestTalariaInItsOwnConfigIsSkipped(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"a"}})
	self := "command: " + toJSON(talaria)
	h := newHome(t, entry("s", s), rawEntry("plain", self, "args: [serve]"), rawEntry("named", self, "args: [--config, ~/config.yaml, serve]"))
	c := h.connect(overStdio)
	c.wantTools("mcp_s_a")
	c.stop()
	wantEqual(t, "starts", s.Count(mcptest.Started), 1)
	h.run("check").want(0, "plain", "named")
}

func TestTwoConfigsThatNameEachOtherDoNotLoop(t *testing.T) {
	t.Parallel()
	here, there := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"a"}}), mcptest.Stdio(t, mcptest.Spec{Tools: []string{"b"}})
	raceOptions := racetest.Options(t)
	serving := func(h *home) string {
		return rawEntry("peer", "command: "+toJSON(talaria), "args: "+toJSON([]string{"--home", h.dir, "serve"}),
			"env: "+toJSON(obj{"GORACE": raceOptions}), "tools: {resources: false, prompts: false}")
	}
	first := newHome(t)
	second := newHome(t, entry("there", there), serving(first))
	first.configure(entry("here", here), serving(second))
	c := first.connect(overStdio)
	c.awaitTools("mcp_here_a", "mcp_peer_mcp_there_b")
	c.call("mcp_peer_mcp_there_b", "").wantText()
	wantEqual(t, "starts", here.Count(mcptest.Started)+there.Count(mcptest.Started), 2)
}

func TestTalariaAtAURLInItsOwnConfigIsSkipped(t *testing.T) {
	t.Parallel()
	var own *url.URL
	known := make(chan struct{})
	alias := mcptest.HTTP(t, mcptest.Spec{}, mcptest.Wrap(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		select {
		case <-known:
			(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = own }}).ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}))
	p := newHome(t, entry("itself", alias), entry("s", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"a"}}))).serveHTTP()
	own, err := url.Parse(p.url)
	must(t, err)
	close(known)
	p.awaitLog("this same Talaria")
	p.connect(overHTTP).wantTools("mcp_s_a")
}
