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
)

// accountTools is how many tools the remote server lists to each caller.
const accountTools = 50

// measureAccounts measures the peak memory with 1,000 callers, each of whom has a token, a secret for one remote
// server, and an open session with its stream.
func (rn *runner) measureAccounts(o options) ([]row, error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	remote := httptest.NewServer(http.HandlerFunc(serveRemote))
	defer remote.Close()
	defer rn.stopAll() // The remote server can't close before Talaria has ended its streams.
	callers := 1000 / (o.shrink * o.shrink)
	h, tokens, err := rn.newAccountsHome(remote.URL, callers)
	if err != nil {
		return nil, err
	}
	e, err := rn.startTalaria(h, "http")
	if err != nil {
		return nil, err
	}
	for i, token := range tokens {
		e.token = token
		c, err := dial(e, false)
		if err != nil {
			return nil, err
		}
		defer c.conn.Close()
		stream, err := c.openStream()
		if err != nil {
			return nil, err
		}
		defer stream.Close()
		if err := errors.Join(list(c, 0), c.call("echo", "{}", "Bearer "+secretOf(i)+" called")); err != nil {
			return nil, err
		}
		c.body = bytes.Buffer{}
	}
	memory, err := memoryMB(e.pid, "VmHWM")
	return []row{talariaRow(fmt.Sprintf("%d callers with their own accounts: peak memory (MB)", callers), memory)}, err
}

func secretOf(caller int) string { return fmt.Sprintf("secret-of-caller-%d", caller) }

// newAccountsHome returns a home whose one server needs each caller's secret, and the callers' tokens.
func (rn *runner) newAccountsHome(url string, callers int) (h home, tokens []string, err error) {
	if h.dir, err = os.MkdirTemp(rn.dir, "home-"); err != nil {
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

// serveRemote is an MCP server on Streamable HTTP that keeps a stream open for each session. The result of each
// call names the credential with which it was made.
func serveRemote(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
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
