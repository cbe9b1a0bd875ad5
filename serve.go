package talaria

import (
	"context"
	"errors"
	"io"

	"github.com/talaria-mcp/talaria/internal/app"
)

// ServeStdio serves one MCP client as the local user, until in ends, ctx does or
// the hub closes. Calls in flight then get talaria.limits.drain_seconds to finish.
// A read of in that is blocked at that point stays blocked until in is closed.
//
// While it serves, the hub reloads its config whenever the files change.
func (h *Hub) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, done, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	return h.app.ServeStdio(ctx, in, out, h.view)
}

// HTTPOptions configure [Hub.ListenAndServe]. Fields may be added, so set them by name.
type HTTPOptions struct {
	// Address is HOST:PORT, or a port of 127.0.0.1. Port 0, or no address, picks a free one.
	Address string
	// NoAuth asks for no token, and serves only direct requests from this machine.
	// Without it, clients need the credentials that talaria serve --http takes.
	NoAuth bool
	// Listening, if set, is given the endpoint's URL once the port is open.
	// Requests are answered after it returns.
	Listening func(url string)
}

// ListenAndServe serves Streamable HTTP at /mcp. It ends as [Hub.ServeStdio] does, and then returns nil.
//
// It serves the console at / too, and writes to [Options.Log] a link that signs
// one person in to it as an admin.
func (h *Hub) ListenAndServe(ctx context.Context, options HTTPOptions) error {
	ctx, done, err := h.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	endpoint, err := app.Listen(h.app.Hub.Config(), options.Address, options.NoAuth)
	if errors.Is(err, app.ErrNoCredentials) {
		return errors.New("serving HTTP needs a token: set TALARIA_TOKEN in the environment or in .env, or set NoAuth to serve only this machine")
	} else if err != nil {
		return err
	}
	if options.Listening != nil {
		options.Listening(endpoint.URL())
	}
	return h.app.ServeEndpoint(ctx, endpoint, h.view)
}
