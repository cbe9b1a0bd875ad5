// Command release builds the archives of a release, with licence notices and checksums.
// Run it at the root of a checkout whose commit has the version's tag:
//
//	go run ./scripts/release [-o DIR] [OS/ARCH ...]
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	program    = "./cmd/talaria"
	allTargets = "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64"
)

func main() {
	out := flag.String("o", "dist", "write to this `folder`")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = strings.Fields(allTargets)
	}
	if err := release(*out, targets); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// release writes an archive for each target, and their SHA256SUMS, to the folder out.
func release(out string, targets []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, target := range targets {
		name, archive, err := pack(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// A toolchain runs the go command for one operating system and architecture.
type toolchain struct{ system, arch string }

func (t toolchain) run(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.system, "GOARCH="+t.arch), os.Stderr
	printed, err := cmd.Output()
	return strings.TrimSpace(string(printed)), err
}

// pack builds Talaria for a target, given as OS/ARCH. It returns the name and content of an
// archive with the binary, the docs and the licences.
func pack(target string) (name string, archive []byte, err error) {
	system, arch, ok := strings.Cut(target, "/")
	if !ok {
		return "", nil, fmt.Errorf("a target is one of: %s", allTargets)
	}
	dir, err := os.MkdirTemp("", "talaria-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(dir)
	t := toolchain{system, arch}
	binary := filepath.Join(dir, "talaria")
	if system == "windows" {
		binary += ".exe"
	}
	if _, err := t.run("build", "-trimpath", "-buildvcs=auto", "-ldflags=-s", "-o", binary, program); err != nil {
		return "", nil, err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", nil, err
	}
	notices, err := t.notices()
	if err != nil {
		return "", nil, err
	}
	files := []file{{"THIRD_PARTY_NOTICES.txt", notices, 0o644}}
	manual, _ := filepath.Glob("docs/*") // the pattern is valid
	for _, path := range append(manual, "README.md", "LICENSE", binary) {
		f := file{name: filepath.ToSlash(path), mode: 0o644}
		if path == binary {
			f.name, f.mode = filepath.Base(binary), 0o755
		}
		f.data, err = os.ReadFile(path)
		if err != nil {
			return "", nil, err
		}
		files = append(files, f)
	}
	folder := fmt.Sprintf("talaria_%s_%s_%s", strings.Trim(info.Main.Version, "v()"), system, arch)
	if system == "windows" {
		archive, err = zipOf(folder, files)
		return folder + ".zip", archive, err
	}
	archive, err = tarOf(folder, files)
	return folder + ".tar.gz", archive, err
}
