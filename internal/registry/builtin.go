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

// A Builtin describes a tool that a Go function answers.
type Builtin struct {
	Name        string
	Toolset     string
	Description string
	Annotations Annotations
	// Private keeps the tool from callers whose scope does not name its toolset.
	Private bool
	// Available, if set, says whether the tool can be offered just now. It must be quick.
	Available func() bool
	// Refine, if set, adds to the derived schema what a struct can't say, such as an enum.
	Refine func(*jsonschema.Schema)
}

// Annotations are the protocol's hints about a tool. Nil leaves one at its default, true.
type Annotations struct {
	Title       string `json:"title,omitempty"`
	ReadOnly    bool   `json:"readOnlyHint,omitempty"`
	Idempotent  bool   `json:"idempotentHint,omitempty"`
	Destructive *bool  `json:"destructiveHint,omitempty"`
	OpenWorld   *bool  `json:"openWorldHint,omitempty"`
}

// NewBuiltin makes the entry of a tool whose arguments are the fields of In.
// A field is required unless it is omitempty or omitzero, and its jsonschema
// tag describes it. Arguments that don't fit never reach run.
//
// A string from run becomes text, and a [wire.Object] is the whole result. Any
// other value becomes JSON text and, if it is an object, structured content too.
// An error becomes a result with isError.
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
		var in In
		if err := decodeArguments(schema, call.Params.Object("arguments"), &in); err != nil {
			return wire.ErrorResult(fmt.Sprintf("The call did not run. Its arguments are invalid: %.1000s", err.Error())), nil
		}
		out, err := run(ctx, call, in)
		return resultOf(ctx, out, err)
	}
	return &Entry{Kind: Tool, Name: b.Name, Toolset: b.Toolset, Item: item, Handler: handler, Private: b.Private, Available: b.Available}, nil
}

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

func schemaFor(arguments reflect.Type, refine func(*jsonschema.Schema)) (*jsonschema.Resolved, error) {
	// The library describes these by their Go form, which is not their JSON form.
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

// decodeArguments reads the raw arguments twice: the validator wants floats,
// which would round a large integer on its way to the function.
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
		return errors.New(strings.NewReplacer("validating root: ", "", "validating /properties/", "").Replace(err.Error()))
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func resultOf(ctx context.Context, out any, err error) (json.RawMessage, error) {
	switch _, isFailure := errors.AsType[*Failure](err); {
	case err == nil:
	case isFailure:
		return nil, err
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	default:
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

func encode(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// A PanicError is a built-in tool's panic. Its details are for the log: the
// caller gets only the [Failure] that it wraps.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

func (p *PanicError) Unwrap() error {
	return &Failure{Text: "The tool crashed. The outcome is unknown: the call may have had an effect, so check before repeating it."}
}
