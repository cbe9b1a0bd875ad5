package gateway

import (
	"fmt"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// requestURLElicitations restates 2025-11-25's "visit these URLs, then call again" error as input requests.
func (x *exchange) requestURLElicitations(refusal error) (wire.Object, error) {
	elicitations, _ := wire.Elements(wire.Fields(wire.AsError(refusal).Data).Get("elicitations"))
	var requests wire.Object
	for i, raw := range elicitations {
		params := wire.Fields(raw).Without("elicitationId")
		if !x.capabilities.CanAnswer(wire.Elicit, params) {
			return nil, refusal
		}
		requests = append(requests, wire.Member{Name: fmt.Sprint("visit_", i+1), Value: encodeInputRequest(wire.Elicit, params)})
	}
	if requests == nil {
		return nil, refusal
	}
	return inputRequired(requests, x.sealState(stateLifetime, claims{Request: x.requestDigest()})), nil
}

func checkURLsAccepted(responses wire.Object) *wire.Error {
	for _, response := range responses {
		if wire.Fields(response.Value).Text("action") != "accept" {
			return wire.Errorf(wire.CodeInvalidRequest, "The user declined to open the page that this call needs, so it did not run.")
		}
	}
	return nil
}
