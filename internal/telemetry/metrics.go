// Package telemetry reports a hub's work to monitoring systems. [Metrics] serves Prometheus
// metrics, and a [Tracer] exports an OpenTelemetry span for each call. Both receive each finished
// call as an [activity.Record].
package telemetry

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
)

// Metrics counts calls, and reads the servers' states when it is scraped. No label holds the name
// of a tool or a caller, so a peer can't add series without limit. It is safe for concurrent use.
type Metrics struct {
	http.Handler // serves a scrape
	calls        *prometheus.CounterVec
	durations    *prometheus.HistogramVec

	mu       sync.Mutex // guards byLabels
	byLabels map[labels]instruments
}

// labels are the label values of one series of talaria_calls_total.
type labels struct {
	server, method string
	outcome        activity.Outcome
}

// instruments are the counter and the histogram for one set of labels. They are cached because
// looking them up in a vector validates and hashes the labels each time.
type instruments struct {
	calls    prometheus.Counter
	duration prometheus.Observer // nil for a call that reached no server
}

// NewMetrics returns metrics with no calls counted. Each scrape calls status.
func NewMetrics(status func() []hub.ServerTotals) *Metrics {
	m := &Metrics{
		byLabels: map[labels]instruments{},
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "talaria_calls_total", Help: "Calls that have ended.",
		}, []string{"server", "method", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "talaria_call_duration_seconds", Help: "Time from a call's arrival to its end, with any wait for the queue or a person.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 120, 600},
		}, []string{"server"}),
	}
	all := prometheus.NewRegistry()
	all.MustRegister(m.calls, m.durations, serverCollector{status, serverSeries()},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(all, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	return m
}

// Add counts a finished call.
func (m *Metrics) Add(r *activity.Record) {
	i := m.instrumentsFor(labels{r.Server, r.Method, r.Outcome})
	i.calls.Inc()
	if i.duration != nil {
		i.duration.Observe(r.Milliseconds / 1000)
	}
}

func (m *Metrics) instrumentsFor(l labels) instruments {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, ok := m.byLabels[l]
	if !ok {
		i.calls = m.calls.WithLabelValues(l.server, l.method, string(l.outcome))
		if l.server != "" {
			i.duration = m.durations.WithLabelValues(l.server)
		}
		m.byLabels[l] = i
	}
	return i
}

// A series is a metric that has one value for each server.
type series struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*hub.ServerTotals) int
}

func serverSeries() []series {
	named := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"server"}, nil)
	}
	return []series{
		{named("talaria_server_up", "1 if the server is ready, or idle until its next call."), prometheus.GaugeValue,
			func(s *hub.ServerTotals) int { return oneIf(s.Up) }},
		{named("talaria_server_starts_total", "Times that the server was started or connected to."), prometheus.CounterValue,
			func(s *hub.ServerTotals) int { return s.Starts }},
		{named("talaria_server_failed_starts_total", "Attempts to start or connect to the server that failed."), prometheus.CounterValue,
			func(s *hub.ServerTotals) int { return s.FailedStarts }},
		{named("talaria_server_queued_calls", "Calls that wait in the server's queue."), prometheus.GaugeValue,
			func(s *hub.ServerTotals) int { return s.Queued }},
		{named("talaria_server_breaker_open", "1 if the breaker of a connection to the server is open or half-open."), prometheus.GaugeValue,
			func(s *hub.ServerTotals) int { return oneIf(s.BreakerOpen) }},
		{named("talaria_server_tools", "Tools that the server offers, after filters and holds."), prometheus.GaugeValue,
			func(s *hub.ServerTotals) int { return s.Tools }},
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// A serverCollector is a [prometheus.Collector] that reads the servers' current states.
type serverCollector struct {
	status func() []hub.ServerTotals
	series []series
}

func (c serverCollector) Describe(out chan<- *prometheus.Desc) {
	for _, s := range c.series {
		out <- s.desc
	}
}

func (c serverCollector) Collect(out chan<- prometheus.Metric) {
	for _, server := range c.status() {
		for _, s := range c.series {
			out <- prometheus.MustNewConstMetric(s.desc, s.kind, float64(s.value(&server)), server.Name)
		}
	}
}
