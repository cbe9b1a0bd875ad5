package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// instructionsTimeout is how long a handshake waits for the instructions of servers that have
	// never connected before. It waits because there is no later chance to pass them on.
	instructionsTimeout = 500 * time.Millisecond
	// subscribeOrderTimeout is how long a client's later requests wait for its
	// resources/subscribe to take effect.
	subscribeOrderTimeout = time.Second
	// maxCapabilityBytes limits the capabilities that a client declares, which its session keeps.
	maxCapabilityBytes = 64 << 10
)

func errLargeCapabilities() *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "capabilities is larger than %d bytes", maxCapabilityBytes)
}

// commonCapabilities are what a gateway declares in every protocol version.
const commonCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}`

// Capabilities returns the server capabilities that a gateway declares in a protocol version.
func Capabilities(version string) json.RawMessage {
	declared := wire.Fields([]byte(commonCapabilities))
	switch version {
	case wire.VersionHandshake:
		declared = declared.With("tasks", json.RawMessage(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`))
	case wire.VersionStateless:
		declared = declared.With("extensions", wire.Object{}.With(wire.ExtensionTasks, wire.Empty()).JSON())
	}
	return declared.JSON()
}

// handshakeResult returns the members that the results of initialize and server/discover have in
// common. It fails if the client is offered one server, and that server is not available.
func (x *exchange) handshakeResult(ctx context.Context, version string, clientInfo wire.Object) (wire.Object, error) {
	x.recordClientName(clientInfo)
	h, scope := x.enterHub(ctx), x.call.Caller.Scope
	capabilities := Capabilities(version)
	var instructions string
	if server := x.call.View.Server; server != "" {
		if err := h.AwaitServer(ctx, server, x.call.Caller); err != nil {
			return nil, err
		}
		// Ready gives a server that is starting a moment to replace its cached listing.
		own, _ := h.Ready(ctx).Presentation(server, scope)
		capabilities, instructions = narrowCapabilities(capabilities, own.Capabilities), own.Instructions
	} else {
		ctx, cancel := context.WithTimeout(ctx, instructionsTimeout)
		defer cancel()
		instructions = h.ReadyOrCached(ctx).InstructionsWithin(scope, cmp.Or(x.call.View.MaxInstructions, instructionsLimit(clientInfo)))
	}
	result := wire.Object{}.With("capabilities", capabilities)
	if instructions != "" {
		result = result.WithText("instructions", instructions)
	}
	return result.WithMeta(wire.MetaInstance, wire.Quote(h.Instance())), nil
}

// maxClientName is how many characters of a client's name are kept.
const maxClientName = 40

// clientName returns the [registry.Call.ClientName] of a client.
func clientName(clientInfo wire.Object) string {
	return redact.OneLine(clientInfo.Text("name"), maxClientName)
}

// recordClientName keeps the name that a client gives, for its calls and the connections that it owns.
func (x *exchange) recordClientName(clientInfo wire.Object) {
	if x.session == nil {
		return
	}
	name := clientName(clientInfo)
	x.session.mu.Lock()
	x.session.clientName = name
	x.session.mu.Unlock()
	x.gateway.hub.NameClient(name)
}

// negotiateVersion returns the version that a client asked for in initialize if we support it, and
// otherwise the latest version of the handshake era.
func negotiateVersion(requested string) string {
	if wire.IsHandshakeVersion(requested) {
		return requested
	}
	return wire.VersionHandshake
}

// initialize records the negotiated version and the client's capabilities in the session, and
// returns the result.
func (x *exchange) initialize(ctx context.Context) (json.RawMessage, error) {
	s, params := x.session, x.call.Params
	version := params.Text("protocolVersion")
	if version == "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "initialize needs a protocolVersion")
	}
	version = negotiateVersion(version)
	declared := params.Get("capabilities")
	if len(declared) > maxCapabilityBytes {
		return nil, errLargeCapabilities()
	}
	common, err := x.handshakeResult(ctx, version, params.Object("clientInfo"))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.version = version
	s.capabilities.Declared = bytes.Clone(declared) // The copy lets the rest of the request be freed.
	s.mu.Unlock()
	x.gateway.logger.Debug("a client connected", "client", params.Object("clientInfo").Text("name"), "protocol", version)

	result := wire.Object{}.WithText("protocolVersion", version).With("serverInfo", x.serverInfo())
	return append(result, common...).JSON(), nil
}

// answerHandshake answers a request of the handshake era.
func (x *exchange) answerHandshake(ctx context.Context) (json.RawMessage, error) {
	s, call := x.session, &x.call
	var version string
	version, x.capabilities = s.negotiated()
	x.progressToken = call.Params.Meta().Get("progressToken")
	call.Params = call.Params.WithoutMeta(wire.MetaRelatedTask)
	switch {
	case call.Method == wire.Initialize:
		return x.initialize(ctx)
	case call.Method == wire.Ping:
		return wire.Empty(), nil
	case version == "":
		return nil, wire.Errorf(wire.CodeInvalidParams, "send initialize first, or put %s in each request's _meta", wire.MetaVersion)
	}
	switch call.Method {
	case wire.CallTool, wire.GetPrompt, wire.Read, wire.Complete:
		// These members belong to the stateless era, where the gateway checks them before a server gets them.
		call.Params = call.Params.Without("requestState", "inputResponses")
		wantsTask := call.Params.Get("task") != nil
		if wantsTask {
			// A task may send messages at once, and the session's stream may have just moved to another replica.
			s.backend.reload()
		}
		result, err := x.gateway.hub.Call(ctx, call)
		if err == nil && wantsTask {
			return x.registerTask(result), nil
		}
		return result, x.explainUnrouted(err)
	case wire.SetLevel:
		return wire.Empty(), s.setLevel(call.Params.Text("level"))
	case wire.Subscribe:
		defer time.AfterFunc(subscribeOrderTimeout, x.Queued).Stop()
		return wire.Empty(), s.backend.subscribe(ctx, call)
	case wire.Unsubscribe:
		return wire.Empty(), s.backend.unsubscribe(call.Params.Text("uri"))
	case wire.GetTask, wire.TaskResult, wire.CancelTask:
		return x.relayTaskRequest(ctx)
	case wire.ListTasks:
		return x.listTasks(ctx)
	}
	return x.list(ctx)
}

// setLevel serves logging/setLevel.
func (s *session) setLevel(name string) error {
	level := wire.ParseLevel(name)
	if level == 0 {
		return wire.Errorf(wire.CodeInvalidParams, "%.40q is not a log level", name)
	}
	return s.backend.setLogLevel(level)
}
