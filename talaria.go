// Package talaria runs the Talaria MCP gateway inside a Go program.
//
// [Open] starts the MCP servers of a config, and returns a [Hub]. [Hub.Tools] lists their
// tools, [Hub.Call] calls one, and [Register] adds a Go function as a further tool.
// [Hub.ServeStdio] and [Hub.ListenAndServe] offer all of them to MCP clients. Filters, the
// scan and pins, approvals and the activity log apply as they do for the talaria command.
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
	// ErrUnknownTool means that the called tool does not exist or is hidden.
	ErrUnknownTool = errors.New("there is no such tool")
	// ErrNameTaken means that a function may not take the name of another tool. See [Func].
	ErrNameTaken = errors.New("the name is taken")
	// ErrClosed means that the hub was used during or after [Hub.Close].
	ErrClosed = errors.New("the hub is closed")
)

// Options say what [Open] starts. The zero value runs what the talaria command
// would outside any project. Fields may be added, so set them by name.
type Options struct {
	// Home is the folder of config.yaml, .env and Talaria's state. It defaults to
	// $TALARIA_HOME, $HERMES_HOME or ~/.hermes.
	Home string
	// Config is a file to read in place of the home's config.yaml. It must exist.
	Config string
	// Project is a folder whose settings under talaria.projects apply. It must exist.
	// If it is empty, no project's settings apply, whatever the working folder is.
	Project string
	// Toolsets, if not empty, are the only ones of the config to start, such as
	// "mcp-github" or "github". "all" means every server, and "messaging" the chat
	// tools, which are offered only when named. Registered functions are always offered.
	Toolsets []string
	// ToolSearch offers MCP clients just tool_search, tool_describe and tool_call.
	// It does not affect [Hub.Tools] and [Hub.Call].
	ToolSearch bool
	// Scripts offers MCP clients those three tools and tool_script, which runs JavaScript that
	// calls the others. Each script runs in a new process of this program. Talaria takes that
	// process over before main begins, but the init functions of other packages may run in it.
	Scripts bool
	// AllowOverride lists the plugin namespaces that may replace other tools. See [Func].
	AllowOverride []string
	// Log receives lines for people to read, such as the config's mistakes and the servers'
	// states, without the config's secrets. It may be nil. See also [Hub.ListenAndServe].
	Log io.Writer
}

// A Hub is a running gateway, which only [Open] makes. It is safe for concurrent use.
type Hub struct {
	app           *app.App
	caller        registry.Caller // of the program's own calls
	allowOverride []string        // a copy of Options.AllowOverride
	view          registry.View   // what each MCP client is offered

	mu          sync.Mutex         // ensures that no operation begins after Close has started waiting
	lifetime    context.Context    // done once Close is called
	endLifetime context.CancelFunc // ends that context
	operations  sync.WaitGroup     // counts the operations in progress
	closeOnce   sync.Once
}

// Open reads the config and starts its servers, without waiting for them. A
// server that fails, or whose entry has a mistake, does not affect the others.
// The hub must be closed.
func Open(options Options) (*Hub, error) {
	environ := os.Environ()
	home, err := config.FindHome(options.Home, "", environ)
	if err != nil {
		return nil, err
	}
	folder := ""
	if options.Project != "" {
		folder, err = config.ProjectFolder(options.Project, environ)
		if err != nil {
			return nil, err
		}
	}
	cfg, err := config.LoadFor(folder, home, options.Config, environ)
	if err != nil {
		return nil, errors.New(err.Error()) // The error's internal type is not part of the API.
	}
	if !cfg.Found && options.Config != "" {
		return nil, fmt.Errorf("the config file %s: %w", cfg.Path, os.ErrNotExist)
	}
	selects, err := app.SelectToolsets(cfg, options.Toolsets)
	if err != nil {
		return nil, err
	}
	h := &Hub{caller: app.OwnCaller(), allowOverride: slices.Clone(options.AllowOverride), app: app.Open(cfg, app.Options{
		Environ: environ, Log: options.Log, Selects: selects, Toolsets: slices.Clone(options.Toolsets), Serving: true,
		ManyClients: true,
	})}
	if options.ToolSearch || options.Scripts {
		h.view = registry.View{Mode: registry.SearchTools, Scripts: options.Scripts}
	}
	h.lifetime, h.endLifetime = context.WithCancel(context.Background())
	return h, nil
}

// begin begins an operation on the hub, or returns [ErrClosed]. The returned context is also
// cancelled when the hub closes, and [Hub.Close] waits until done is called.
func (h *Hub) begin(ctx context.Context) (_ context.Context, done func(), _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lifetime.Err() != nil {
		return nil, nil, ErrClosed
	}
	h.operations.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.lifetime, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		h.operations.Done()
	}, nil
}

// Reload reads the config again. Only servers whose connection settings changed
// restart, and calls in flight finish. After an error the old config stays in force.
func (h *Hub) Reload(ctx context.Context) error {
	ctx, done, err := h.begin(ctx)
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
	h.closeOnce.Do(func() {
		h.mu.Lock()
		h.endLifetime()
		h.mu.Unlock()
		h.operations.Wait()
		h.app.Close()
	})
	return nil
}
