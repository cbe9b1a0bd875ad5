package talaria

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Func describes a Go function as a tool. Fields may be added, so set them by name.
//
// A function hides any MCP tool of its name. To take the name of another
// function or of a built-in tool, it must set Override, and its Plugin must be in
// [Options.AllowOverride]. A plugin needs the same for a name that begins with "mcp_".
type Func struct {
	// Name is 1 to 64 letters, digits and underscores. It is offered as it is.
	Name string
	// Description tells a model what the tool does. It is required.
	Description string
	// Toolset groups tools. It defaults to Plugin, or else "builtin", and can't begin with "mcp-".
	Toolset string
	// ReadOnly tells clients that the tool changes nothing.
	ReadOnly bool
	// Available, if set, hides the tool while it returns false. It is called for each
	// list and call, and every second. It must be quick and safe for concurrent
	// use, and must not use the hub.
	Available func() bool

	// Plugin is the namespace of the package that adds the tool. The program itself has none.
	Plugin string
	// Override asks to replace the tool of the same name.
	Override bool
}

// Register offers run as a tool, and notifies connected clients.
//
// The tool's schema is derived from the struct In. A field is named by its json
// tag and described by its jsonschema tag, and is required unless it is omitempty
// or omitzero. Arguments that don't fit never reach run, which may be called
// concurrently and should return when its context ends.
//
// If Out is string, the result is that text. A [Result], or a pointer to one, is
// passed on as it is. Any other value becomes JSON text and, if it is an object,
// structured content too. An error or a panic becomes a result with IsError.
func Register[In, Out any](h *Hub, f Func, run func(context.Context, In) (Out, error)) error {
	if run == nil {
		return fmt.Errorf("tool %q has no function", f.Name)
	}
	_, done, err := h.begin(context.Background())
	if err != nil {
		return err
	}
	defer done()
	toolset := cmp.Or(f.Toolset, f.Plugin, "builtin")
	entry, err := registry.NewBuiltin(registry.Builtin{
		Name: f.Name, Toolset: toolset, Private: toolset == messaging.Toolset, Description: f.Description,
		Annotations: registry.Annotations{ReadOnly: f.ReadOnly}, Available: f.Available,
	}, func(ctx context.Context, _ *registry.Call, in In) (any, error) {
		out, err := run(ctx, in)
		if err != nil {
			return nil, err
		}
		return resultOf(out)
	})
	if err != nil {
		return err
	}
	registration := registry.Registration{Plugin: f.Plugin, MayOverride: slices.Contains(h.allowOverride, f.Plugin), Override: f.Override}
	err = h.app.Hub.AddBuiltins(registration, entry)
	if errors.Is(err, registry.ErrNameTaken) {
		return nameTakenError(err.Error())
	}
	return err
}

// A nameTakenError matches [ErrNameTaken], and has the message of the rule that refused the
// name.
type nameTakenError string

func (e nameTakenError) Error() string { return string(e) }
func (nameTakenError) Unwrap() error   { return ErrNameTaken }

// resultOf converts a function's return value to the form that [registry.NewBuiltin] takes.
func resultOf[Out any](out Out) (any, error) {
	switch out := any(out).(type) {
	case string:
		return out, nil
	case Result:
		return out.fields()
	case *Result:
		return cmp.Or(out, &Result{}).fields()
	}
	return &out, nil // Some types, such as big.Int, encode correctly only through a pointer.
}

// fields returns the result as a JSON object.
func (r Result) fields() (wire.Object, error) {
	if r.Content == nil {
		r.Content = []json.RawMessage{} // MCP does not allow null here.
	}
	raw, err := json.Marshal(r)
	return wire.Fields(raw), err
}
