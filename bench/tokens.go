package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// This file counts the tokens of three tasks on real servers. No model takes part: each task lists the calls
// that a model would make.

// measureTokens counts what a model reads and writes for each task with plain tools, tool search and scripts.
func (rn *runner) measureTokens(o options) (rows []row, err error) {
	if o.nodeModules == "" {
		return nil, errors.New("it needs -node-modules; docs/performance.md says what to install")
	}
	data, err := filepath.EvalSymlinks(rn.dir)
	if err != nil {
		return nil, err
	}
	data = filepath.Join(data, "data")
	tasks, err := writeTasks(data)
	if err != nil {
		return nil, err
	}
	h, err := rn.newTasksHome(o.nodeModules, data)
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		read, written := row{Title: t.title + ": tokens read"}, row{Title: t.title + ": tokens written"}
		for _, way := range t.ways() {
			conversation, err := rn.play(h, way)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", t.title, way.name, err)
			}
			counts, err := rn.countTokens(o.nodeModules, conversation.read.String(), conversation.written.String())
			if err != nil {
				return nil, err
			}
			read.addCount(way.name, counts[0])
			written.addCount(way.name, counts[1])
		}
		rows = append(rows, read, written)
	}
	return rows, nil
}

// addCount adds a cell whose figure is the same in every round.
func (r *row) addCount(name string, count float64) {
	first := count
	if len(r.Cells) > 0 {
		first = r.Cells[0].Median
	}
	r.Cells = append(r.Cells, newCell(name, []float64{count}, []float64{first}))
}

// newTasksHome returns a home with the servers of the sharing rows and a SQLite server, on the files in data.
func (rn *runner) newTasksHome(nodeModules, data string) (h home, err error) {
	servers, err := rn.npmServers(nodeModules)
	if err != nil {
		return h, err
	}
	dbhub, err := filepath.Abs(filepath.Join(nodeModules, "@bytebase", "dbhub", "dist", "index.js"))
	if err != nil {
		return h, err
	}
	if _, err := os.Stat(dbhub); err != nil {
		return h, fmt.Errorf("%w; docs/performance.md says what to install", err)
	}
	node := servers[0].command[0]
	servers = append(servers, sharedServer{name: "db", command: []string{node, dbhub, "--dsn", "sqlite://" + filepath.Join(data, databaseFile)}})
	for i, s := range servers {
		switch s.name {
		case "filesystem":
			servers[i].command = []string{node, s.command[1], data}
		case "memory":
			servers[i].keys = fmt.Sprintf("env: {MEMORY_FILE_PATH: %q}", filepath.Join(data, graphFile))
		}
	}
	return rn.newSharingHome(servers)
}

// A conversation is all that a model reads and writes of tools during a task.
type conversation struct{ read, written strings.Builder }

// play makes the calls of one way to do a task, through a new Talaria.
func (rn *runner) play(h home, w way) (*conversation, error) {
	defer rn.stopAll()
	c, err := rn.connectTo(h, w.flags...)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Result struct {
			Instructions string
			Tools        []struct {
				Name        string          `json:"name"`
				Description string          `json:"description"`
				InputSchema json.RawMessage `json:"inputSchema"`
			}
			Content []struct{ Text string }
			IsError bool
		}
	}
	if err := json.Unmarshal(c.body.Bytes(), &answer); err != nil { // This is the answer to initialize.
		return nil, err
	}
	if _, err := c.request("tools/list", "", "", "inputSchema"); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(c.body.Bytes(), &answer); err != nil {
		return nil, err
	}
	talk := new(conversation)
	talk.read.WriteString(answer.Result.Instructions + toJSON(answer.Result.Tools))
	for _, s := range w.steps {
		talk.written.WriteString(s.tool + toJSON(s.arguments) + "\n")
		if err := c.call(s.tool, toJSON(s.arguments), `"content"`); err != nil {
			return nil, err
		}
		answer.Result.Content = nil
		if err := json.Unmarshal(c.body.Bytes(), &answer); err != nil {
			return nil, err
		}
		before := talk.read.Len()
		for _, block := range answer.Result.Content {
			talk.read.WriteString(block.Text + "\n")
		}
		text := talk.read.String()[before:]
		if answer.Result.IsError || !strings.Contains(text, s.want) {
			return nil, fmt.Errorf("%s failed, or its result lacks %q: %.500s", s.tool, s.want, text)
		}
	}
	return talk, nil
}

// toJSON encodes a value as a model would see it, without escapes for HTML.
func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // The tasks' values always encode.
	return strings.TrimSpace(text.String())
}

// countTokens returns the number of tokens in each text, in js-tiktoken's encoding o200k_base.
func (rn *runner) countTokens(nodeModules string, texts ...string) (counts []float64, err error) {
	const program = `const encoding = require("js-tiktoken").getEncoding("o200k_base")
		const texts = JSON.parse(require("fs").readFileSync(0, "utf8"))
		console.log(JSON.stringify(texts.map(text => encoding.encode(text).length)))`
	var stderr bytes.Buffer
	cmd := exec.CommandContext(rn.ctx, "node", "--input-type=commonjs", "-e", program)
	cmd.Dir, cmd.Stdin, cmd.Stderr = nodeModules, strings.NewReader(toJSON(texts)), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("counting tokens: %w: %s", err, &stderr)
	}
	err = json.Unmarshal(output, &counts)
	return counts, err
}
