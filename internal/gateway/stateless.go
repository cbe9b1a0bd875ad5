package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// versionList returns the supported protocol versions as a JSON array.
func versionList() json.RawMessage {
	var versions []json.RawMessage
	for _, version := range wire.Versions() {
		versions = append(versions, wire.Quote(version))
	}
	return wire.Array(versions...)
}

func unsupportedVersion(requested string) *wire.Error {
	return wire.Errorf(wire.CodeUnsupportedVersion, "unsupported protocol version %.40q: use %s, or initialize with an earlier one", requested, wire.VersionStateless).
		WithData(wire.Object{}.With("supported", versionList()).WithText("requested", requested))
}

// validateStateless checks the protocol's fields in a stateless request's _meta, and on HTTP its
// headers. It moves those fields from the params into the exchange, so that they are not relayed to
// the server.
func (x *exchange) validateStateless(ctx context.Context) *wire.Error {
	call := &x.call
	meta := x.meta
	version := meta.Text(wire.MetaVersion)
	declared := meta.Get(wire.MetaCapabilities)
	level := wire.ParseLevel(meta.Text(wire.MetaLogLevel))
	switch {
	case version == "" || !wire.IsObject(declared):
		return wire.Errorf(wire.CodeInvalidParams, "_meta must hold %s and %s", wire.MetaVersion, wire.MetaCapabilities)
	case x.header != nil && wire.Header(x.header, wire.HeaderVersion) != version:
		return wire.Errorf(wire.CodeHeaderMismatch, "the %s header must be the version in _meta", wire.HeaderVersion)
	case version != wire.VersionStateless:
		return unsupportedVersion(version)
	case len(declared) > maxCapabilityBytes:
		return errLargeCapabilities()
	case level == 0 && meta.Get(wire.MetaLogLevel) != nil:
		return wire.Errorf(wire.CodeInvalidParams, "%s is not a log level", wire.MetaLogLevel)
	}
	x.capabilities = wire.Capabilities{Declared: declared, Stateless: true, LogLevel: level}
	x.progressToken = meta.Get("progressToken")
	if clientInfo := meta.Get(wire.MetaClientInfo); clientInfo != nil {
		call.ClientName = clientName(wire.Pick(clientInfo, "name"))
	}
	meta = meta.Without(wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel, wire.MetaRelatedTask)
	if len(meta) == 0 {
		call.Params = call.Params.Without("task", "_meta")
	} else {
		call.Params = call.Params.Without("task").With("_meta", meta.JSON())
	}
	if x.header == nil {
		return nil
	}
	return wire.CheckHeaders(x.header, call.Method, call.Params, x.mirroredArguments(ctx))
}

// mirroredArguments returns the arguments that the tool's schema tells the client to repeat in HTTP
// headers. There are none for a call inside a tool_call, whose headers Talaria sets when it calls
// the server.
func (x *exchange) mirroredArguments(ctx context.Context) []wire.ParamHeader {
	if x.call.Method != wire.CallTool {
		return nil
	}
	if found := x.gateway.hub.Resolve(ctx, &x.call); len(found) > 0 {
		return found[0].Item.Headers
	}
	return nil
}

// answerStateless answers a request of the stateless era that has passed validateStateless.
func (x *exchange) answerStateless(ctx context.Context) (json.RawMessage, error) {
	var result wire.Object
	var err error
	switch x.call.Method {
	case wire.Discover:
		result, err = x.handshakeResult(ctx, wire.VersionStateless, x.meta.Object(wire.MetaClientInfo))
		result = withoutCaching(result.With("supportedVersions", versionList()))
	case wire.CallTool, wire.GetPrompt, wire.Read:
		result, err = x.runRound(ctx)
	case wire.Complete:
		result, err = splitResult(x.gateway.hub.Call(ctx, &x.call))
	case wire.GetTask, wire.UpdateTask, wire.CancelTask:
		if !x.capabilities.Tasks() {
			return nil, needsTasks()
		}
		result, err = splitResult(x.relayTaskRequest(ctx))
	case wire.Listen:
		result, err = x.listen(ctx)
	default:
		if x.call.View.Server == "" {
			return x.list(ctx)
		}
		result, err = x.listOneServer(ctx)
	}
	if err != nil {
		return nil, translateError(err)
	}
	encoded := x.gateway.encodeStatelessResult(result)
	if x.call.View.Server != "" {
		return wire.Fields(encoded).WithMeta(wire.MetaServerInfo, x.serverInfo()).JSON(), nil
	}
	return encoded, nil
}

// splitResult splits a function's raw result into its members, and passes its error through.
func splitResult(raw json.RawMessage, err error) (wire.Object, error) { return wire.Fields(raw), err }

// encodeStatelessResult encodes a result with the members that every stateless result has: a
// resultType, and our serverInfo in _meta.
func (g *Gateway) encodeStatelessResult(result wire.Object) json.RawMessage {
	// Most results have neither member, so the prepared ones can simply be appended.
	if !slices.ContainsFunc(result, func(m wire.Member) bool { return m.Name == "resultType" || m.Name == "_meta" }) {
		members := make(wire.Object, 0, 8) // The constant capacity keeps it on the stack.
		members = append(members, result...)
		return append(members, g.resultFields...).JSON()
	}
	if result.Get("resultType") == nil {
		result = result.WithText("resultType", wire.ResultComplete)
	}
	return result.WithMeta(wire.MetaServerInfo, g.identity).JSON()
}

// withoutCaching adds the caching hints for a result that may change at any time and depends on the
// caller. That is true of all of the gateway's own results, because the config can be reloaded.
func withoutCaching(result wire.Object) wire.Object {
	return result.With("ttlMs", json.RawMessage("0")).WithText("cacheScope", "private")
}

// translateError replaces the error codes of the handshake era that the stateless era does not
// have.
func translateError(err error) error {
	if old, ok := errors.AsType[*wire.Error](err); ok {
		switch old.Code {
		case wire.CodeResourceNotFound:
			return &wire.Error{Code: wire.CodeInvalidParams, Message: old.Message, Data: old.Data}
		case wire.CodeURLElicitation:
			return missingCapability(old.Message, `{"elicitation":{"url":{}}}`)
		}
	}
	return err
}

// missingCapability returns the error for a client that lacks the capabilities in required, which
// is JSON.
func missingCapability(message, required string) *wire.Error {
	return wire.Errorf(wire.CodeMissingCapability, "%s", message).WithData(wire.Object{}.With("requiredCapabilities", json.RawMessage(required)))
}

func needsTasks() *wire.Error {
	return missingCapability("declare the tasks extension to use tasks", `{"extensions":{"`+wire.ExtensionTasks+`":{}}}`)
}

// toStatelessResult adapts the hub's answer to a call for a stateless client. It replaces a
// server's requestState or task id with a handle, and gives the result of resources/read its
// caching hints.
func (x *exchange) toStatelessResult(raw json.RawMessage, err error) (wire.Object, error) {
	if wire.HasCode(err, wire.CodeURLElicitation) {
		return x.requestURLElicitations(err)
	}
	if err != nil {
		return nil, x.explainUnrouted(err)
	}
	result := x.call.Outline.Of(raw)
	switch result.Text("resultType") {
	case wire.ResultInputRequired:
		state := claims{Request: x.requestDigest(), Server: x.call.Entry.Server, State: result.Get("requestState")}
		return result.WithText("requestState", x.sealState(stateLifetime, state)), nil
	case wire.ResultTask:
		return x.renameTask(result), nil
	default:
		if x.call.Method != wire.Read {
			return result, nil
		}
		if !hasTTL(result) {
			return withoutCaching(result), nil
		}
		// A resource that its server calls public may be outside another caller's scope, so a
		// shared cache must not keep it. It stays public only for the local user.
		if x.call.Caller.Principal != registry.LocalUser().Principal || result.Text("cacheScope") != "public" {
			result = result.WithText("cacheScope", "private")
		}
		return result, nil
	}
}

// hasTTL reports whether a result has a valid ttlMs.
func hasTTL(result wire.Object) bool {
	ttl, err := strconv.ParseFloat(string(result.Get("ttlMs")), 64)
	return err == nil && ttl >= 0
}
