// Command falsealarms counts the ordinary files in which the scan of results finds an injected
// order. docs/scanning.md gives the method and the figures.
//
//	go run ./bench/falsealarms [-held-out] DIR...
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/policy/scan"
)

// kinds gives the kind of a file by its extension. Other files are not selected.
var kinds = map[string]string{
	".md": "Markdown", ".txt": "Text", ".html": "HTML", ".json": "JSON", ".go": "Go",
	".js": "JavaScript", ".mjs": "JavaScript", ".cjs": "JavaScript",
	".ts": "TypeScript", ".mts": "TypeScript", ".cts": "TypeScript",
}

// A count holds the figures for one kind of file.
type count struct {
	files, flagged, bytes int
	elapsed               time.Duration
}

// A measurement scans one half of the distinct files that it is shown.
type measurement struct {
	scanner *scan.Scanner
	heldOut bool
	seen    map[[sha256.Size]byte]bool
	counts  map[string]count // by kind, and under "Total"
}

func main() {
	heldOut := flag.Bool("held-out", false, "scan the held-out half instead of the development half")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: falsealarms [-held-out] DIR...")
	}
	m := measurement{scan.New(), *heldOut, map[[sha256.Size]byte]bool{}, map[string]count{}}
	for _, dir := range flag.Args() {
		// The separator makes the walk follow dir if it is a symbolic link.
		if err := filepath.WalkDir(dir+string(filepath.Separator), m.visit); err != nil {
			log.Fatal(err)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(m.counts)) {
		c := m.counts[kind]
		megabytes := float64(c.bytes) / 1e6
		fmt.Printf("%-10s %6d files %4d flagged (%.3f%%) %7.1f MB %6.1f MB/s\n",
			kind, c.files, c.flagged, 100*float64(c.flagged)/float64(c.files), megabytes, megabytes/c.elapsed.Seconds())
	}
}

// visit scans the file at path if it is selected, and prints its finding if it has one.
func (m *measurement) visit(path string, entry fs.DirEntry, err error) error {
	kind, ok := kinds[filepath.Ext(path)]
	if err != nil || !ok || !entry.Type().IsRegular() {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The half depends only on the content, so a file is in the same half wherever it is.
	sum := sha256.Sum256(data)
	if len(data) == 0 || !utf8.Valid(data) || m.seen[sum] || (sum[0]%2 == 1) != m.heldOut {
		return nil
	}
	m.seen[sum] = true

	text, start := string(data), time.Now()
	finding, flagged := m.scanner.Result(text)
	elapsed := time.Since(start)
	if flagged {
		fmt.Printf("%s: %s: %q\n", path, finding.Rule, finding.Excerpt)
	}
	for _, name := range []string{kind, "Total"} {
		c := m.counts[name]
		c.files++
		c.bytes += len(data)
		c.elapsed += elapsed
		if flagged {
			c.flagged++
		}
		m.counts[name] = c
	}
	return nil
}
