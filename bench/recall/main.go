// Command recall measures tool search on JSON Lines files of tools and labelled
// queries. docs/tool-search.md gives their form, and the results.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxHits is the number of search results that are considered for each query.
const maxHits = 5

type query struct {
	Query  string      `json:"query"`
	Level  int         `json:"level"`
	Accept [][2]string `json:"accept"` // the correct tools, each as its server and name
}

func main() {
	tools := flag.String("tools", "", "the `file` of tools")
	queries := flag.String("queries", "", "the `file` of queries")
	level := flag.Int("level", 0, "use only the queries of this level")
	answers := flag.Bool("answers", false, "print what tool_search would answer to each query, as JSON strings, and no figures")
	flag.Parse()
	if err := run(os.Stdout, *tools, *queries, *level, *answers); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, toolsPath, queriesPath string, level int, answers bool) error {
	tools, toolsErr := readLines[json.RawMessage](toolsPath)
	queries, queriesErr := readLines[query](queriesPath)
	if err := errors.Join(toolsErr, queriesErr); err != nil {
		return err
	}
	queries = slices.DeleteFunc(queries, func(q query) bool { return level != 0 && q.Level != level })
	offered := buildEntries(tools)
	index := search.NewIndex(offered)
	// These hold the rank of the first correct hit, or -1, for the odd and the even queries.
	var halves [2][]int
	for i, q := range queries {
		hits := index.Search(q.Query, maxHits, func(*registry.Entry) bool { return true })
		halves[i%2] = append(halves[i%2], slices.IndexFunc(hits, func(e *registry.Entry) bool {
			return slices.Contains(q.Accept, [2]string{e.Server, e.Item.Name})
		}))
		if answers {
			var lines []string
			for _, e := range hits {
				lines = append(lines, search.Signature(e))
			}
			fmt.Fprintf(out, "%s\n", wire.Quote(strings.Join(lines, "\n")))
		}
	}
	if !answers {
		fmt.Fprintf(out, "%d of %d tools offered\n", len(offered), len(tools))
		report(out, "odd", halves[0])
		report(out, "even", halves[1])
		report(out, "all", slices.Concat(halves[:]...))
	}
	return nil
}

func readLines[T any](path string) ([]T, error) {
	text, err := os.ReadFile(path)
	var rows []T
	for line := range bytes.Lines(text) {
		var row T
		if err := json.Unmarshal(line, &row); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(rows)+1, err)
		}
		rows = append(rows, row)
	}
	return rows, err
}

// buildEntries passes tools through the registry as if their servers had listed them, and
// returns the entries that a client would be offered.
func buildEntries(tools []json.RawMessage) []*registry.Entry {
	var servers []string
	listed := map[string][]json.RawMessage{}
	for _, tool := range tools {
		server := wire.Fields(tool).Text("server")
		if listed[server] == nil {
			servers = append(servers, server)
		}
		listed[server] = append(listed[server], tool)
	}
	var sources []registry.Source
	for _, server := range servers {
		listing := new(registry.Listing)
		listing.Items[registry.Tool] = registry.ParseItems(registry.Tool, listed[server])
		sources = append(sources, registry.Source{Config: &config.Server{Name: server, ToolName: "mcp_{server}_{tool}"}, Listing: listing})
	}
	return slices.Collect(registry.Build(sources, nil, 0).Visible(registry.Tool, registry.LocalUser().Scope))
}

// report prints the percentage of queries whose correct tool came first, and within the first
// maxHits.
func report(out io.Writer, rows string, ranks []int) {
	recall := func(at int) float64 {
		hits := slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return rank < 0 || rank >= at })
		return 100 * float64(len(hits)) / float64(len(ranks))
	}
	fmt.Fprintf(out, "%s: %d queries, recall %.1f at 1, %.1f at %d\n", rows, len(ranks), recall(1), recall(maxHits), maxHits)
}
