package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
)

// accountTools is how many tools the remote server lists to each caller.
const accountTools = 50

// measureAccounts measures the peak memory with 1,000 callers, each of whom has a token, a secret for one remote
// server, and a session. It does so with no stream open, and with each session's stream open on both sides.
func (rn *runner) measureAccounts(o options) (rows []row, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	var streams atomic.Bool
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveRemote(w, r, streams.Load()) }))
	defer remote.Close()
	callers := 1000 / (o.shrink * o.shrink)
	h, tokens, err := rn.newAccountsHome(remote.URL, callers)
	if err != nil {
		return nil, err
	}
	for _, which := range []string{"no streams", "open streams"} {
		streams.Store(which == "open streams")
		memory, err := rn.callAsEach(h, tokens, streams.Load())
		if err != nil {
			return nil, err
		}
		rows = append(rows, talariaRow(fmt.Sprintf("%d callers with their own accounts, %s: peak memory (MB)", callers, which), memory))
	}
	return rows, nil
}

// callAsEach starts Talaria, has each caller connect, list and call, and returns its peak memory.
func (rn *runner) callAsEach(h home, tokens []string, withStreams bool) (megabytes float64, err error) {
	defer rn.stopAll()
	e, err := rn.startTalaria(h, "http")
	if err != nil {
		return 0, err
	}
	for i, token := range tokens {
		e.token = token
		c, err := dial(e, false)
		if err != nil {
			return 0, err
		}
		defer c.conn.Close()
		if withStreams {
			stream, err := c.openStream()
			if err != nil {
				return 0, err
			}
			defer stream.Close()
		}
		if err := errors.Join(list(c, 0), c.call("echo", "{}", "Bearer "+secretOf(i)+" called")); err != nil {
			return 0, err
		}
		c.body = bytes.Buffer{}
	}
	return memoryMB(e.pid, "VmHWM")
}

func secretOf(caller int) string { return fmt.Sprintf("secret-of-caller-%d", caller) }

// newAccountsHome returns a home whose one server needs each caller's secret, and the callers' tokens.
func (rn *runner) newAccountsHome(url string, callers int) (h home, tokens []string, err error) {
	h.dir, err = os.MkdirTemp(rn.dir, "home-")
	if err != nil {
		return h, nil, err
	}
	config := fmt.Sprintf("talaria: {limits: {connections: 2000}}\nmcp_servers: {stub: {url: %q, headers: {Authorization: 'Bearer ${caller:KEY}'}}}", url)
	if err := os.WriteFile(filepath.Join(h.dir, "config.yaml"), []byte(config), 0o600); err != nil {
		return h, nil, err
	}
	for i := range callers {
		name := fmt.Sprint("caller", i)
		token, err := rn.output(h, "token", "create", name)
		if err != nil {
			return h, nil, err
		}
		tokens = append(tokens, strings.TrimSpace(string(token)))
		set := rn.command(h, "mcp", "credential", "set", "stub", "KEY", "--caller", name)
		set.Stdin = strings.NewReader(secretOf(i))
		if out, err := set.CombinedOutput(); err != nil {
			return h, nil, fmt.Errorf("%w: %s", err, out)
		}
	}
	h.token = tokens[0]
	return h, tokens, nil
}

// serveRemote is an MCP server on Streamable HTTP that may keep a stream open for each session. The result of each
// call names the credential with which it was made.
func serveRemote(w http.ResponseWriter, r *http.Request, hasStreams bool) {
	if r.Method == http.MethodGet && !hasStreams {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	} else if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush() // A client that has left also ends the wait below.
		<-r.Context().Done()
		return
	}
	var m struct {
		ID     json.RawMessage
		Method string
	}
	if json.NewDecoder(r.Body).Decode(&m) != nil || m.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	result := "{}"
	switch m.Method {
	case "initialize":
		w.Header().Set("Mcp-Session-Id", "session")
		result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"stub","version":"1"}}`
	case "tools/list":
		result = toolList(accountTools)
	case "tools/call":
		result = textResult(`"` + r.Header.Get("Authorization") + ` called"`)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `%s%s,"result":%s}`, idPrefix, m.ID, result)
}
