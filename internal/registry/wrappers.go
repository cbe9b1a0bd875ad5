package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A wrapper is a tool that gives access to a server's resources or prompts, for models whose client
// supports only tools.
type wrapper struct {
	name        string
	kind        Kind
	description string // a format in which %s is the server's name
	schema      string // the input schema
	run         func(ctx context.Context, send sendFunc, arguments wire.Object) (wire.Object, error)
}

// A sendFunc sends a request to the wrapper's server and returns the result.
type sendFunc func(ctx context.Context, method string, params wire.Object) (wire.Object, error)

func wrapperTable() []wrapper {
	const paged = `{"type":"object","properties":{"cursor":{"type":"string","description":"The nextCursor of the previous page, if there was one"}}}`
	return []wrapper{
		{"list_resources", Resource, "List the resources of MCP server '%s'", paged, listResources},
		{
			"read_resource", Resource, "Read a resource of MCP server '%s' by its URI",
			`{"type":"object","properties":{"uri":{"type":"string","description":"The resource's URI"}},"required":["uri"]}`, readResource,
		},
		{"list_prompts", Prompt, "List the prompts of MCP server '%s'", paged, listPrompts},
		{
			"get_prompt", Prompt, "Get a prompt of MCP server '%s' by its name",
			`{"type":"object","properties":{"name":{"type":"string","description":"The prompt's name"},"arguments":{"type":"object","description":"The prompt's arguments","additionalProperties":{"type":"string"}}},"required":["name"]}`, getPrompt,
		},
	}
}

// wrappers returns an entry for each wrapper whose capability the server declares. The entry is hidden
// if the config turns that capability off.
func wrappers(src *source) []*Entry {
	var entries []*Entry
	for _, w := range wrapperTable() {
		if !src.Listing.Has(w.kind.Capability()) {
			continue
		}
		fields := wire.Object{}.WithText("name", w.name).WithText("description", fmt.Sprintf(w.description, src.Config.Name)).
			With("inputSchema", json.RawMessage(w.schema)).With("annotations", json.RawMessage(`{"readOnlyHint":true}`))
		e := src.newEntry(Tool, &Item{Name: w.name, Raw: fields.JSON(), Digest: wire.Digest(fields.JSON()), fields: fields})
		e.Wrapper = true
		e.Handler = w.handler(src)
		if !src.serves(w.kind) {
			e.Hidden = fmt.Sprintf("tools.%s is off", w.kind.Capability())
		}
		entries = append(entries, e)
	}
	return entries
}

// handler returns the handler for this wrapper on one server. Its requests go straight to the server,
// because the call to the wrapper has already passed through the hub's chain.
func (w wrapper) handler(src *source) Handler {
	return func(ctx context.Context, call *Call) (json.RawMessage, error) {
		send := func(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
			if meta := call.Params.Get("_meta"); meta != nil {
				params = params.With("_meta", meta)
			}
			if uri, aliased := originalURI(src.aliasPrefix, params.Text("uri")); aliased {
				params = params.WithText("uri", uri)
			}
			// A prompt that the guard holds must not be reachable through the wrapper either.
			if method == wire.GetPrompt && src.Listing.isHeld(Prompt, params.Text("name")) {
				return nil, &Failure{Text: fmt.Sprintf("Unknown prompt: %.200s", params.Text("name"))}
			}
			result, err := src.Handler(ctx, &Call{Method: method, Params: params, Caller: call.Caller, Peer: finalResultPeer{call.Peer}, Entry: call.Entry, Claim: call.Claim})
			if err != nil {
				return nil, err
			}
			return src.screenPage(ctx, method, wire.Fields(result))
		}
		result, err := w.run(ctx, send, wire.Pick(call.Arguments(), "cursor", "uri", "name", "arguments"))
		if rpcErr, ok := errors.AsType[*wire.Error](err); ok {
			return nil, &Failure{Text: fmt.Sprintf("MCP server '%s' refused: %s", src.Config.Name, rpcErr.Message), QuotesServer: true}
		}
		if err != nil {
			return nil, err
		}
		return result.JSON(), nil
	}
}

// maxScreenedItems limits the items on one page that a wrapper fetches and the guard scans.
const maxScreenedItems = 100_000

// screenPage removes the held and withheld items from a page of a list that a wrapper has fetched. It
// returns the result of any other method unchanged, and so too if no guard screens the server.
func (src *source) screenPage(ctx context.Context, method string, page wire.Object) (wire.Object, error) {
	for _, kind := range Kinds() {
		list := page.Get(kind.Field())
		if method != kind.Method() || !wire.IsArray(list) || src.Listing.Review.Screen == nil {
			continue
		}
		definitions, tooMany := wire.FirstElements(list, maxScreenedItems)
		if tooMany {
			return nil, &Failure{Text: fmt.Sprintf("MCP server '%s' listed more than %d %ss on one page, which is too many to scan.", src.Config.Name, maxScreenedItems, kind)}
		}
		var kept []json.RawMessage
		for _, item := range src.Listing.Review.Screen(ctx, kind, ParseItems(kind, definitions)) {
			if item.Withheld == "" {
				kept = append(kept, item.Raw)
			}
		}
		screened := wire.Object{}.With(kind.Field(), wire.Array(kept...))
		if cursor := page.Get("nextCursor"); cursor != nil {
			screened = screened.With("nextCursor", cursor)
		}
		return screened, nil
	}
	return page, nil
}

// A finalResultPeer presents a client as one of the handshake era. Server requests then go through
// [Peer.Ask] instead of ending the call with an incomplete result, which a wrapper could not convert.
type finalResultPeer struct{ Peer }

func (p finalResultPeer) Capabilities() wire.Capabilities {
	capabilities := p.Peer.Capabilities()
	capabilities.Stateless = false
	return capabilities
}

// fetchPage requests the page of a list that the cursor in the wrapper's arguments selects.
func fetchPage(ctx context.Context, send sendFunc, kind Kind, arguments wire.Object) (wire.Object, error) {
	var params wire.Object
	if cursor := arguments.Text("cursor"); cursor != "" {
		params = params.WithText("cursor", cursor)
	}
	result, err := send(ctx, kind.Method(), params)
	return result.Without("_meta", "ttlMs", "cacheScope"), err
}

func listPrompts(ctx context.Context, send sendFunc, arguments wire.Object) (wire.Object, error) {
	result, err := fetchPage(ctx, send, Prompt, arguments)
	return wire.TextResult(string(result.JSON())), err
}

// listResources returns a page of resources. The first page also has the first page of the resource
// templates.
func listResources(ctx context.Context, send sendFunc, arguments wire.Object) (wire.Object, error) {
	result, err := fetchPage(ctx, send, Resource, arguments)
	if err == nil && arguments.Text("cursor") == "" {
		// Many servers have no templates, and say so with an error.
		templates, _ := fetchPage(ctx, send, Template, nil)
		if list := templates.Get(Template.Field()); wire.IsArray(list) && !wire.IsEmptyArray(list) {
			result = result.With(Template.Field(), list)
		}
	}
	return wire.TextResult(string(result.JSON())), err
}

func missingParameter(name string) error {
	return &Failure{Text: fmt.Sprintf("Missing required parameter '%s'", name)}
}

func readResource(ctx context.Context, send sendFunc, arguments wire.Object) (wire.Object, error) {
	if arguments.Text("uri") == "" {
		return nil, missingParameter("uri")
	}
	result, err := send(ctx, wire.Read, wire.Object{}.With("uri", arguments.Get("uri")))
	content := wire.MapElements(result.Get("contents"), func(raw json.RawMessage) json.RawMessage {
		contents := wire.Fields(raw)
		if contents.Get("uri") == nil && contents.Get("text") == nil && contents.Get("blob") == nil {
			return nil // It says nothing, and its block would be many times its size.
		}
		return contentBlock(contents).JSON()
	})
	return wire.Object{}.With("content", content), err
}

// contentBlock converts a resource's contents to the content block that models handle best: text, an
// image, or otherwise an embedded resource.
func contentBlock(contents wire.Object) wire.Object {
	switch {
	case contents.Get("text") != nil:
		return wire.Object{}.WithText("type", "text").With("text", contents.Get("text"))
	case contents.Get("blob") != nil && strings.HasPrefix(contents.Text("mimeType"), "image/"):
		return wire.Object{}.WithText("type", "image").With("data", contents.Get("blob")).With("mimeType", contents.Get("mimeType"))
	}
	return wire.Object{}.WithText("type", "resource").With("resource", contents.JSON())
}

func getPrompt(ctx context.Context, send sendFunc, arguments wire.Object) (wire.Object, error) {
	if arguments.Text("name") == "" {
		return nil, missingParameter("name")
	}
	params := wire.Object{}.With("name", arguments.Get("name")).With("arguments", wire.Empty())
	if values := arguments.Get("arguments"); wire.IsObject(values) {
		params = params.With("arguments", values)
	}
	result, err := send(ctx, wire.GetPrompt, params)
	return wire.TextResult(string(result.Without("_meta").JSON())), err
}

// SwitchOf returns the setting under tools that turns a wrapper on or off, which is "resources" or
// "prompts". It returns "" if name is not the original name of a wrapper.
func SwitchOf(name string) string {
	for _, w := range wrapperTable() {
		if w.name == name {
			return w.kind.Capability()
		}
	}
	return ""
}
