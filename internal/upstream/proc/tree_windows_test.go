package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func runPlatformRole(role string, _ []string) { panic("unknown role " + role) }

func alive(pid int) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(process) }()
	event, _ := windows.WaitForSingleObject(process, 1000)
	return event != windows.WAIT_OBJECT_0
}

func TestBatchFileReceivesArgumentsAsText(t *testing.T) {
	spec := roleSpec()
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "npx.cmd"), []byte(`@"`+spec.Command+`" role report %*`), 0o600))
	spec.Command = filepath.Join(dir, "npx")
	spec.Args = []string{"-y", "a b", "x&y", "%PATH%", `dir \`, ""}
	if got, want := output(t, spec), fmt.Sprintf("%q", spec.Args); !strings.Contains(got, want) {
		t.Errorf("got %s, want the arguments %s", got, want)
	}
}
