package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeFile = regexp.MustCompile(`(?i)^(un)?(licen[cs]e|copying|notice|patents)`)

// notices returns the licence texts of Go and of every module that the target links. It fails
// if a module has no licence file.
func (t toolchain) notices() ([]byte, error) {
	root, err := t.run("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	listed, err := t.run("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}", program)
	if err != nil {
		return nil, err
	}
	var all bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(listed+"\nGo\t"+root, "\n"))) {
		module, dir, _ := strings.Cut(line, "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		before := all.Len()
		for _, entry := range entries {
			if entry.IsDir() || !noticeFile.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&all, "==== %s: %s ====\n\n%s\n\n", module, entry.Name(), bytes.TrimSpace(text))
		}
		if all.Len() == before {
			return nil, fmt.Errorf("%s has no licence file", module)
		}
	}
	return all.Bytes(), nil
}
