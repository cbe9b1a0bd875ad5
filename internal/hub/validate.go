package hub

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// validate refuses a call whose params are malformed or ambiguous.
func validate(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if err := checkParams(call); err != nil {
			return nil, err
		}
		return next(ctx, call)
	}
}

// checkParams returns a protocol error if a call's params have an ambiguous key, name nothing, or have
// arguments that are not an object.
func checkParams(call *registry.Call) error {
	if err := call.CheckKeys(); err != nil {
		return err
	}
	if wire.IsTaskMethod(call.Method) {
		return nil
	}
	if kind, name := target(call); name == "" {
		return wire.Errorf(wire.CodeInvalidParams, "%s must name a %s", call.Method, kind)
	}
	if arguments := call.Params.Get("arguments"); arguments != nil && !wire.IsObject(arguments) {
		return wire.Errorf(wire.CodeInvalidParams, "arguments must be an object")
	}
	return nil
}
