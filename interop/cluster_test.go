package interop

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/pgtest"
)

// A cluster is replicas with one config and one database, and a home each.
type cluster struct {
	t        *testing.T
	database *pgtest.Server
	config   string
	environ  []string
}

func newCluster(t *testing.T, config string) *cluster {
	database, err := pgtest.New()
	must(t, err)
	t.Cleanup(database.Close)
	return &cluster{t, database, config, append(os.Environ(), "TALARIA_DATABASE="+database.Schema(t), "TALARIA_DATABASE_KEY="+rand.Text()+rand.Text())}
}

func (c *cluster) newHome() string {
	home := c.t.TempDir()
	must(c.t, os.WriteFile(filepath.Join(home, "config.yaml"), []byte(c.config), 0o600))
	return home
}

// runIn returns a command's stdout, and its stderr within the error.
func (c *cluster) runIn(home string, environ []string, args ...string) (string, error) {
	cmd := command(stepContext(c.t), program("talaria"), append([]string{"--home", home}, args...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = environ, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s%s", args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// run runs a command that must succeed, as if on another machine.
func (c *cluster) run(args ...string) string {
	c.t.Helper()
	out, err := c.runIn(c.newHome(), c.environ, args...)
	must(c.t, err)
	return out
}

type replica struct {
	*daemon
	process *os.Process
	url     string
	home    string
}

func (c *cluster) start(flags ...string) replica {
	home := c.newHome()
	cmd := command(c.t.Context(), program("talaria"), append([]string{"--home", home, "serve", "--http", "127.0.0.1:0"}, flags...)...)
	cmd.Env = c.environ
	d := startDaemon(c.t, cmd)
	r := replica{d, cmd.Process, d.origin(c.t), home}
	d.await(c.t, r.readinessIs(http.StatusOK))
	return r
}

func (r replica) readinessIs(status int) func() bool {
	return func() bool {
		res, err := http.Get(r.url + "/readyz")
		return err == nil && res.Body.Close() == nil && res.StatusCode == status
	}
}

func (r replica) kill(t *testing.T) {
	must(t, r.process.Kill())
	<-r.exited
}

// startLoadBalancer starts nginx with the configuration that the documentation gives.
func startLoadBalancer(t *testing.T, replicas ...replica) (url string) {
	page, err := os.ReadFile("../docs/deploy.md")
	must(t, err)
	_, block, _ := strings.Cut(string(page), "```nginx\n")
	block, _, _ = strings.Cut(block, "```")
	n := 0
	block = regexp.MustCompile(`10\.0\.0\.\d:8080`).ReplaceAllStringFunc(block, func(string) string {
		n++
		return strings.TrimPrefix(replicas[n-1].url, "http://")
	})
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address, dir := free.Addr().String(), t.TempDir()
	if n != len(replicas) || !strings.Contains(block, "listen 127.0.0.1:8000;") {
		t.Fatalf("the example has changed:\n%s", block)
	}
	const config = `daemon off; master_process off; pid pid; events {}
		http { access_log off; client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
		`
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config+strings.Replace(block, "127.0.0.1:8000", address, 1)+"}\n"), 0o600))
	nginx, _ := exec.LookPath("nginx")
	must(t, free.Close())
	startDaemon(t, command(t.Context(), cmp.Or(nginx, "/usr/sbin/nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")).await(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}

func awaitThat(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A caller speaks raw HTTP, so that a test can choose each request's replica.
// Without a session it is of the stateless era.
type caller struct {
	token, session string
	capabilities   string // of the stateless era
}

type rpc struct {
	ID                    json.RawMessage
	Method                string
	Params, Result, Error json.RawMessage
}

type statusError int

func (s statusError) Error() string { return fmt.Sprint("HTTP ", int(s)) }

func (c caller) do(ctx context.Context, verb, url string, message object) (*http.Response, error) {
	var body []byte
	header := http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if c.session != "" {
		header.Set("Mcp-Session-Id", c.session)
	} else if params, _ := message["params"].(object); params != nil && message["method"] != "initialize" {
		const prefix = "io.modelcontextprotocol/"
		params = maps.Clone(params)
		message["params"] = params
		params["_meta"] = object{prefix + "protocolVersion": statelessEra, prefix + "clientCapabilities": json.RawMessage(cmp.Or(c.capabilities, `{"elicitation":{}}`))}
		header.Set("Mcp-Protocol-Version", statelessEra)
		header.Set("Mcp-Method", fmt.Sprint(message["method"]))
		header.Set("Mcp-Name", fmt.Sprint(cmp.Or(params["name"], params["taskId"])))
	}
	if message != nil {
		message["jsonrpc"] = "2.0"
		body, _ = json.Marshal(message)
	}
	req, err := http.NewRequestWithContext(ctx, verb, url+"/mcp", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	res, err := http.DefaultClient.Do(req)
	if err == nil && res.StatusCode >= 300 {
		res.Body.Close()
		return nil, statusError(res.StatusCode)
	}
	return res, err
}

// send sends a message that expects no response.
func (c caller) send(ctx context.Context, verb, url string, message object) error {
	res, err := c.do(ctx, verb, url, message)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// readAll gives each message of a response, JSON or a stream, to take.
func readAll(body io.Reader, take func(rpc)) {
	for lines := bufio.NewScanner(body); lines.Scan(); {
		var m rpc
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data:")), &m) == nil {
			take(m)
		}
	}
}

var errWrongAnswer = errors.New("an answer was doubled, or was another request's")

// request returns the result or error as text. onMessage, if set, gets the messages before it.
func (c caller) request(ctx context.Context, url, id, method string, params object, onMessage func(rpc)) (answer string, err error) {
	res, err := c.do(ctx, http.MethodPost, url, object{"id": id, "method": method, "params": params})
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	err = io.ErrUnexpectedEOF
	readAll(res.Body, func(m rpc) {
		switch {
		case m.Method != "" && onMessage != nil:
			onMessage(m)
		case m.Method != "":
		case answer != "" || string(m.ID) != `"`+id+`"`:
			answer, err = "wrong", errWrongAnswer
		default:
			answer, err = string(m.Result)+string(m.Error), nil
		}
	})
	return answer, err
}

func (c caller) ask(t *testing.T, url, method string, params object) string {
	t.Helper()
	answer, err := c.request(stepContext(t), url, rand.Text(), method, params, nil)
	must(t, err)
	return answer
}

func (c caller) inSession(t *testing.T, url string, capabilities object) caller {
	t.Helper()
	res, err := c.do(stepContext(t), http.MethodPost, url, object{"id": 0, "method": "initialize", "params": object{"protocolVersion": handshakeEra, "capabilities": capabilities}})
	must(t, err)
	defer res.Body.Close()
	c.session = res.Header.Get("Mcp-Session-Id")
	return c
}

// listen opens the session's GET stream. The channel is closed when that ends.
func (c caller) listen(t *testing.T, url string) <-chan rpc {
	t.Helper()
	res, err := c.do(stepContext(t), http.MethodGet, url, nil) //nolint:bodyclose // the goroutine closes it
	must(t, err)
	received := make(chan rpc, 1024)
	go func() {
		defer close(received)
		defer res.Body.Close()
		readAll(res.Body, func(m rpc) { received <- m })
	}()
	return received
}

func tool(name string, arguments object) object { return object{"name": name, "arguments": arguments} }

// elicitingCall is a call in which the server asks the client about text.
func elicitingCall(server, text string) object {
	schema := object{"type": "object", "properties": object{"name": object{"type": "string"}}}
	return tool("mcp_"+server+"_ask", object{"method": "elicitation/create", "params": object{"message": text, "requestedSchema": schema}})
}

func accept(name string) object { return object{"action": "accept", "content": object{"name": name}} }

// retryOf answers an input_required result. It is nil for any other.
func retryOf(call object, result, name string) object {
	var asked struct {
		RequestState  string
		InputRequests object
	}
	if json.Unmarshal([]byte(result), &asked) != nil || asked.RequestState == "" {
		return nil
	}
	for key := range asked.InputRequests {
		asked.InputRequests[key] = accept(name)
	}
	return object{"name": call["name"], "arguments": call["arguments"], "requestState": asked.RequestState, "inputResponses": asked.InputRequests}
}
