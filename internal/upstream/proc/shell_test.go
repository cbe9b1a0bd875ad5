package proc

import "testing"

func TestCmdGetsItsLineUnchanged(t *testing.T) {
	got, ok := cmdCommandLine(cmdArgs(`"C:\Program Files\op.exe" read "a b" | findstr %USERNAME%`))
	const want = `cmd.exe /s /c ""C:\Program Files\op.exe" read "a b" | findstr %USERNAME%"`
	if !ok || got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, args := range [][]string{nil, {"/c", "npx", "server"}, {"/s", "/c", "npx", "server"}} {
		if got, ok := cmdCommandLine(args); ok {
			t.Errorf("the ordinary arguments %q became %s", args, got)
		}
	}
}
