package mcptest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// cacheHints are the members that the stateless era adds to a result that may be cached.
const cacheHints = `"ttlMs":60000,"cacheScope":"public"`

func (c *instance) info() object { return object{"name": c.Name, "version": "1.0.0"} }

// handshakeResult adds the capabilities and instructions to the result of initialize or
// server/discover.
func (r *request) handshakeResult(result object) reply {
	result["capabilities"] = r.capabilities(r.stateless)
	if r.Instructions != "" {
		result["instructions"] = r.Instructions
	}
	return success(result)
}

// handshakeMethod answers a request of the handshake era.
func (r *request) handshakeMethod() reply {
	switch {
	case r.Method == "initialize":
		return r.initialize()
	case r.Method == "server/discover":
		return r.react(r.OnUnknown)
	case !r.initialized.Load():
		return failure(-32600, "not initialized")
	}
	switch r.Method {
	case "ping", "logging/setLevel":
	case "resources/subscribe":
		r.subscriber.uris.Store(r.params.URI, true)
	case "resources/unsubscribe":
		r.subscriber.uris.Delete(r.params.URI)
	default:
		return r.commonMethod()
	}
	return success(object{})
}

func (r *request) initialize() reply {
	versions, version := r.handshakeVersions(), r.params.ProtocolVersion
	switch {
	case len(versions) == 0 && r.OnUnknown != "":
		return r.react(r.OnUnknown)
	case len(versions) == 0:
		return r.unsupported(version)
	case !slices.Contains(versions, version):
		version = versions[0]
	}
	r.initialized.Store(true)
	r.addSubscriber(r.subscriber)
	return r.handshakeResult(object{"protocolVersion": version, "serverInfo": r.info()})
}

// statelessMethod answers a request of the stateless era.
func (r *request) statelessMethod() reply {
	switch {
	case r.Method == "server/discover":
		return r.handshakeResult(object{"supportedVersions": r.versions()}).with(cacheHints)
	case r.Method == "subscriptions/listen":
		return r.listen()
	case r.Method == "resources/read" || strings.HasSuffix(r.Method, "/list"):
		return r.commonMethod().with(cacheHints)
	}
	return r.commonMethod()
}

// listen serves subscriptions/listen until the request is cancelled.
func (r *request) listen() reply {
	filter := decode[struct {
		ToolsListChanged      bool
		ResourceSubscriptions []string
	}](r.params.Notifications)
	l := &subscriber{tools: filter.ToolsListChanged, send: func(method string, params object) {
		params["_meta"] = object{reservedPrefix + "subscriptionId": r.ID}
		r.notify(method, params)
	}}
	for _, uri := range filter.ResourceSubscriptions {
		l.uris.Store(uri, true)
	}
	defer r.addSubscriber(l)()
	l.send("notifications/subscriptions/acknowledged", object{"notifications": r.params.Notifications})
	<-r.ctx.Done()
	return r.aborted()
}

// commonMethod answers the methods that both eras have.
func (r *request) commonMethod() reply {
	switch r.Method {
	case "tools/list":
		if r.NotifyOnList {
			r.notifyChange("")
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.page("tools", r.Tools, `{"name":NAME,"description":"A test tool.","inputSchema":{"type":"object","properties":{}}}`)
	case "prompts/list":
		return r.page("prompts", r.Prompts, `{"name":NAME,"arguments":[{"name":"topic"}]}`)
	case "resources/list":
		return r.page("resources", r.Resources, `{"uri":NAME,"name":NAME,"mimeType":"text/plain"}`)
	case "resources/templates/list":
		return r.page("resourceTemplates", r.Templates, `{"uriTemplate":NAME,"name":NAME}`)
	case "tools/call":
		return r.callTool()
	case "resources/read":
		return r.read()
	case "prompts/get":
		text := fmt.Sprintf("%s: %s %s", r.Name, r.params.Name, r.params.Arguments)
		return success(object{"messages": []object{{"role": "user", "content": textContent(text)}}})
	case "completion/complete":
		return success(object{"completion": object{"values": []string{r.Name, string(r.params.Ref), string(r.params.Argument)}}})
	case "tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list":
		return r.taskMethod()
	}
	return r.react(r.OnUnknown)
}

// read answers resources/read. Every resource exists unless its URI contains "missing".
func (r *request) read() reply {
	switch uri := r.params.URI; {
	case !strings.Contains(uri, "missing"):
		return success(object{"contents": []object{{"uri": uri, "mimeType": "text/plain", "text": r.Name + ": " + uri}}})
	case r.stateless:
		return failure(-32602, "resource not found")
	}
	return failure(-32002, "resource not found")
}

// page returns the requested page of items as the result's member of the given name. See
// [definitions] for form.
func (r *request) page(member string, items []string, form string) reply {
	cursor, _ := strconv.Atoi(r.params.Cursor)
	items, next := items[min(cursor, len(items)):], ""
	if r.PageSize > 0 && len(items) > r.PageSize {
		items, next = items[:r.PageSize], fmt.Sprintf(`,"nextCursor":"%d"`, cursor+r.PageSize)
	} else if r.EndlessPages && member == "tools" {
		next = fmt.Sprintf(`,"nextCursor":"%d"`, cursor+len(items)+1)
	}
	return reply(fmt.Sprintf(`"result":{%q:[%s]%s}`, member, strings.Join(definitions(items, form), ","), next))
}
