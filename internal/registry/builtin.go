package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Builtin describes a tool that a Go function implements. See [NewBuiltin].
type Builtin struct {
	Name        string
	Toolset     string
	Description string
	Annotations Annotations
	// Private sets [Entry.Private].
	Private bool
	// Available, if set, reports whether the tool can be offered at the moment. It must return quickly.
	Available func() bool
	// Refine, if set, edits the derived input schema, to add what a struct can't express, such as an enum.
	Refine func(*jsonschema.Schema)
	// MaxValues, if set, limits the members and elements in a call's arguments, at all levels together.
	// Decoding one takes up to 50 times the memory of its text.
	MaxValues int
	// Instructions sets [Entry.Instructions].
	Instructions string
}

// Annotations are the protocol's hints about a tool. A nil pointer leaves that hint at its default,
// which is true.
type Annotations struct {
	Title       string `json:"title,omitempty"`
	ReadOnly    bool   `json:"readOnlyHint,omitempty"`
	Idempotent  bool   `json:"idempotentHint,omitempty"`
	Destructive *bool  `json:"destructiveHint,omitempty"`
	OpenWorld   *bool  `json:"openWorldHint,omitempty"`
}

// NewBuiltin returns the entry for a tool whose arguments are the fields of the struct In. A field is
// required unless it is tagged omitempty or omitzero, and its jsonschema tag is its description. If a
// call's arguments do not match the schema, run is not called.
//
// If run returns a string, that is the text of the result. A [wire.Object] is the whole result. Any
// other value is encoded as JSON text and, if it is an object, as structured content too. An error
// becomes a result with isError, and a panic becomes a [*PanicError].
func NewBuiltin[In, Out any](b Builtin, run func(context.Context, *Call, In) (Out, error)) (*Entry, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	schema, err := schemaFor(reflect.TypeFor[In](), b.Refine)
	if err != nil {
		return nil, fmt.Errorf("tool %q: %w", b.Name, err)
	}
	definition, err := encode(struct {
		Name        string             `json:"name"`
		Description string             `json:"description"`
		InputSchema *jsonschema.Schema `json:"inputSchema"`
		Annotations Annotations        `json:"annotations,omitzero"`
	}{b.Name, b.Description, schema.Schema(), b.Annotations})
	if err != nil {
		return nil, fmt.Errorf("tool %q: %w", b.Name, err)
	}
	item := parseItem(Tool, definition)
	if item.Withheld != "" {
		return nil, fmt.Errorf("tool %q: %s", b.Name, item.Withheld)
	}
	handler := func(ctx context.Context, call *Call) (result json.RawMessage, err error) {
		defer func() {
			if value := recover(); value != nil {
				result, err = nil, &PanicError{value, debug.Stack()}
			}
		}()
		if b.Available != nil && !b.Available() {
			return nil, &Failure{Text: fmt.Sprintf("The call did not run. The tool %s is not available just now.", b.Name)}
		}
		if b.MaxValues > 0 && wire.CountValues(call.Arguments()) > b.MaxValues {
			return wire.ErrorResult(fmt.Sprintf("The call did not run. Its arguments hold more than the limit of %d values.", b.MaxValues)), nil
		}
		var in In
		if err := decodeArguments(schema, call.Params.Object("arguments"), &in); err != nil {
			return wire.ErrorResult(fmt.Sprintf("The call did not run. Its arguments are invalid: %.1000s", err.Error())), nil
		}
		out, err := run(ctx, call, in)
		return resultOf(ctx, out, err)
	}
	return &Entry{Kind: Tool, Name: b.Name, Toolset: b.Toolset, Item: item, Handler: handler, Private: b.Private, Instructions: b.Instructions, Available: b.Available}, nil
}

// check returns an error if the tool's name, description or toolset is not valid.
func (b *Builtin) check() error {
	switch {
	case b.Name == "" || len(b.Name) > DefaultMaxName || sanitize(b.Name) != b.Name:
		return fmt.Errorf("%.80q is not a tool name; use 1 to %d letters, digits and _", b.Name, DefaultMaxName)
	case b.Description == "":
		return fmt.Errorf("tool %q needs a description, by which a model chooses it", b.Name)
	case b.Toolset == "" || strings.HasPrefix(b.Toolset, "mcp-"):
		return fmt.Errorf("tool %q needs a toolset whose name does not begin with mcp-, as a server's does", b.Name)
	}
	return nil
}

// schemaFor derives a tool's input schema from the Go type of its arguments.
func schemaFor(arguments reflect.Type, refine func(*jsonschema.Schema)) (*jsonschema.Resolved, error) {
	// The library would describe these types by their Go structure, which differs from their JSON encoding.
	schema, err := jsonschema.ForType(arguments, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[big.Int]():         {Type: "integer"},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
	}})
	if err != nil {
		return nil, err
	}
	if schema.Type != "object" {
		return nil, fmt.Errorf("its arguments must be a struct, not %s", arguments)
	}
	if refine != nil {
		refine(schema)
	}
	return schema.Resolve(nil)
}

// decodeArguments validates a call's arguments and decodes them into a struct. It decodes the JSON
// twice, because the validator needs numbers as float64, which would round a large integer.
func decodeArguments(schema *jsonschema.Resolved, arguments wire.Object, into any) error {
	// Models often write null for an argument that they mean to leave out.
	raw := slices.DeleteFunc(arguments, func(m wire.Member) bool {
		return string(m.Value) == "null" && !slices.Contains(schema.Schema().Required, m.Name)
	}).JSON()
	var instance map[string]any
	if err := json.Unmarshal(raw, &instance); err != nil {
		return err
	}
	if err := schema.Validate(instance); err != nil {
		// The validator's prefixes would only distract the model.
		return errors.New(strings.NewReplacer("validating root: ", "", "validating /properties/", "").Replace(err.Error()))
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// resultOf converts what a built-in tool's function returned into what a [Handler] returns.
func resultOf(ctx context.Context, out any, err error) (json.RawMessage, error) {
	if err != nil {
		if _, ok := errors.AsType[*Failure](err); ok {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return wire.ErrorResult(err.Error()), nil
	}
	switch out := out.(type) {
	case string:
		return wire.TextResult(out).JSON(), nil
	case wire.Object:
		return out.JSON(), nil
	}
	raw, err := encode(out)
	if err != nil {
		return nil, &Failure{Text: fmt.Sprintf("The call ran, but its result can't be written as JSON: %v", err)}
	}
	result := wire.TextResult(string(raw))
	if wire.IsObject(raw) {
		result = result.With("structuredContent", raw)
	}
	return result.JSON(), nil
}

// encode is like [json.Marshal], but it does not escape <, > and &, since a model reads the text.
func encode(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// A PanicError reports that a built-in tool panicked. Its details are meant for the log. The caller
// sees only the [Failure] that it wraps.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

func (p *PanicError) Unwrap() error {
	return &Failure{Text: "The tool crashed. The outcome is unknown: the call may have had an effect, so check before repeating it."}
}
