package app

import (
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/telemetry"
)

// openTelemetry sets up metrics and traces. It returns the function that begins a call's span,
// or nil if traces are off.
func (a *App) openTelemetry(cfg *config.Config) func(*registry.Call) func(*activity.Record) {
	if a.options.Serving {
		a.metrics = telemetry.NewMetrics(func() []hub.ServerTotals { return a.Hub.Totals() })
	}
	if cfg.Traces.Endpoint == "" {
		return nil
	}
	tracer := telemetry.NewTracer(cfg.Traces, a.Logger)
	a.onClose = append(a.onClose, tracer.Close)
	return tracer.Begin
}

// record adds a finished call to the activity log and, in a serving process, to the metrics
// and the console's trend.
func (a *App) record(r activity.Record) {
	a.activity.Add(&r, a.Hub.Config().Activity)
	// A task is counted once, when its outcome is known.
	if a.metrics != nil && r.Outcome != activity.Started {
		if r.Outcome == activity.Refused {
			r.Server = "" // A server's figures count only the calls that were routed to it.
		}
		a.metrics.Add(&r)
		a.trend.Add(&r)
	}
}
