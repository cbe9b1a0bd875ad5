package registry

import (
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// CheckCurrent stops a call whose entry was made from another config or definition
// than the server has now. That happens when a call waits for its server to
// connect. The error is a [*Failure], and the hub checks a stale call again.
func (c *Call) CheckCurrent(server *config.Server, now *Listing) error {
	e := c.Entry
	if e == nil || wire.IsTaskMethod(c.Method) {
		return nil
	}
	if e.config != server {
		return errStale()
	}
	// A wrapper or a resource has no definition that decides who may use it.
	if e.listing == now || now == nil || e.Wrapper || e.Kind > Prompt {
		return nil
	}
	item := now.find(e.Kind, e.Item.Name)
	if now.Review.Verdicts[item].Held != "" {
		return &Failure{Text: fmt.Sprintf("The call did not run. The %s's definition changed, and Talaria holds it back until the user approves it.", e.Kind)}
	}
	if item == nil || item.Digest != e.Item.Digest {
		return errStale()
	}
	return nil
}

func errStale() error {
	return &Failure{Text: "The call did not run, and is safe to repeat. Its definition or its server's settings kept changing while it waited.", Stale: true}
}
