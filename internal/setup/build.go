package setup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

var notInFolderName = regexp.MustCompile(`[^\pL\pN_-]`)

// InstallDir is where a manifest's repository is cloned.
func InstallDir(home config.Home, name string) string {
	return filepath.Join(home.StateDir(), "mcp-installs", notInFolderName.ReplaceAllString(name, "_"))
}

// BuildSteps lists the commands that [Build] runs in the install folder.
func BuildSteps(install *catalog.Install) [][]string {
	if install == nil {
		return nil
	}
	steps := [][]string{
		{"git", "clone", "--quiet", "--", install.URL, "."},
		{"git", "-c", "advice.detachedHead=false", "checkout", "--quiet", install.Ref, "--"},
	}
	for _, line := range install.Bootstrap {
		shell := proc.Shell(line)
		steps = append(steps, append([]string{shell.Command}, shell.Args...))
	}
	return steps
}

// Build makes a fresh clone in dir and runs its bootstrap commands. If that
// fails, an earlier clone is put back.
func Build(ctx context.Context, install *catalog.Install, dir string, environ []string, output *os.File) error {
	// The build runs in dir itself, and not in a temporary folder, because build tools record their
	// folder's path.
	earlier := dir + ".earlier-" + rand.Text()
	moveErr := os.Rename(dir, earlier)
	if moveErr != nil && !errors.Is(moveErr, fs.ErrNotExist) {
		return moveErr
	}
	err := os.MkdirAll(dir, 0o700)
	for _, step := range BuildSteps(install) {
		if err != nil {
			break
		}
		if err = proc.Run(ctx, proc.Spec{Command: step[0], Args: step[1:], Dir: dir, Env: environ, Stderr: output}, output); err != nil {
			err = fmt.Errorf("%s: %w", CommandLine(step...), err)
		}
	}
	if err == nil {
		return os.RemoveAll(earlier)
	}
	err = errors.Join(err, os.RemoveAll(dir))
	if moveErr == nil {
		err = errors.Join(err, os.Rename(earlier, dir))
	}
	return err
}
