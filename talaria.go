// Package talaria runs the Talaria MCP gateway inside a Go program.
//
// [Open] starts the MCP servers of a config. The [Hub] that it returns lists and
// calls their tools, takes Go functions as further tools, and serves them all to
// MCP clients. Filters, holds, approvals and the activity log apply as they do
// for the talaria command.
package talaria

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// Errors to test for with [errors.Is].
var (
	// ErrUnknownTool is a call of a tool that is absent or hidden.
	ErrUnknownTool = errors.New("there is no such tool")
	// ErrNameTaken is a function that the override policy refuses. See [Func].
	ErrNameTaken = errors.New("the name is taken")
	// ErrClosed is the use of a hub during or after [Hub.Close].
	ErrClosed = errors.New("the hub is closed")
)

// Options say what [Open] starts. The zero value runs what the talaria command
// would. Fields may be added, so set them by name.
type Options struct {
	// Home is the folder of config.yaml, .env and Talaria's state. It defaults to
	// $TALARIA_HOME, $HERMES_HOME or ~/.hermes.
	Home string
	// Config is a file to read in place of the home's config.yaml. It must exist.
	Config string
	// Toolsets, if not empty, are the only ones of the config to start, such as
	// "mcp-github" or "github". "all" means every server, and "messaging" the chat
	// tools, which are offered only when named. Registered functions always are.
	Toolsets []string
	// ToolSearch offers MCP clients just tool_search, tool_describe and tool_call.
	// It does not affect [Hub.Tools] and [Hub.Call].
	ToolSearch bool
	// AllowOverride admits the plugin namespaces that may replace others' tools.
	AllowOverride []string
	// Log, if set, takes lines for people to read, such as the config's mistakes and the
	// servers' states, without the config's secrets. See also [Hub.ListenAndServe].
	Log io.Writer
}

// A Hub is a running gateway, which only [Open] makes. It is safe for concurrent use.
type Hub struct {
	app      *app.App
	admitted []string
	view     registry.View // of each MCP client

	mu     sync.Mutex // orders the start of each use with closing
	open   context.Context
	close  context.CancelFunc
	uses   sync.WaitGroup
	closed sync.Once
}

// Open reads the config and starts its servers, without waiting for them. A
// server that fails, or whose entry has a mistake, costs only its own tools.
// The hub must be closed.
func Open(options Options) (*Hub, error) {
	environ := os.Environ()
	home, err := config.FindHome(options.Home, "", environ)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(home, options.Config, environ)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	if !cfg.Found && options.Config != "" {
		return nil, fmt.Errorf("the config file %s: %w", cfg.Path, os.ErrNotExist)
	}
	selects, err := app.SelectToolsets(cfg, options.Toolsets)
	if err != nil {
		return nil, err
	}
	h := &Hub{admitted: slices.Clone(options.AllowOverride), app: app.Open(cfg, app.Options{
		Environ: environ, Log: options.Log, Selects: selects, Toolsets: slices.Clone(options.Toolsets), Serving: true,
	})}
	if options.ToolSearch {
		h.view.Mode = registry.SearchTools
	}
	h.open, h.close = context.WithCancel(context.Background())
	return h, nil
}

// use returns a context that also ends when the hub closes, which waits for done.
func (h *Hub) use(ctx context.Context) (_ context.Context, done func(), _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() != nil {
		return nil, nil, ErrClosed
	}
	h.uses.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.open, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		h.uses.Done()
	}, nil
}

// Reload reads the config again. Only servers whose connection settings changed
// restart, and calls in flight finish. After an error the old config stays in force.
func (h *Hub) Reload(ctx context.Context) error {
	ctx, done, err := h.use(ctx)
	if err != nil {
		return err
	}
	defer done()
	err = h.app.Reload(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Close cancels what [Hub.Call] has in flight, ends serving, and stops every
// server. It waits for registered functions to return, so they must not call it.
func (h *Hub) Close() error {
	h.closed.Do(func() {
		h.mu.Lock()
		h.close()
		h.mu.Unlock()
		h.uses.Wait()
		h.app.Close()
	})
	return nil
}
