package upstream

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// forgotHandshake reports whether err shows that the server restarted behind a
// connection that lasted. Its words prove nothing, since a tool that ran may use
// them too. It takes a list that is refused in the very same words.
func (c *conn) forgotHandshake(ctx context.Context, method string, err error) bool {
	words := lostHandshakeText(method, err)
	if words == "" || c.stateless {
		return false
	}
	kind, kinds := registry.Tool, registry.Kinds()
	if i := slices.IndexFunc(kinds, func(k registry.Kind) bool { return c.declared.Has(k.Capability()) }); i >= 0 {
		kind = kinds[i]
	}
	ctx, cancel := context.WithTimeout(ctx, auxiliaryTimeout)
	defer cancel()
	if _, err := c.ownRequest(ctx, kind.Method(), nil); lostHandshakeText(kind.Method(), err) == words {
		c.confirmedRefusal.Store(&words)
	}
	// Another call may have found out first, and had the server greeted again already.
	confirmed := c.confirmedRefusal.Load()
	return confirmed != nil && *confirmed == words
}

// lostHandshakeText returns the text of a refusal, less the method's name, if it may be about a missing handshake.
func lostHandshakeText(method string, err error) string {
	var text string
	if answer, ok := errors.AsType[*wire.Error](err); ok {
		text = answer.Message
	} else if refusal, ok := errors.AsType[*statusError](err); ok && is[notRunError](err) && !refusal.refusesCredentials() {
		text = refusal.detail
	}
	text = strings.ToLower(strings.ReplaceAll(text, method, ""))
	const vague = "invalid request parameters" // all that some servers say of an early request
	if strings.Contains(text, "initiali") || strings.Contains(text, "session") || text == vague {
		return text
	}
	return ""
}
