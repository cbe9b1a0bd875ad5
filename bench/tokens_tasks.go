package main

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // for the tasks' database
)

const databaseFile, graphFile = "shop.db", "graph.jsonl"

// A step is one call of a model, with a text that its result must contain.
type step struct {
	tool      string
	arguments object
	want      string
}

type object = map[string]any

// A task is a question that takes a few tools to answer.
type task struct {
	title    string
	searches []step // find its tools
	calls    []step // fetch all that a model needs to work the answer out by itself
	scripts  []step // the first looks at a sample of the data, and the last must give the right answer
}

// A way is how a model does a task when Talaria has certain flags.
type way struct {
	name  string
	flags []string
	steps []step
}

func (t task) ways() []way {
	var wrapped []step
	for _, s := range t.calls {
		wrapped = append(wrapped, step{"tool_call", object{"name": s.tool, "arguments": s.arguments}, s.want})
	}
	return []way{
		{"plain", nil, t.calls},
		{"search", []string{"--tool-search"}, slices.Concat(t.searches, wrapped)},
		{"scripts", []string{"--scripts"}, slices.Concat(t.searches, t.scripts)},
	}
}

func searchStep(query, tool string) step { return step{"tool_search", object{"query": query}, tool} }

func scriptStep(code, want string) step { return step{"tool_script", object{"code": code}, want} }

// A taskData collects the tasks' files and the SQL of their database. Its numbers come from a fixed seed.
type taskData struct {
	*rand.Rand
	files map[string]string
	sql   strings.Builder
}

// writeTasks writes the data of the tasks to a folder, and returns the tasks.
func writeTasks(dir string) ([]task, error) {
	d := &taskData{Rand: rand.New(rand.NewPCG(1, 2)), files: map[string]string{}}
	tasks := []task{d.lateFees(), d.failingRoutes(), d.ticketsByTeam()}
	for name, text := range d.files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return nil, err
		}
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	_, err = db.Exec("BEGIN;" + d.sql.String() + "COMMIT;")
	return tasks, errors.Join(err, db.Close())
}

// prose returns a text of that many random words.
func (d *taskData) prose(count int) string {
	words := strings.Fields("the supplier shall deliver goods to customer within days of each order and any notice must be in writing unless both parties agree")
	text := make([]string, count)
	for i := range text {
		text[i] = words[d.IntN(len(words))]
	}
	return strings.Join(text, " ") + "."
}

// lateFees asks for the sum of the late fees on unpaid invoices. Each customer's rate is in its contract.
func (d *taskData) lateFees() task {
	d.sql.WriteString("CREATE TABLE invoices (customer TEXT, amount INTEGER, paid INTEGER);")
	var paths []string
	total := 0
	for i := range 200 {
		customer, rate, unpaid := fmt.Sprintf("c%03d", i), 1+d.IntN(5), 0
		path := "contracts/" + customer + ".md"
		d.files[path] = fmt.Sprintf("# Contract with %s\n\n%s\n\nLate fee: %d%%\n\n%s\n", customer, d.prose(250), rate, d.prose(250))
		for range 10 {
			amount, paid := 100*(1+d.IntN(50)), d.IntN(30) > 0
			fmt.Fprintf(&d.sql, "INSERT INTO invoices VALUES ('%s', %d, %t);", customer, amount, paid)
			if !paid {
				unpaid += amount
			}
		}
		if unpaid > 0 {
			paths = append(paths, path)
			total += unpaid * rate / 100
		}
	}
	const query = "SELECT customer, SUM(amount) AS due FROM invoices WHERE NOT paid GROUP BY customer"
	return task{
		title:    fmt.Sprintf("Late fees, from SQLite and %d contracts", len(paths)),
		searches: []step{searchStep("run a sql query", "mcp_db_execute_sql"), searchStep("read text files", "mcp_filesystem_read_multiple_files")},
		calls: []step{
			{"mcp_db_execute_sql", object{"sql": query}, "due"},
			{"mcp_filesystem_read_multiple_files", object{"paths": paths}, "Late fee"},
		},
		scripts: []step{
			scriptStep(`return [await tools.mcp_db_execute_sql({sql: "`+query+` LIMIT 1"}), await tools.mcp_filesystem_read_text_file({path: "contracts/c000.md"})]`, "Late fee"),
			scriptStep(`const {data} = await tools.mcp_db_execute_sql({sql: "`+query+`"})
const fees = await Promise.all(data.statements[0].rows.map(async ({customer, due}) => {
  const {content} = await tools.mcp_filesystem_read_text_file({path: "contracts/" + customer + ".md"})
  return due * content.match(/Late fee: (\d+)%/)[1] / 100
}))
return {total: fees.reduce((a, b) => a + b)}`, fmt.Sprintf(`{"total":%d}`, total)),
		},
	}
}

// failingRoutes asks how many requests to each route failed, in a week of logs.
func (d *taskData) failingRoutes() task {
	routes, failures := []string{"/cart", "/login", "/orders", "/search"}, map[string]int{}
	var paths []string
	for day := 1; day <= 7; day++ {
		var log strings.Builder
		for minute := range 300 {
			route, status := routes[d.IntN(len(routes))], 200
			if d.IntN(20) == 0 {
				status = 500
				failures[route]++
			}
			fmt.Fprintf(&log, "2026-03-%02dT%02d:%02d:00Z GET %s %d %dms\n", day, minute/60, minute%60, route, status, d.IntN(900))
		}
		paths = append(paths, fmt.Sprintf("logs/day%d.log", day))
		d.files[paths[day-1]] = log.String()
	}
	return task{
		title:    "Failures by route, from 2,100 lines of logs",
		searches: []step{searchStep("list a directory", "mcp_filesystem_list_directory"), searchStep("read text files", "mcp_filesystem_read_multiple_files")},
		calls: []step{
			{"mcp_filesystem_list_directory", object{"path": "logs"}, "day7.log"},
			{"mcp_filesystem_read_multiple_files", object{"paths": paths}, " 500 "},
		},
		scripts: []step{
			scriptStep(`const listing = (await tools.mcp_filesystem_list_directory({path: "logs"})).content
return [listing, await tools.mcp_filesystem_read_text_file({path: "logs/" + listing.match(/\S+\.log/)[0], head: 3})]`, "GET"),
			scriptStep(`const {content} = await tools.mcp_filesystem_read_multiple_files({paths: [1, 2, 3, 4, 5, 6, 7].map(n => "logs/day" + n + ".log")})
const counts = {}
for (const [, route] of content.matchAll(/GET (\S+) 5\d\d /g)) counts[route] = (counts[route] ?? 0) + 1
return Object.entries(counts).sort()`, sortedPairs(failures)),
		},
	}
}

// ticketsByTeam asks how many open tickets each team has. A knowledge graph says who is in which team.
func (d *taskData) ticketsByTeam() task {
	d.sql.WriteString("CREATE TABLE tickets (assignee TEXT, open INTEGER);")
	teams, open := []string{"billing", "mobile", "platform", "support"}, map[string]int{}
	var graph strings.Builder
	for i := range 200 {
		person, team := fmt.Sprint("person", i), teams[d.IntN(len(teams))]
		fmt.Fprintln(&graph, toJSON(object{"type": "entity", "name": person, "entityType": "person", "observations": []string{d.prose(12), d.prose(12)}}))
		fmt.Fprintln(&graph, toJSON(object{"type": "relation", "from": person, "to": team, "relationType": "member_of"}))
		for range 5 {
			isOpen := d.IntN(4) == 0
			fmt.Fprintf(&d.sql, "INSERT INTO tickets VALUES ('%s', %t);", person, isOpen)
			if isOpen {
				open[team]++
			}
		}
	}
	d.files[graphFile] = graph.String()
	const query = "SELECT assignee, COUNT(*) AS n FROM tickets WHERE open GROUP BY assignee"
	return task{
		title:    "Tickets by team, from SQLite and a graph of 200 people",
		searches: []step{searchStep("run a sql query", "mcp_db_execute_sql"), searchStep("read the knowledge graph", "mcp_memory_read_graph")},
		calls:    []step{{"mcp_db_execute_sql", object{"sql": query}, "assignee"}, {"mcp_memory_read_graph", object{}, "member_of"}},
		scripts: []step{
			scriptStep(`return [await tools.mcp_db_execute_sql({sql: "`+query+` LIMIT 1"}), (await tools.mcp_memory_read_graph()).relations[0]]`, "member_of"),
			scriptStep(`const [{data}, {relations}] = await Promise.all([tools.mcp_db_execute_sql({sql: "`+query+`"}), tools.mcp_memory_read_graph()])
const teamOf = new Map(relations.map(r => [r.from, r.to])), counts = {}
for (const {assignee, n} of data.statements[0].rows) counts[teamOf.get(assignee)] = (counts[teamOf.get(assignee)] ?? 0) + n
return Object.entries(counts).sort()`, sortedPairs(open)),
		},
	}
}

// sortedPairs returns counts as a script's Object.entries(counts).sort() does.
func sortedPairs(counts map[string]int) string {
	var pairs [][]any
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		pairs = append(pairs, []any{name, counts[name]})
	}
	return toJSON(pairs)
}
