//go:build linux

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// script runs shell commands in dir. They have no time limit, since they may compile everything.
func script(t *testing.T, dir, commands string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, commands, out)
	}
}

func TestAReleaseAndAnInstallFromGitDoTheMainJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The files as they are now, committed or not, become a tagged repository.
	script(t, "..", `mkdir '`+dir+`/origin' && tar -c --exclude=.git --exclude=node_modules --exclude=./dist . | tar -x --no-same-owner -C '`+dir+`/origin'`)
	script(t, dir, `
		git -C origin init --quiet && git -C origin add --all
		git -C origin -c user.name=test -c user.email=test@example.com commit --quiet --message=test && git -C origin tag v0.9.9
		git clone --quiet "file://$PWD/origin" clone
		# With a release's flags for all three builds, the code is compiled only once.
		export CGO_ENABLED=0 GOFLAGS="$(go env GOFLAGS) -trimpath"
		(cd clone && GOBIN=$PWD/../installed go install ./cmd/talaria && go run ./scripts/release -o ../dist linux/`+runtime.GOARCH+`)
		(cd dist && sha256sum --check SHA256SUMS)
		mkdir unpacked && tar -x -f dist/talaria_0.9.9_linux_*.tar.gz --strip-components=1 -C unpacked
		rm -rf origin clone
		unpacked/talaria version | grep 'talaria 0.9.9'`)
	notices, err := os.ReadFile(filepath.Join(dir, "unpacked", "THIRD_PARTY_NOTICES.txt"))
	must(t, err)
	wantText(t, string(notices), "==== Go: LICENSE", "==== modernc.org/sqlite ", "==== github.com/spf13/cobra ")

	for _, from := range []string{"unpacked", "installed"} {
		t.Run(from, func(t *testing.T) {
			servers := newFourServers(t)
			to := overStdio(t, servers.home)
			to.Command = filepath.Join(dir, from, "talaria")
			servers.listAndCall(t, startGoSDK(t, handshakeEra, to))
		})
	}
}
