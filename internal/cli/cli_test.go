package cli

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/racetest"
)

func TestMain(m *testing.M) {
	mcptest.Main()
	testscript.Main(m, map[string]func(){"talaria": func() { os.Exit(Main()) }})
}

// TestTranscripts runs testdata/*.txtar in a home of their own, with these commands added:
//
//	exits N PROGRAM ARGS...  runs a program, and checks its exit status
//	server NAME SPEC         makes an mcptest server; a config's entry for it is
//	                         command: ${NAME_COMMAND} and args: mcptest-server ${NAME_DIR}
//	starts NAME N            checks how often that server was started
func TestTranscripts(t *testing.T) {
	raceOptions := racetest.Options(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TALARIA_HOME", env.WorkDir)
			env.Setenv("HOME", filepath.Join(env.WorkDir, "user"))
			env.Setenv("OSV_ENDPOINT", "off")
			env.Setenv("GORACE", raceOptions)
			env.Values["servers"] = map[string]*mcptest.Server{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "starts": starts,
			"server": func(ts *testscript.TestScript, _ bool, args []string) {
				var spec mcptest.Spec
				ts.Check(json.Unmarshal([]byte(args[1]), &spec))
				server := mcptest.Stdio(t, spec)
				serversOf(ts)[args[0]] = server
				ts.Setenv(args[0]+"_COMMAND", server.Command)
				ts.Setenv(args[0]+"_DIR", server.Args[1])
			},
		},
	})
}

func serversOf(ts *testscript.TestScript) map[string]*mcptest.Server {
	return ts.Value("servers").(map[string]*mcptest.Server)
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func starts(ts *testscript.TestScript, _ bool, args []string) {
	if n := serversOf(ts)[args[0]].Count(mcptest.Started); strconv.Itoa(n) != args[1] {
		ts.Fatalf("%s was started %d times, want %s", args[0], n, args[1])
	}
}
