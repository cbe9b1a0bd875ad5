package upstream

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// hasOwnModel reports whether method is sampling, and the user's own model may answer it when no
// client can.
func (c *conn) hasOwnModel(method string) bool {
	s := c.server
	return method == wire.Sample && s.Sample != nil && c.settings.Sampling && (s.SamplesForAll || s.config().Sampling.Configured)
}

// needsOwnModel reports whether a result has an input request that the client can't answer, and
// the user's own model can.
func (c *conn) needsOwnModel(call *inflightCall, result wire.Object) bool {
	for _, request := range result.Object("inputRequests") {
		fields := wire.Fields(request.Value)
		if method := fields.Text("method"); c.hasOwnModel(method) && !call.capabilities.CanAnswer(method, fields.Object("params")) {
			return true
		}
	}
	return false
}

func (c *conn) sampleWithOwnModel(ctx context.Context, params wire.Object) (json.RawMessage, error) {
	return c.server.Sample(ctx, c.server.config(), params)
}
