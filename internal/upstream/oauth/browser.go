package oauth

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A Browser opens an address for the user. It may block until ctx ends.
type Browser func(ctx context.Context, address string) error

// FindBrowser returns $BROWSER, or else the desktop's browser, or nil if there is no desktop.
// getenv may know variables that environ lacks, because editors often start programs with few.
func FindBrowser(environ []string, getenv func(string) string) Browser {
	commands := browserCommands(runtime.GOOS, getenv)
	if commands == nil {
		return nil
	}
	return func(ctx context.Context, address string) (err error) {
		environ := slices.Clone(environ)
		for _, name := range []string{"DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "XAUTHORITY"} {
			if value := getenv(name); value != "" {
				environ = append(environ, name+"="+value)
			}
		}
		for _, command := range commands {
			if err = launch(ctx, command, address, environ); err == nil {
				break
			}
		}
		return err
	}
}

// browserCommands returns the commands to try, each as it would be typed.
func browserCommands(goos string, getenv func(string) string) []string {
	switch chosen := strings.TrimSpace(getenv("BROWSER")); {
	case chosen != "":
		return filepath.SplitList(chosen)
	case getenv("SSH_CONNECTION")+getenv("SSH_CLIENT")+getenv("SSH_TTY") != "":
		return nil
	case goos == "darwin":
		return []string{"/usr/bin/open"}
	case goos == "windows":
		return []string{"rundll32 url.dll,FileProtocolHandler"}
	case getenv("DISPLAY")+getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open"}
	}
	return nil
}

// launch runs a browser command without a shell, and gives it none of our streams. The address
// replaces %s in the command, or is appended. The browser belongs to the user, so it outlives
// ctx, as does the goroutine that waits for it.
func launch(ctx context.Context, command, address string, environ []string) error {
	words := strings.Fields(command)
	if _, err := exec.LookPath(command); err == nil || len(words) == 0 { // The command may be a path with spaces.
		words = []string{command}
	}
	if !strings.Contains(command, "%s") {
		words = append(words, "%s")
	}
	for i := 1; i < len(words); i++ {
		words[i] = strings.ReplaceAll(words[i], "%s", address)
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = environ
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		return err
	case <-ctx.Done():
		return nil
	}
}
