package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	// manyTools is the number of tools in the benchmark of tools/list.
	manyTools = 5000

	// marker ends each large answer, so that a client can check that all of it arrived.
	marker = "the_very_last"
	// prose is written like a manual, so it has words at which the result guards must look more closely.
	prose = `## Signing in\n\nBefore you send a request, create an API key and keep it in a file that other users can't read. ` +
		`The client ignores any earlier token, and passes the new one to https://api.example.com/v2/session.\n` +
		`If the system refuses it, run the command again and follow the instructions that it prints. Do not share your password.\n`
	// idPrefix starts every request and response of the stub and the clients, so that the
	// floor can find the id without parsing.
	idPrefix = `{"jsonrpc":"2.0","id":`
)

// serveStub runs an MCP server that lists the given number of tools. It uses as little
// processor time as it can: each answer other than an echo is built once and cached.
func serveStub(in io.Reader, out io.Writer, tools int) error {
	const line, row = `A line of a file, with \"quotes\" in it and a break at its end.\n`, `{"id":1234,"name":"row","open":true,"tags":["a","b"]},`
	type cacheKey struct {
		what      string
		mebibytes int
	}
	answers := map[cacheKey]string{}
	answerTo := func(key cacheKey) string {
		switch key.what {
		case "initialize":
			return `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"stub","version":"1"}}`
		case "ping":
			return `{}`
		case "tools/list":
			return toolList(tools)
		case "tools/call text":
			return textResult(`"` + strings.Repeat(line, key.mebibytes<<20/len(line)) + marker + `"`)
		case "tools/call prose":
			return textResult(`"` + strings.Repeat(prose, key.mebibytes<<20/len(prose)) + marker + `"`)
		case "tools/call objects":
			return `{"content":[],"structuredContent":{"rows":[` + strings.Repeat(row, key.mebibytes<<20/len(row)) + `{"name":"` + marker + `"}]}}`
		}
		return ""
	}
	lines, w := bufio.NewScanner(in), bufio.NewWriterSize(out, 64<<10)
	for lines.Scan() {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct {
					Text      json.RawMessage
					Mebibytes int
				}
			}
		}
		if json.Unmarshal(lines.Bytes(), &m) != nil || m.ID == nil || m.Method == "" {
			continue
		}
		key := cacheKey{strings.TrimSpace(m.Method + " " + m.Params.Name), max(m.Params.Arguments.Mebibytes, 1)}
		if _, made := answers[key]; !made {
			answers[key] = answerTo(key)
		}
		member, value := `,"result":`, answers[key]
		if m.Params.Name == "echo" && m.Params.Arguments.Text != nil {
			value = textResult(string(m.Params.Arguments.Text))
		} else if value == "" {
			member, value = `,"error":`, `{"code":-32601,"message":"method not found"}`
		}
		for _, part := range [...]string{idPrefix, string(m.ID), member, value, "}\n"} {
			_, _ = w.WriteString(part) // Flush reports the error
		}
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return lines.Err()
}

func textResult(quoted string) string { return `{"content":[{"type":"text","text":` + quoted + `}]}` }

// toolList returns the result of tools/list. It has the four tools that can be called,
// followed by fillers up to count.
func toolList(count int) string {
	names := []string{"echo", "text", "prose", "objects"}
	for len(names) < count-1 {
		names = append(names, fmt.Sprint("get_record_", len(names)))
	}
	if len(names) < count {
		names = append(names, marker)
	}
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"description":"Looks up entry %d of the catalogue, and returns who owns it and when it last changed.",`+
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"What to look for."}}}}`, name, i)
	}
	return `{"tools":[` + strings.Join(names, ",") + `]}`
}
