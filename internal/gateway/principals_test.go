package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// sharedEndpoint serves one server to whoever the From header names.
func sharedEndpoint(t *testing.T, spec mcptest.Spec) *endpoint {
	return &endpoint{newGateway(t, mcptest.HTTP(t, spec), ""), trustHeaders, registry.View{}}
}

// send makes a request in a session. If session is empty, the request is initialize or a stateless
// one.
func (e *endpoint) send(principal, session, method string, params wire.Object) (*httptest.ResponseRecorder, wire.Message) {
	header := http.Header{"From": {principal}, "Content-Type": {"application/json"}, "Accept": {"application/json"}}
	if session != "" {
		header.Set(wire.HeaderSession, session)
	} else if method != wire.Initialize {
		params = params.WithMeta(wire.MetaVersion, wire.Quote(wire.VersionStateless)).
			WithMeta(wire.MetaCapabilities, []byte(`{"elicitation":{},"extensions":{"`+wire.ExtensionTasks+`":{}}}`))
		wire.SetHeaders(header, method, params, nil)
	}
	m := wire.Message{ID: []byte("1"), Method: method, Params: params.JSON()}
	r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1"+Path, strings.NewReader(string(m.Append(nil))))
	r.Header = header
	w := httptest.NewRecorder()
	e.ServeHTTP(w, r)
	answer, _ := wire.Parse(w.Body.Bytes(), wire.UniqueKeys)
	return w, answer
}

func (e *endpoint) resultFor(t *testing.T, principal, session, method string, params wire.Object) wire.Object {
	t.Helper()
	w, answer := e.send(principal, session, method, params)
	if answer.Result == nil {
		t.Fatalf("%s by %s got %s", method, principal, w.Body)
	}
	return wire.Fields(answer.Result)
}

func (e *endpoint) wantInvalid(t *testing.T, principal, session, method string, params wire.Object) {
	t.Helper()
	if w, answer := e.send(principal, session, method, params); answer.Error == nil || answer.Error.Code != wire.CodeInvalidParams {
		t.Errorf("%s by %s got %s", method, principal, w.Body)
	}
}

func (e *endpoint) sessionFor(principal string) string {
	w, _ := e.send(principal, "", wire.Initialize, wire.Object{}.WithText("protocolVersion", wire.VersionHandshake))
	return w.Header().Get(wire.HeaderSession)
}

func TestRequestStateIsOfNoUseToAnotherPrincipal(t *testing.T) {
	for _, version := range []string{mcptest.Handshake, mcptest.Stateless} {
		e := sharedEndpoint(t, mcptest.Spec{Versions: []string{version}})
		call := wire.Object{}.WithText("name", "elicit")
		asked := e.resultFor(t, "ada", "", wire.CallTool, call)
		responses := wire.Object{}.With(asked.Object("inputRequests")[0].Name, []byte(`{"action":"decline"}`))
		retry := call.With("requestState", asked.Get("requestState")).With("inputResponses", responses.JSON())
		e.wantInvalid(t, "bob", "", wire.CallTool, retry)
		if result := e.resultFor(t, "ada", "", wire.CallTool, retry).JSON(); !strings.Contains(string(result), "decline") {
			t.Errorf("the owner's retry got %s", result)
		}
	}
}

func TestAStatelessTaskIsOfNoUseToAnotherPrincipal(t *testing.T) {
	e := sharedEndpoint(t, mcptest.Spec{Versions: []string{mcptest.Stateless}, Tasks: true})
	created := e.resultFor(t, "ada", "", wire.CallTool, wire.Fields([]byte(`{"name":"task","arguments":{"tool":"wait"}}`)))
	task := wire.Object{}.With("taskId", created.Get("taskId"))
	for _, method := range []string{wire.GetTask, wire.UpdateTask, wire.CancelTask} {
		e.wantInvalid(t, "bob", "", method, task)
	}
	if status := e.resultFor(t, "ada", "", wire.GetTask, task).Text("status"); status != "working" {
		t.Errorf("the owner's task is %q", status)
	}
}

func TestASessionAndItsTasksAreOfNoUseToAnotherPrincipal(t *testing.T) {
	e := sharedEndpoint(t, mcptest.Spec{Tasks: true})
	adas, bobs := e.sessionFor("ada"), e.sessionFor("bob")
	if w, _ := e.send("bob", adas, wire.Ping, nil); w.Code != http.StatusNotFound {
		t.Errorf("another's session got status %d", w.Code)
	}
	created := e.resultFor(t, "ada", adas, wire.CallTool, wire.Fields([]byte(`{"name":"wait","task":{}}`)))
	task := wire.Object{}.With("taskId", created.Object("task").Get("taskId"))
	for _, method := range []string{wire.GetTask, wire.TaskResult, wire.CancelTask} {
		e.wantInvalid(t, "bob", bobs, method, task)
	}
	if status := e.resultFor(t, "ada", e.sessionFor("ada"), wire.GetTask, task).Text("status"); status != "working" {
		t.Errorf("in its owner's next session the task is %q", status)
	}
}

func TestAPublicResourceIsPrivateBehindAToken(t *testing.T) {
	e := sharedEndpoint(t, mcptest.Spec{Versions: []string{mcptest.Stateless}, Resources: []string{"doc://a"}})
	for principal, want := range map[string]string{"ada": "private", registry.LocalUser().Principal: "public"} {
		if scope := e.resultFor(t, principal, "", wire.Read, wire.Object{}.WithText("uri", "doc://a")).Text("cacheScope"); scope != want {
			t.Errorf("%s got the scope %q", principal, scope)
		}
	}
}
