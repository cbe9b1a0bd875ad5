// Package app assembles the system from a config. Commands and the Go API get
// their hub from here, so that all of them apply the same rules.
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

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/messaging"
	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/telemetry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// Options say how much of a config to run, and in what surroundings.
type Options struct {
	Environ []string
	// Log takes the log, redacted. Nil discards it.
	Log      io.Writer
	LogLevel slog.Level
	LogJSON  bool

	// Selects says which servers to run. Nil selects all that are on.
	Selects func(*config.Server) bool
	// Toolsets are the names that the user gave. The built-in ones among them are offered.
	Toolsets []string
	MaxName  int
	// Eager starts lazy servers too.
	Eager bool
	// Browser, if set, is opened for a server that needs signing in. Unless Serving, that is waited for.
	Browser oauth.Browser
	// Serving marks a process that stays up for clients.
	Serving bool
	// Listen receives messages from the chat platforms, if Serving.
	Listen bool
	// Model is what flags say of the model that answers sampling.
	Model config.ModelChoice
	// SampleForAllServers lets that model answer servers that have no sampling block too.
	SampleForAllServers bool
	// Reloads asks a serving process to read its config again.
	Reloads <-chan os.Signal
}

// An App is a running hub and what surrounds it.
type App struct {
	Hub      *hub.Hub
	Logger   *slog.Logger
	Redactor *redact.Redactor
	Store    *store.Store
	Guard    *guard.Guard

	activity *activity.Log
	bridge   *messaging.Bridge
	metrics  *telemetry.Metrics // while it serves
	trend    activity.Trend     // likewise
	options  Options
	opened   chan struct{} // closed once Hub is set, which a server's first request may come before
	log      *logWriter
	journal  journal
	instance atomic.Pointer[instance] // while it serves
	onClose  []func()                 // what built-in toolsets and telemetry opened
}

// Open starts the selected servers, and returns without waiting for them.
func Open(cfg *config.Config, options Options) *App {
	a := &App{Redactor: redact.New(cfg.Secrets), options: options, opened: make(chan struct{})}
	a.journal = a.openJournal(cfg.Home)
	var handlers []slog.Handler
	if options.Log != nil {
		a.log = newLogWriter(options.Log, options.logHandler)
		handlers = append(handlers, options.logHandler(a.log))
	}
	if options.Serving {
		handlers = append(handlers, journalHandler{journal: a.journal})
	}
	a.Logger = slog.New(a.Redactor.Handler(slog.NewMultiHandler(handlers...)))
	selects, ancestors := options.Selects, lineageOf(options.Environ)
	if options.Serving {
		a.logProblems(cfg)
		if ancestors.includes(cfg) {
			a.Logger.Warn("this Talaria was started by one that uses the same config, so it starts no servers", "config", cfg.Path)
			selects = func(*config.Server) bool { return false }
		}
	}
	a.Store = OpenStore(cfg)
	a.Guard = guard.New(a.Store, a.Redactor)
	if options.Serving && len(cfg.Servers) > 0 {
		var preparing sync.WaitGroup
		preparing.Go(a.Guard.Prepare) // while the database opens
		a.onClose = append(a.onClose, preparing.Wait)
	}
	a.activity = activity.NewLog(cfg.Home, a.Redactor, func(err error) { a.Logger.Warn("calls can't be recorded", "error", err) })
	a.bridge = a.newBridge()
	broker := &approval.Broker{Store: a.Store, Logger: a.Logger, OnWaiting: a.bridge.PostApprovalRequest}
	a.Hub = hub.Start(cfg, hub.Options{
		Selects: selects, MaxName: options.MaxName, Stderr: a.journal.stderr, Approve: broker.Await, Record: a.record,
		Trace: a.openTelemetry(cfg),
		Upstream: upstream.Options{
			Logger: a.Logger, Redactor: a.Redactor, Instance: newInstanceID(), Eager: options.Eager,
			Environ: options.Environ, ChildEnv: []string{ancestors.with(cfg)}, NodeDirs: nodeDirs(cfg.Home),
			CacheDir: cacheDir(cfg.Home), Guard: a.Guard, Sample: a.newSampler().Sample, SamplesForAll: options.SampleForAllServers,
			OAuth: oauth.Options{Store: setup.SignIns(cfg, a.Store), Browser: options.Browser}, AwaitsSignIn: !options.Serving,
		},
	})
	close(a.opened)
	if a.openBuiltins(); options.Serving {
		a.bridge.SyncListeners()
	}
	return a
}

// Close stops every server. Calls still in flight fail.
func (a *App) Close() {
	ended, end := context.WithCancel(context.Background())
	end()
	a.Hub.Close(ended)
	a.bridge.Close()
	for _, closeToolset := range a.onClose {
		closeToolset()
	}
	a.Store.Close()
	a.activity.Close()
	a.journal.Close()
	if a.log != nil {
		a.log.close()
	}
}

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

// CachedSnapshot returns the registry as servers last listed it, without starting
// any. Its entries can't be called.
func CachedSnapshot(cfg *config.Config) *registry.Snapshot {
	var sources []registry.Source
	for _, server := range cfg.Servers {
		if server.Off == nil {
			sources = append(sources, registry.Source{Config: server, Listing: upstream.Cached(cacheDir(cfg.Home), server)})
		}
	}
	return registry.Build(sources, nil, registry.DefaultMaxName)
}

func cacheDir(home config.Home) string { return filepath.Join(home.StateDir(), "cache") }

func newInstanceID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// nodeDirs are the places where Hermes looks for Node when PATH lacks it, as a
// desktop launcher's often does.
func nodeDirs(home config.Home) []string {
	dirs := []string{filepath.Join(home.Dir, "node", "bin")}
	if user, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(user, ".local", "bin"))
	}
	return append(dirs, "/usr/local/bin")
}
