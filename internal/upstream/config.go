package upstream

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Options are what a [Server] needs apart from its entry in the config. Logger and Redactor are
// required. Each function may be nil, and only Sample may block.
type Options struct {
	Logger   *slog.Logger
	Redactor *redact.Redactor
	Environ  []string // our environment, of which a child process inherits the safe part
	ChildEnv []string // variables that are added to each child's environment
	NodeDirs []string // directories to search for node, npm and npx after PATH
	CacheDir string   // where listings are cached; empty for no cache
	Instance string   // the id of this process, by which it avoids connecting to itself
	Guard    Guard    // nil for none
	Folder   string   // where a process runs, and the base of a relative cwd; empty for our own folder
	Sandbox  SandboxOptions

	Start StartMode
	// Private means that the server belongs to one caller or client. What it lists after its first
	// call is neither cached nor returned by [Server.CommonListing].
	Private bool
	// Identity is the caller that the server is isolated for, if there is one.
	Identity Identity
	// Listing, if set, is offered until the server has listed, in place of the cached listing.
	Listing *registry.Listing

	// ParsedLists, if set, is shared with other servers that probably list the same.
	ParsedLists *ParsedLists

	// Credentials are required if the server needs a caller's own.
	Credentials Credentials
	// OAuth supplies the Store, the Browser and the AccountLink for signing in. Its other fields are ignored.
	OAuth oauth.Options
	// AwaitsSignIn makes the first connection, and calls, wait until a sign-in in the browser ends.
	AwaitsSignIn bool

	// Sample answers a sampling request that no client can answer. It is used only for a server
	// that has a sampling block in the config, unless SamplesForAll is set.
	Sample        func(context.Context, *config.Server, wire.Object) (json.RawMessage, error)
	SamplesForAll bool

	Changed func()                   // called after the listing or the state has changed
	Stderr  func(line string)        // called with each line of the server's stderr, redacted
	Log     func(params wire.Object) // called with each log message that belongs to no call
}

// A serverConfig is the configuration that all parts of one server read. It is safe for concurrent
// use: only the settings change, and they are replaced as a whole.
type serverConfig struct {
	Options
	name     string
	identity json.RawMessage // the clientInfo with which Talaria introduces itself
	settings atomic.Pointer[settings]
}

// settings are the parts of the config file that concern one server. They are immutable.
type settings struct {
	server *config.Server
	limits config.Limits
}

func newServerConfig(server *config.Server, limits config.Limits, options Options) *serverConfig {
	c := &serverConfig{Options: options, name: server.Name, identity: wire.Identity()}
	c.Logger = c.Logger.With("server", server.Name)
	c.settings.Store(&settings{server, limits})
	return c
}

// config returns the server's current entry in the config.
func (c *serverConfig) config() *config.Server { return c.settings.Load().server }

// notifyChanged calls [Options.Changed]. The caller must hold no lock.
func (c *serverConfig) notifyChanged() {
	if c.Changed != nil {
		c.Changed()
	}
}

// sameConnection reports whether a connection that was made with s also fits other.
func (s *settings) sameConnection(other *settings) bool {
	return s.server.Connection.Equal(other.server.Connection) &&
		s.limits.MessageBytes == other.limits.MessageBytes &&
		s.limits.ListItems == other.limits.ListItems &&
		s.limits.ListPages == other.limits.ListPages
}
