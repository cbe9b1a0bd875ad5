package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A serverKind is a server's era and transport.
type serverKind struct{ http, stateless bool }

func serverKinds() map[string]serverKind {
	return map[string]serverKind{"stdio": {}, "http": {http: true}, "stateless stdio": {stateless: true}, "stateless http": {true, true}}
}

func (k serverKind) start(t testing.TB, spec mcptest.Spec) *mcptest.Server {
	if k.stateless {
		spec.Versions = []string{mcptest.Stateless}
	}
	if k.http {
		return mcptest.HTTP(t, spec)
	}
	return mcptest.Stdio(t, spec)
}

// eachPairing runs a parallel subtest for each era and transport of both sides.
func eachPairing(t *testing.T, test func(t *testing.T, w clientMode, k serverKind)) {
	eachClientMode(t, func(t *testing.T, w clientMode) {
		each(t, serverKinds(), func(t *testing.T, k serverKind) { test(t, w, k) })
	})
}

// eachEraPairing is eachPairing for behaviour that does not depend on the transport.
func eachEraPairing(t *testing.T, test func(t *testing.T, w clientMode, k serverKind)) {
	each(t, map[string]clientMode{"handshake": overStdio, "stateless": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		each(t, map[string]serverKind{"handshake": {}, "stateless": {true, true}}, func(t *testing.T, k serverKind) { test(t, w, k) })
	})
}

const (
	reservedKey = "io.modelcontextprotocol/"
	inParallel  = "supports_parallel_tool_calls: true"
	accepted    = `{"action":"accept","content":{"name":"Ada"}}`
)

func callParams(tool, arguments string) string {
	return fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments)
}

// retryWith returns the params that answer each of a result's input requests.
func retryWith(params string, result value, answer string) string {
	responses := value("{}")
	for key := range result.at("inputRequests").byKey() {
		responses = responses.with(toJSON(key) + ":" + answer)
	}
	retry := value(params).with(`"inputResponses":` + string(responses))
	if state := result.at("requestState"); state != "" {
		retry = retry.with(`"requestState":` + string(state))
	}
	return string(retry)
}

// requestAndAnswer makes a request, gives every server request the same answer as the client's
// era does, and returns the final reply and the server requests.
func (c *client) requestAndAnswer(method, params, answer string) (final reply, requests []value) {
	c.t.Helper()
	for p := c.send(method, params); ; {
		next := c.take("a question or the reply", func(e envelope) bool {
			return e.method == "" && e.id == p.id || e.method != "" && e.id != ""
		})
		switch result := next.at("result"); {
		case next.at("method") != "":
			wantEqual(c.t, "a stateless client got a request", c.mode.stateless(), false)
			requests = append(requests, next)
			c.respond(next, `"result":`+answer)
		case result.str("resultType") == "input_required":
			wantEqual(c.t, "a handshake client got input_required", c.mode.stateless(), true)
			for _, question := range result.at("inputRequests").byKey() {
				requests = append(requests, question)
			}
			p = c.send(method, retryWith(params, result, answer))
		default:
			return reply{next, c.t}, requests
		}
	}
}

// listenFor opens a subscriptions/listen, and returns it with the agreed filter.
func (c *client) listenFor(filter string) (pending, value) {
	c.t.Helper()
	p := c.send("subscriptions/listen", `{"notifications":`+filter+`}`)
	params := c.await("notifications/subscriptions/acknowledged").at("params")
	wantEqual(c.t, "subscription id", params.str("_meta", reservedKey+"subscriptionId"), p.id)
	return p, params.at("notifications")
}

// followResource subscribes as the client's era does, until stop is called.
func (c *client) followResource(uri string) (stop func()) {
	c.t.Helper()
	if c.mode.stateless() {
		p, agreed := c.listenFor(toJSON(obj{"resourceSubscriptions": []string{uri}}))
		wantEqual(c.t, "followed", agreed.str("resourceSubscriptions", "0"), uri)
		return p.cancel
	}
	c.request("resources/subscribe", toJSON(obj{"uri": uri})).result()
	return func() { c.request("resources/unsubscribe", toJSON(obj{"uri": uri})).result() }
}

func (c *client) followTools() {
	c.t.Helper()
	if c.mode.stateless() {
		c.listenFor(`{"toolsListChanged":true}`)
	}
}

// askForLogs asks as the client's era does, and returns the member that its calls need.
func (c *client) askForLogs(level string) string {
	c.t.Helper()
	if c.mode.stateless() {
		return `"_meta":` + toJSON(obj{reservedKey + "logLevel": level})
	}
	c.request("logging/setLevel", toJSON(obj{"level": level})).result()
	return `"_meta":{"x/any":1}`
}

func (v value) byKey() map[string]value {
	var raw map[string]json.RawMessage
	_ = json.Unmarshal([]byte(v), &raw)
	members := map[string]value{}
	for key, member := range raw {
		members[key] = value(member)
	}
	return members
}
