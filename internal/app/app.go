// Package app assembles the system from a config. The commands and the Go API both get their
// hub from here, so that all of them apply the same rules.
//
// [Open] starts the servers and returns an [App]. To offer it to MCP clients, call
// [App.ServeStdio], or [Listen] and then [App.ServeEndpoint]. [Attach] instead relays a client
// to a gateway that is already running, and [Share] to the background gateway, which is [ServeShared].
//
// [CachedSnapshot], [ReviewListings], [ServerEdit] and [ForgetServer] work on the cached
// listings and the pins, and start no server.
package app

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/hub/script"
	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/policy/flow"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/policy/results"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/telemetry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// Options say which part of a config to run, and how.
type Options struct {
	// Environ is the process's environment, in the form of [os.Environ].
	Environ []string
	// Log receives the log, with secrets redacted. If it is nil, the log is discarded.
	Log      io.Writer
	LogLevel slog.Level
	LogJSON  bool

	// Selects reports whether to run a server. If it is nil, every server that is on runs.
	Selects func(*config.Server) bool
	// Toolsets are the names that the user gave. The built-in ones among them are offered.
	Toolsets []string
	// MaxName is the maximum length of an offered name. Zero means [registry.DefaultMaxName].
	MaxName int
	// Verbatim offers each server as it presents itself: see [registry.Source.Verbatim].
	Verbatim bool
	// Eager starts lazy servers too.
	Eager bool
	// Browser opens the sign-in page of a server that needs it, and may be nil. Unless Serving is
	// set, the server's start waits for the sign-in.
	Browser oauth.Browser
	// Serving is set in a process that keeps running for clients, as opposed to a single command.
	Serving bool
	// Listen makes a serving process receive messages from the chat platforms.
	Listen bool
	// Model holds the flags that choose the model which answers sampling requests.
	Model config.ModelChoice
	// SampleForAllServers lets that model answer servers that have no sampling block too.
	SampleForAllServers bool
	// Reloads makes a serving process read its config again each time that it delivers a signal.
	Reloads <-chan os.Signal
	// ReloadsAfterApproval makes a command, which does not watch the user's files, read them again when a call has been approved.
	ReloadsAfterApproval bool
	// ManyClients is set if several callers or sessions are served: see [hub.Options.ManyClients].
	ManyClients bool

	isSharedGateway bool // The app only hosts the apps of the background gateway's clients.
}

// An App is a running hub together with its store, guard, logs and chat platforms. Only [Open]
// makes one, and its owner must call [App.Close] once. The exported fields never change, and
// are safe for concurrent use.
type App struct {
	Hub      *hub.Hub
	Logger   *slog.Logger
	Redactor *redact.Redactor
	Store    *store.Store
	Guard    *guard.Guard

	*process
	bridge  *messaging.Bridge
	shared  *sharedGateway // set only in the background gateway's own app
	options Options
	// opened is closed once Hub is set. A server's first sampling request can arrive before that.
	opened   chan struct{}
	log      *logWriter
	homeLog  homeLog
	instance atomic.Pointer[instance] // nil except while the app serves clients
	onClose  []func()                 // cleanups that Close runs after the hub has stopped
}

// A process is what an app shares with the apps that join it in the background gateway.
type process struct {
	id       string // distinguishes it from other Talaria processes
	activity *activity.Log
	desktop  approval.Desktop
	sandbox  sandbox.Detector
	results  *results.Guard
	scripts  script.Runner
	metrics  *telemetry.Metrics // nil unless Options.Serving
	trend    activity.Trend     // recent calls for the console; empty unless Options.Serving
	// trace begins a call's span. It is nil if traces are off.
	trace func(*registry.Call) func(*activity.Record)
}

// Open starts the selected servers, and returns without waiting for them.
func Open(cfg *config.Config, options Options) *App {
	a := &App{Redactor: redact.New(cfg.Secrets), options: options, opened: make(chan struct{}), process: &process{id: newInstanceID()}}
	a.homeLog = a.openHomeLog(cfg.Home)
	var handlers []slog.Handler
	if options.Log != nil {
		a.log = newLogWriter(options.Log, options.logHandler)
		handlers = append(handlers, options.logHandler(a.log))
	}
	if options.Serving {
		handlers = append(handlers, homeLogHandler{log: a.homeLog})
	}
	a.Logger = slog.New(a.Redactor.Handler(slog.NewMultiHandler(handlers...)))
	if options.Serving && !options.isSharedGateway {
		a.logProblems(cfg)
	}
	a.desktop.Logger = a.Logger
	a.Store = OpenStore(cfg)
	a.Guard = guard.New(a.Store, a.Redactor)
	a.results = results.New(a.Redactor, a.Guard.Scanner())
	if options.Serving && len(cfg.Servers) > 0 {
		var preparing sync.WaitGroup
		preparing.Go(a.Guard.Prepare) // The scanner gets ready while the database opens.
		a.onClose = append(a.onClose, preparing.Wait)
	}
	a.activity = activity.NewLog(cfg.Home, a.Redactor, func(err error) { a.Logger.Warn("calls can't be recorded", "error", err) })
	a.bridge = a.newBridge()
	a.trace = a.openTelemetry(cfg)
	hubOptions := a.hubOptions(cfg)
	a.scripts.Confiner = script.Confiner{Backend: a.sandbox.Backend, Policy: hubOptions.Upstream.Sandbox.Base, Logger: a.Logger}
	a.Hub = hub.Start(cfg, hubOptions)
	close(a.opened)
	a.openBuiltins()
	if options.Serving {
		a.bridge.SyncListeners()
	}
	return a
}

// hubOptions returns the options of the app's hub.
func (a *App) hubOptions(cfg *config.Config) hub.Options {
	options := a.options
	parents := parentConfigsOf(options.Environ)
	if options.Serving && parents.includes(cfg) {
		a.Logger.Warn("this Talaria was started by one that uses the same config, so it starts no servers", "config", cfg.Path)
		options.Selects = func(*config.Server) bool { return false }
	}
	start := upstream.StartAsConfigured
	if options.Eager {
		start = upstream.StartEagerly
	}
	return hub.Options{
		Selects: options.Selects, MaxName: options.MaxName, Verbatim: options.Verbatim, ManyClients: options.ManyClients,
		Accounts: a.Store, AccountLink: a.accountLink, Stderr: a.homeLog.stderr, Approve: a.newApprover(cfg), Record: a.record, Trace: a.trace,
		Scripts: &a.scripts,
		Results: a.results, Flow: &flow.Guard{Store: a.Store, Idle: func() time.Duration { return a.Hub.Config().Limits.FlowIdle }},
		Upstream: upstream.Options{
			Logger: a.Logger, Redactor: a.Redactor, Instance: a.id, Start: start,
			Environ: options.Environ, ChildEnv: []string{parents.childEnv(cfg)}, NodeDirs: nodeDirs(cfg.Home),
			CacheDir: cacheDir(cfg.Home), Guard: a.Guard, Sample: a.newSampler().Sample, SamplesForAll: options.SampleForAllServers,
			OAuth: oauth.Options{Store: setup.SignIns(cfg, a.Store), Browser: options.Browser}, AwaitsSignIn: !options.Serving,
			Sandbox: upstream.NewSandboxOptions(cfg, &a.sandbox),
		},
	}
}

// Close stops every server. Calls still in flight fail.
func (a *App) Close() {
	// With a context that is already cancelled, the hub does not wait for calls.
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	a.Hub.Close(cancelled)
	a.bridge.Close()
	a.desktop.Close()
	for _, cleanup := range a.onClose {
		cleanup()
	}
	a.Store.Close()
	a.activity.Close()
	a.homeLog.Close()
	if a.log != nil {
		a.log.close()
	}
}

// logProblems logs the config's errors and warnings. Notes are left to talaria check.
func (a *App) logProblems(cfg *config.Config) {
	if cfg.SafeMode {
		a.Logger.Warn("HERMES_SAFE_MODE is set, so every server is off")
	}
	for _, p := range cfg.Problems {
		switch p.Severity {
		case config.Error:
			a.Logger.Error(p.String())
		case config.Warning:
			a.Logger.Warn(p.String())
		case config.Note:
		}
	}
}

// cacheDir returns the folder of the servers' cached listings.
func cacheDir(home config.Home) string { return filepath.Join(home.StateDir(), "cache") }

// newInstanceID returns a random id that distinguishes this app from other Talaria processes.
func newInstanceID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// nodeDirs returns the folders in which Hermes looks for Node when it is not on PATH, as is
// common for programs started from a desktop launcher.
func nodeDirs(home config.Home) []string {
	dirs := []string{filepath.Join(home.Dir, "node", "bin")}
	if user, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(user, ".local", "bin"))
	}
	return append(dirs, "/usr/local/bin")
}
